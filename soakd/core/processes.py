"""Starting child processes, and keeping all that they start from outliving soakd."""

import os
import signal
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen

# Kills its process group when its input closes. The kernel closes it even after a SIGKILL, and the
# group's other members need not be able to react.
GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0")


class GuardedGroup:
    """A process group that ends with this process. Start children with `process_group=group.id`."""

    def __init__(self) -> None:
        self._guard = Popen(
            GUARD, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=0
        )
        self.id = self._guard.pid

    def kill(self) -> None:
        # Until the guard is waited for, no other group can get this id.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.id, signal.SIGKILL)
            self._guard.communicate()


def module_command(module: str, *arguments: str) -> list[str]:
    # -P: a file in the working directory must not be imported in place of a library.
    return [sys.executable, "-P", "-m", module, *arguments]


def usable_cores() -> int:
    return os.process_cpu_count() or 1
