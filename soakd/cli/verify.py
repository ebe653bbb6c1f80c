"""soakd verify"""

from pathlib import Path
from typing import Annotated

from soakd.cli.flags import flags_from
from soakd.core.options import Options, option
from soakd.soak.artifacts import RunDirectory
from soakd.soak.summary import Summary, duration_text
from soakd.soak.targets.loading import load_target, require_kind
from soakd.soak.verify import read_summary, verify

ENDPOINTS = {"google": "against Google", "other": "against an endpoint that is not Google's"}


class VerifyOptions(Options, kw_only=True):
    directory: Annotated[str, option("A run's output directory.", positional=True, metavar="DIR")]
    target: (
        Annotated[str, option("The run's --target, to read an outside store's rows.", metavar="T")]
        | None
    ) = None


def _headline(summary: Summary) -> str:
    where = f" {ENDPOINTS[summary.endpoint]}" if summary.endpoint else ""
    clock = " of virtual time" if summary.mode == "simulated" else ""
    return (
        f"A {summary.mode} run{where}, on the {summary.params.target} target: "
        f"{summary.cycles} cycles, duration {duration_text(summary.elapsed_seconds)}{clock}"
    )


@flags_from(VerifyOptions)
def command(options: VerifyOptions) -> int:
    """Check a finished run against the acceptance criteria."""
    directory = RunDirectory(Path(options.directory))
    summary = read_summary(directory)
    target = None
    if options.target:
        require_kind(options.target, summary.params.target)
        target = load_target(options.target)
    print(_headline(summary))
    is_accepted = True
    for criterion in verify(directory, summary, target):
        print(f"  {criterion.result:<8} {criterion.name:<22} {criterion.detail}")
        is_accepted &= criterion.result != "failed"
    print("accepted" if is_accepted else "rejected")
    return 0 if is_accepted else 1
