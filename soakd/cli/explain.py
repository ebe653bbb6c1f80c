"""soakd explain"""

from soakd.cli.flags import flags_from
from soakd.cli.progress import show_progress
from soakd.soak.explain.options import ExplainOptions
lazy from soakd.soak.explain.explanation import explain
lazy from soakd.soak.explain.trial import Interrupted


@flags_from(ExplainOptions)
def command(options: ExplainOptions) -> int:
    """Repeat a run's first failure in a temporary directory, and reduce it to what matters.

    The exit code is 1 if the failure repeated, and 0 if it did not or there is none.
    """
    try:
        with show_progress() as progress:
            explanation = explain(options, progress)
    except Interrupted as interrupted:
        return 128 + interrupted.signal_number
    print(*explanation.lines, sep="\n")
    return int(explanation.is_repeated)
