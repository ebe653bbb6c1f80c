"""One view of a run of any kind, from the files that it keeps. They may be changing or damaged."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from soakd.core.documents import Unreadable, decode, read_document
from soakd.core.paths import exists
from soakd.daemon.kinds import Kind
from soakd.daemon.records import Record, last_lines
from soakd.report.folder import STATE, SUMMARY

# The scenario runner's code for a capture that a stalled machine took too late.
EXIT_LATE_CAPTURE = 5


@dataclass
class RunView:
    kind: Kind
    has_started: bool
    # What the summary says. After a resume, an "interrupted" may be left from before.
    status: str | None = None
    reason: str | None = None
    # A failure that is on record, and that starting the run again could erase.
    has_lasting_failure: bool = False
    mode: str | None = None
    done: int = 0
    total: int | None = None
    failures: int = 0
    findings: int = 0
    elapsed_seconds: float = 0.0
    budget_seconds: float | None = None
    sync_lag_seconds: float | None = None


class _Operations(Record):
    failures: int = 0


class _State(Record):
    """The fields of the three kinds' state files that tell progress."""

    kind: Kind = "run"
    mode: str | None = None
    elapsed_seconds: float = 0.0
    budget_seconds: float | None = None
    last_completed_cycle: int = 0
    cycles_max: int | None = None
    operations: _Operations = msgspec.field(default_factory=_Operations)
    done: int = 0
    total: int | None = None
    failed: int = 0
    runs: int = 0
    runs_total: int | None = None
    findings: tuple[Record, ...] = ()


class _Scenario(Record):
    status: str = ""
    exit_code: int = 0


class _Summary(Record):
    kind: Kind = "run"
    status: str | None = None
    stop_reason: str | None = None
    scenarios: list[_Scenario] | None = None


class _Convergence(Record):
    seconds: float | None = None


class _Cycle(Record):
    convergence: _Convergence | None = None


def has_started(folder: Path) -> bool:
    return exists(folder / STATE) or exists(folder / SUMMARY)


def read_run(kind: Kind | None, folder: Path) -> RunView:
    """Without `kind`, the files say which it is."""
    state, summary = _read(folder, STATE, _State), _read(folder, SUMMARY, _Summary)
    view = RunView(
        kind or (summary.kind if summary.status else state.kind),
        has_started(folder),
        status=summary.status,
        reason=summary.stop_reason if summary.status == "failed" else None,
        has_lasting_failure=summary.status == "failed",
        mode=state.mode,
        done=state.done or state.runs or state.last_completed_cycle,
        total=state.total or state.runs_total or state.cycles_max,
        failures=state.failed or state.operations.failures,
        findings=len(state.findings),
        elapsed_seconds=state.elapsed_seconds,
        budget_seconds=state.budget_seconds,
    )
    if view.kind == "scenario":
        # A suite is not resumed but played again, and a failure may not come back.
        codes = {each.exit_code for each in summary.scenarios or () if each.status == "failed"}
        view.has_lasting_failure = view.failures > 0 and codes != {EXIT_LATE_CAPTURE}
        view.reason = "scenario-failed" if view.failures else None
    elif view.reason and view.reason.endswith(("-reached", "completed")):
        # Such a run went its full length; what failed it is what it found on the way.
        view.reason = "findings" if view.kind == "play" else "failures"
    if view.mode in ("live", "simulated"):
        view.sync_lag_seconds = _last_convergence_seconds(folder)
    return view


def _read[RecordT: Record](folder: Path, name: str, kind: type[RecordT]) -> RecordT:
    with suppress(OSError, Unreadable):
        return read_document(folder / name, kind)
    return kind()


def _last_convergence_seconds(folder: Path) -> float | None:
    with suppress(OSError, Unreadable, IndexError):
        cycle = decode(last_lines(folder / "cycles.jsonl")[-2], _Cycle)
        return cycle.convergence.seconds if cycle.convergence else None
    return None
