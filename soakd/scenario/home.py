"""The home folder of a scenario's programs."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def empty_home(name: str) -> Iterator[Path]:
    """An empty folder whose path is the same on every run, since a program may show it.

    If the same scenario is running elsewhere, or the name is somebody else's, it is a random one.
    """
    path = Path("/tmp", f"soakd-home-{name[:100]}")
    with ExitStack() as resources:
        try:
            path.mkdir(mode=0o700, exist_ok=True)
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            resources.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            found = os.fstat(lock)
            is_ours = found.st_uid == os.getuid() and os.path.samestat(found, path.lstat())
            if is_ours:
                # What a killed run left.
                for entry in os.scandir(path):
                    (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry)
        except OSError:
            is_ours = False
        if not is_ours:
            path = Path(tempfile.mkdtemp(prefix="soakd-home-"))
        resources.callback(shutil.rmtree, path, ignore_errors=True)
        yield path
