"""The report at the end of a job. Its own process draws it, and so cannot harm the job."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

from soakd.core.processes import module_command

SECONDS_MAX = 120.0
INTERRUPTED_SECONDS_MAX = 3.0


def draw_report(directory: str | Path, status: str) -> None:
    """Whatever goes wrong, it says so in one line and returns."""
    if not os.path.lexists(Path(directory, "state.json")):
        # The job was stopped before it had written anything.
        return
    seconds = INTERRUPTED_SECONDS_MAX if status == "interrupted" else SECONDS_MAX
    if problem := _draw(directory, seconds):
        message = f"cannot draw report.html: {problem}; soakd report {directory} tries again"
        print(f"soakd: {message} (report-failed)", file=sys.stderr)


def _draw(directory: str | Path, seconds: float) -> str | None:
    command = module_command("soakd.report", os.fspath(directory))
    try:
        child = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE, errors="replace")
    except OSError as error:
        return str(error)
    with _signals_killing(child) as received, child:
        try:
            said = child.communicate(timeout=seconds)[1]
        except TimeoutExpired:
            child.kill()
            return f"it took more than {seconds:g} s"
    if child.returncode == 0:
        return None
    if received:
        return "it was interrupted"
    return said.strip().rpartition("\n")[2] or f"it ended with code {child.returncode}"


@contextmanager
def _signals_killing(child: Popen[str]) -> Iterator[list[int]]:
    """The job has its verdict by now, so a request to stop must end only the drawing."""
    received: list[int] = []

    def kill(number: int, frame: object) -> None:
        received.append(number)
        child.kill()

    earlier = {number: signal.signal(number, kill) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
