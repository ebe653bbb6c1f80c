import sys
from pathlib import Path

import anyio

from soakd.cli.flags import flags_from
from soakd.cli.progress import show_progress
from soakd.core.documents import encode_document
from soakd.core.stopping import stop_on_signals
from soakd.play.options import PlayOptions
from soakd.play.outputs import notes_on, summary_of
from soakd.play.soak import soak, with_kept_options
from soakd.play.state import Finding, State
from soakd.report.aside import draw_report

LISTED_MAX = 20


def show_results(state: State, directory: Path) -> None:
    """For people on stderr; the summary on stdout."""
    lines = []
    for finding in sorted(state.findings, key=Finding.rank)[:LISTED_MAX]:
        status = f"{finding.frames:,} frames" + ", unconfirmed" * (not finding.confirmed)
        lines.append(f"{finding.signature} ({status}{', known' * finding.known})")
        lines.append(f"  {directory / finding.replay}")
    lines += notes_on(state)
    lines.append(
        f"{state.status}: {len(state.findings)} found in {state.runs:,} runs and "
        f"{state.frames:,} frames; see {directory / 'report.md'}"
    )
    print("\n".join(lines), file=sys.stderr)
    sys.stdout.write(encode_document(summary_of(state)).decode())


@flags_from(PlayOptions)
def command(options: PlayOptions) -> int:
    """Soak a game with seeded random play. Findings fail it with --strict, --known or --fail-on."""
    options = with_kept_options(options)

    async def main() -> tuple[State | None, int | None]:
        async with stop_on_signals() as stop:
            with show_progress() as progress:
                return await soak(options, progress, stop), stop.signal_number

    state, signal_number = anyio.run(main)
    if state:
        show_results(state, options.directory())
        if not options.no_report:
            draw_report(options.directory(), state.status)
    if state is None or state.status == "interrupted":
        return 128 + (signal_number or 0)
    is_gate = bool(options.strict or options.known or options.fail_on)
    if not state.has_played and (is_gate or not state.findings):
        return 1
    new = {finding.detector for finding in state.findings if not finding.known}
    if options.fail_on:
        new &= set(options.fail_on)
    return int(bool(new) and is_gate)
