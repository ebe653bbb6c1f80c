"""Small facts about child processes."""

import ctypes
import os
import re
import signal
import sys

from soakd.core.redaction import redact

OUTPUT_TAIL_BYTES = 8000
_OWN_FRAME = re.compile(
    rf'  File "(<frozen runpy>|{re.escape(os.path.dirname(__file__))}/(?!demo/))'
)
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def die_with_parent() -> None:
    """On Linux, has the kernel end this process even if its parent is killed outright."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def ending_of(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exit:{exit_code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"signal:{names.get(-exit_code, -exit_code)}"


def output_tail(secrets: list[str]) -> str:
    """The game's last words. In a worker and below, stdout and stderr are one scratch file."""
    start = max(0, os.fstat(2).st_size - OUTPUT_TAIL_BYTES)
    text = redact(os.pread(2, OUTPUT_TAIL_BYTES, start).decode(errors="replace"), secrets)
    lines = [line for line in text.splitlines() if not _OWN_FRAME.match(line)]
    return "\n".join(line for line in lines if not line.startswith("Extension modules: "))
