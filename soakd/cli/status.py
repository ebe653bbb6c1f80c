import sys
from pathlib import Path
from typing import Annotated

import msgspec

from soakd.cli.flags import flags_from
from soakd.core.options import Options, option
from soakd.daemon.status import Status, read_status
from soakd.daemon.watch import watch

CLEAR_SCREEN = "\x1b[H\x1b[J"


class StatusOptions(Options, kw_only=True):
    directory: Annotated[
        str, option("The output directory of a daemon, job or run.", positional=True, metavar="DIR")
    ]
    json: Annotated[bool, option("Print one line of JSON.")] = False
    watch: Annotated[bool, option("Keep printing until the process has ended.")] = False


@flags_from(StatusOptions)
def command(options: StatusOptions) -> int:
    """Show the progress of a run or a daemon, and whether it is alive."""
    directory = Path(options.directory)
    redraws = options.watch and not options.json and sys.stdout.isatty()
    shown = ""
    for status in watch(directory) if options.watch else [read_status(directory)]:
        text = msgspec.json.encode(status).decode() if options.json else _text(status)
        if text != shown:
            print(CLEAR_SCREEN + text if redraws else text, flush=True)
            shown = text
    return 0


def _text(status: Status) -> str:
    rows = [
        (job.name, job.kind, job.state_text(), _life(job.alive, job.pid), job.details())
        for job in status.jobs
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    if status.kind == "daemon":
        reason = f" ({status.stop_reason})" if status.stop_reason else ""
        lines.insert(0, f"{status.state}; the daemon is {_life(status.alive, status.pid)}{reason}")
    return "\n".join(lines)


def _life(is_alive: bool, pid: int | None) -> str:
    if not is_alive:
        return "not running"
    return f"alive, pid {pid}" if pid else "alive"
