import sys
from pathlib import Path

from soakd.cli.flags import flags_from
from soakd.cli.play import LISTED_MAX, show_results
from soakd.play.merging import gaps_in, merge
from soakd.play.options import MergeOptions
from soakd.report.aside import draw_report


@flags_from(MergeOptions)
def command(options: MergeOptions) -> int:
    """Join the findings of several frame soaks, such as the shards of one.

    Exit with 1 if a shard is missing or unfinished.
    """
    state = merge(options)
    if gaps := gaps_in(state.parts):
        print(f"this is not the whole soak: {', '.join(gaps[:LISTED_MAX])}", file=sys.stderr)
    show_results(state, Path(options.output_dir))
    if not options.no_report:
        draw_report(options.output_dir, state.status)
    if gaps or (not state.has_played and not state.findings):
        return 1
    return int(state.status != "passed" and bool(options.strict or options.known))
