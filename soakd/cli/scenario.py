"""soakd scenario"""

import gc
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from soakd.cli.flags import flags_from
from soakd.cli.progress import show_progress
from soakd.report.aside import draw_report
from soakd.scenario.options import ScenarioOptions
from soakd.scenario.results import EXIT_CODES, Result, Summary
lazy from soakd.report.junit import junit_xml


@flags_from(ScenarioOptions)
def command(options: ScenarioOptions) -> int:
    """Run terminal scenarios against their goldens.

    Exit codes: 0 passed, 2 parse error, 3 timeout, 4 mismatch, 5 stalled machine (retry), 6 I/O.
    """
    with _quick_imports():
        from soakd.scenario.suite import run_suite

    try:
        with show_progress() as progress:

            def report(result: Result, fraction: float) -> None:
                for failure in result.failures:
                    progress.notice(result.explain(failure))
                for path in result.updated:
                    progress.notice(f"scenario: {result.name}: wrote {path}")
                line = f"scenario: {result.name}: {result.status} in {result.seconds:.2f}s"
                progress.step(line, fraction)

            summary = run_suite(options, report)
        if options.junit:
            _write_junit(summary, Path(options.junit))
    except OSError as error:
        print(f"scenario: {error}", file=sys.stderr)
        return EXIT_CODES["error"]
    counts = Counter(result.status for result in summary.scenarios)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    print(f"{tally} in {summary.seconds:.2f}s")
    if options.output_dir and not options.no_report:
        draw_report(options.output_dir, summary.status)
    return summary.exit_code


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Imports are most of a short run."""
    # numpy's BLAS is never called, but would spin a thread on every core as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Left on, the collector walks the new modules over and over, and once more at exit.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _write_junit(summary: Summary, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(junit_xml(summary))
