"""Child processes that cannot outlive the daemon, however it ends."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL
from typing import Protocol

import anyio
import psutil

from soakd.core.processes import GuardedGroup
from soakd.core.stopping import Stop
from soakd.daemon.joblog import JobLog

READ_BYTES = 64 * 1024
DRAIN_READS_MAX = 32
# The unit's TimeoutStopSec must be longer.
STOP_GRACE_SECONDS = 60
HELPER_SECONDS_MAX = 300


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    folder: Path
    variables: Mapping[str, str] = field(repr=False)
    log: JobLog
    niceness: int = 0


class Child(Protocol):
    @property
    def pid(self) -> int: ...

    async def wait(self) -> int:
        """The exit code, or minus the number of the signal that killed it."""

    def terminate(self) -> None: ...


class Launcher(Protocol):
    def __call__(self, launch: Launch, /) -> AbstractAsyncContextManager[Child]:
        """Leaving the context kills whatever is left of the child."""


def user_command(command: str | list[str]) -> list[str]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else command


async def stop_child(child: Child) -> int:
    """Asks it to stop, and gives its exit code. One that will not is left for the launcher."""
    with suppress(ProcessLookupError):
        child.terminate()
    with anyio.move_on_after(STOP_GRACE_SECONDS):
        return await child.wait()
    return -signal.SIGKILL


async def run_briefly(launcher: Launcher, launch: Launch, stop: Stop) -> int | None:
    """The exit code of a short command, or None if it did not start or end."""
    if stop.signal_number:
        return None
    try:
        async with launcher(launch) as child:
            with stop.interruptible(), anyio.move_on_after(HELPER_SECONDS_MAX):
                return await child.wait()
            await stop_child(child)
    except OSError as error:
        launch.log.write(f"cannot run {launch.command[0]}: {error.strerror}\n".encode())
    return None


def out_of_memory_kills() -> int:
    """How many processes Linux has killed for memory: in this control group, or else anywhere."""
    counters = [Path("/proc/vmstat")]
    with suppress(OSError):
        group = Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip()
        counters.insert(0, Path(f"/sys/fs/cgroup{group}/memory.events"))
    for path in counters:
        with suppress(OSError, KeyError):
            return int(dict(map(str.split, path.read_text().splitlines()))["oom_kill"])
    return 0


@asynccontextmanager
async def launch_process(launch: Launch) -> AsyncIterator[Child]:
    async with AsyncExitStack() as stack:
        with anyio.CancelScope(shield=True):
            reader, writer = os.pipe()
            stack.callback(_close_output, reader, launch.log)
            try:
                os.set_blocking(reader, False)
                group = GuardedGroup()
                stack.callback(group.kill)
                child = await asyncio.create_subprocess_exec(
                    *launch.command,
                    stdin=DEVNULL,
                    stdout=writer,
                    stderr=writer,
                    cwd=launch.folder,
                    env=launch.variables,
                    process_group=group.id,
                )
                stack.push_async_callback(_kill_tree, child)
            finally:
                os.close(writer)
        with suppress(OSError):
            own = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PGRP, group.id, own + launch.niceness)
        asyncio.get_running_loop().add_reader(reader, _copy_output, reader, launch.log)
        yield child


def _copy_output(reader: int, log: JobLog) -> bool:
    try:
        data = os.read(reader, READ_BYTES)
    except BlockingIOError:
        return False
    log.write(data)
    if not data:
        asyncio.get_running_loop().remove_reader(reader)
    return bool(data)


def _close_output(reader: int, log: JobLog) -> None:
    # Bounded, because a process that left the group may still be writing.
    for _ in range(DRAIN_READS_MAX):
        if not _copy_output(reader, log):
            break
    log.finish_line()
    asyncio.get_running_loop().remove_reader(reader)
    os.close(reader)


async def _kill_tree(child: asyncio.subprocess.Process) -> None:
    """Also reaches descendants that have a process group of their own."""
    if child.returncode is None:
        with suppress(psutil.Error):
            root = psutil.Process(child.pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error):
                    process.kill()
    with anyio.CancelScope(shield=True):
        await child.wait()
