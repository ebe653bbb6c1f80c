"""Files in an output directory: durable, atomic, and never written through a link."""

import fcntl
import itertools
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from soakd.core.errors import Refusal

# `is_locked` holds the lock for an instant, which must not turn a starting run away.
LOCK_ATTEMPTS = 10
LOCK_PAUSE_SECONDS = 0.02

_staging_numbers = itertools.count()


class Disk:
    """The durable steps, in one place so that a test can cut the power at each."""

    def write(self, descriptor: int, data: bytes) -> None:
        view = memoryview(data)
        while view:
            view = view[os.write(descriptor, view) :]

    def truncate(self, descriptor: int, size: int) -> None:
        os.ftruncate(descriptor, size)

    def fsync(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def rename(self, source: Path, destination: Path) -> None:
        os.replace(source, destination)

    def unlink(self, path: Path) -> None:
        os.unlink(path)


class UnsyncedDisk(Disk):
    """For what must survive a kill, but is soon made again after a power cut."""

    def fsync(self, descriptor: int) -> None:
        pass


@contextmanager
def _opened(path: Path, flags: int, mode: int = 0o666) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_regular(path: Path) -> BinaryIO:
    """Opens a regular file to read. A link, a pipe or a folder is an OSError."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file", str(path))
    return open(descriptor, "rb")


def open_to_append(path: Path) -> int:
    if path.is_symlink():
        path.unlink()
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    return os.open(path, flags, 0o666)


def append_rotating(files: Sequence[Path], data: bytes, bytes_max: int) -> None:
    """Appends to the first file, unsynced. If it would overflow, each first moves one place on."""
    with suppress(FileNotFoundError):
        if files[0].lstat().st_size + len(data) > bytes_max:
            files[-1].unlink(missing_ok=True)
            for older, newer in itertools.pairwise(reversed(files)):
                with suppress(FileNotFoundError):
                    newer.replace(older)
    descriptor = open_to_append(files[0])
    try:
        Disk().write(descriptor, data)
    finally:
        os.close(descriptor)


class Directory:
    """Every method returns only once its effect would survive a power cut."""

    def __init__(self, path: Path, disk: Disk | None = None) -> None:
        self.path = path
        self.disk = disk or Disk()

    def create(self) -> None:
        missing = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        for folder in missing:
            self._sync_names(folder.parent)

    def read(self, name: str) -> bytes:
        with open_regular(self.path / name) as file:
            return file.read()

    def write(self, name: str, content: bytes | Iterable[bytes], *, mode: int = 0o666) -> None:
        """Replaces the file whole: a reader sees the old content or the new."""
        staging = self.path / f"{name}.tmp-{os.getpid()}-{next(_staging_numbers)}"
        # A process with our id may have left this name before a reboot.
        staging.unlink(missing_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
        try:
            with _opened(staging, flags, mode) as file:
                for chunk in [content] if isinstance(content, bytes) else content:
                    self.disk.write(file, chunk)
                self.disk.fsync(file)
            self.disk.rename(staging, self.path / name)
        except OSError:
            with suppress(OSError):
                staging.unlink()
            raise
        self._sync_names(self.path)

    def append(self, name: str, data: bytes) -> None:
        descriptor = open_to_append(self.path / name)
        try:
            is_new = os.fstat(descriptor).st_size == 0
            self.disk.write(descriptor, data)
            self.disk.fsync(descriptor)
        finally:
            os.close(descriptor)
        if is_new:
            self._sync_names(self.path)

    def truncate(self, name: str, size: int) -> None:
        with _opened(self.path / name, os.O_WRONLY | os.O_NOFOLLOW) as file:
            self.disk.truncate(file, size)
            self.disk.fsync(file)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                self.disk.unlink(self.path / name)
        self._sync_names(self.path)

    def stale_staging(self, names: Iterable[str]) -> list[str]:
        """What crashed writes of exactly these files left behind."""
        pattern = re.compile(rf"({'|'.join(map(re.escape, names))})\.tmp(-[0-9]+-[0-9]+)?")
        return [name for name in os.listdir(self.path) if pattern.fullmatch(name)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The kernel drops the lock when this one dies."""
        with _opened(self.path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            for _ in range(LOCK_ATTEMPTS):
                if _try_lock(descriptor, fcntl.LOCK_EX):
                    break
                time.sleep(LOCK_PAUSE_SECONDS)
            else:
                raise Refusal("directory-in-use", f"another process is running in {self.path}")
            yield

    def is_locked(self) -> bool:
        with _opened(self.path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            return not _try_lock(descriptor, fcntl.LOCK_SH)

    def _sync_names(self, folder: Path) -> None:
        with _opened(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            self.disk.fsync(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
