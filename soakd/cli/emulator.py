"""`soakd emulator`."""

import anyio

from soakd.cli.flags import flags_from
from soakd.cli.progress import Lines
from soakd.emulator.options import EmulatorOptions
from soakd.emulator.server import serve


@flags_from(EmulatorOptions)
def command(options: EmulatorOptions) -> int:
    """Serve a Google Sheets emulator on loopback, until SIGINT or SIGTERM."""
    progress = Lines()
    emulator, signal_number = anyio.run(serve, options, progress)
    counts = emulator.counts["service"]
    progress.notice(f"Reads {counts.reads}, writes {counts.writes}, throttled {counts.throttled}.")
    if fired := emulator.faults.fired:
        listed = ", ".join(f"{name} {count or 'never'}" for name, count in fired.items())
        progress.notice(f"Faults: {listed}.")
    return 128 + signal_number
