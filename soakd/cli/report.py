"""soakd report"""

import sys
from pathlib import Path
from typing import Annotated

from soakd.cli.flags import flags_from
from soakd.core.options import Options, option
lazy from soakd.daemon.page import write_reports
lazy from soakd.report.folder import REPORT


class ReportOptions(Options, kw_only=True):
    directory: Annotated[
        str,
        option(
            "The output directory of a run or a daemon.",
            positional=True,
            metavar="DIR",
            min_length=1,
        ),
    ]


@flags_from(ReportOptions)
def command(options: ReportOptions) -> int:
    """Write DIR/report.html and print its path. The job may be running, stopped or finished."""
    page = write_reports(Path(options.directory))
    print(f"soakd: the report says {page.status}", file=sys.stderr)
    print(Path(options.directory, REPORT))
    return 0
