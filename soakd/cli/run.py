"""soakd run"""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import msgspec
lazy import anyio

from soakd.cli.flags import flags_from
from soakd.cli.progress import Lines, show_progress
from soakd.report.aside import draw_report
from soakd.soak.options import RunOptions
lazy from soakd.sheets import SheetsSettings
lazy from soakd.soak.artifacts import STATE, RunDirectory
lazy from soakd.soak.launch import default_directory, run_soak
lazy from soakd.soak.live.cleanup import clean_up
lazy from soakd.soak.summary import BUDGETS_REACHED, Summary, caveats


def _ending(summary: Summary, directory: str) -> str:
    if summary.status == "interrupted":
        has_begun = RunDirectory(Path(directory)).peek(STATE).get("runId") == summary.run_id
        return "was interrupted" + ("; --resume finishes it" if has_begun else " before it began")
    if summary.status == "failed" and summary.stop_reason in BUDGETS_REACHED:
        # The budget is why it stopped, not why it failed.
        first = summary.first_failure
        return f"failed, first in cycle {first.cycle}: {first.failure}" if first else "failed"
    return f"{summary.status} ({summary.stop_reason})"


def _print_result(text: bytes) -> None:
    """The exit code tells what became of the work, whether or not anybody reads this."""
    try:
        print(text.decode(), flush=True)
    except OSError as error:
        Lines().notice(f"soakd: cannot write the result to stdout: {error.strerror}")
        # Python would flush the text again as it exits, and change the exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _clean_up(options: RunOptions) -> int:
    removed = anyio.run(clean_up, options, SheetsSettings.from_environment(os.environ))
    _print_result(msgspec.json.encode({"status": "cleaned", "tabsRemoved": removed}))
    return 0


@flags_from(RunOptions)
def command(options: RunOptions) -> int:
    """Soak a store. Progress goes to stderr and the summary to stdout.

    The run is live when SOAKD_SYNC_SPREADSHEET_URL is set, and local otherwise.
    """
    if options.cleanup_only:
        return _clean_up(options)
    options.output_dir = options.output_dir or default_directory()
    # What a python: target prints must not spoil the summary.
    with show_progress() as progress, redirect_stdout(sys.stderr):
        summary = run_soak(options, os.environ, progress)
        # The run has said why, and a report could not be written either.
        is_writable = summary.stop_reason != "artifact-write-failed"
        if is_writable:
            if summary.faults_never_fired and summary.status != "interrupted":
                progress.notice(f"soakd: never fired: {', '.join(summary.faults_never_fired)}")
            if summary.status == "passed":
                for caveat in caveats(summary):
                    progress.notice(f"soakd: {caveat}")
            directory = options.output_dir
            progress.notice(f"soakd: the run in {directory} {_ending(summary, directory)}")
    _print_result(msgspec.json.format(msgspec.json.encode(summary)))
    if is_writable and not options.no_report:
        draw_report(options.output_dir, summary.status)
    return summary.exit_code
