"""The verdict of a run, as summary.json and summary.md."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import timedelta
from typing import Literal

import msgspec

from soakd.core.clock import timestamp
from soakd.core.options import flag_of
from soakd.core.words import counted
from soakd.soak.artifacts import CYCLES, OPERATIONS, RESOURCES, RunDirectory, Unprovable
from soakd.soak.cycle import percentile
from soakd.soak.drift.watch import DriftWatch, describe
from soakd.soak.options import DEFAULTS
from soakd.soak.records import (
    FORMAT_VERSION,
    MARKERS,
    Amount,
    Count,
    CycleRecord,
    Digest,
    DriftCheck,
    Failure,
    Marker,
    Mode,
    OperationCounts,
    OperationRecord,
    Params,
    ProbeCounts,
    Record,
    Recovery,
    RequestCounts,
    ResourceRecord,
    State,
    Word,
    add_counts,
)

BUDGETS_REACHED = ("duration-budget-reached", "cycle-budget-reached")


class Queries(Record):
    total: Count
    # Those that gave some rows but not all: the others check little.
    selective: Count
    selective_share: Amount


class Convergence(Record):
    ok: Count
    failed: Count
    skipped: Count
    unavailable: Count
    p95_seconds: Amount | None


class Reopens(Record):
    ok: Count
    failed: Count


class FirstFailure(Record):
    cycle: Count
    failure: Failure


class Summary(Record, kw_only=True):
    version: int
    kind: Literal["run"]
    status: Literal["passed", "failed", "interrupted"]
    stop_reason: Word
    exit_code: int
    run_id: str
    mode: Mode
    endpoint: Literal["google", "other"] | None
    seed: Count
    params: Params
    command: str
    started_at: str
    ended_at: str
    elapsed_seconds: Amount
    cycles: Count
    resumes: Count
    digest: Digest
    operations: OperationCounts
    queries: Queries
    table_rows: dict[Word, Count]
    reopens: Reopens
    drift: list[DriftCheck]
    probes: ProbeCounts
    convergence: Convergence
    unavailable_seconds: Amount
    sheets: RequestCounts
    faults: dict[Word, Count]
    faults_never_fired: list[Word]
    skipped_checks: list[Word]
    log: Literal["default", "custom", "off"]
    # In a simulation: of each request that this process made, its fault and its status.
    requests_digest: Digest | None = None
    repeated_work_errors: Count = 0
    first_failure: FirstFailure | None = None
    recovery: Recovery | None = None
    startup: Marker | None = None
    final_check: Marker | None = None
    cleanup: Marker | None = None
    replacement_cleanup: Marker | None = None
    finalization: Marker | None = None
    leak: Marker | None = None


class Ending(Record):
    """What only the end of a run knows."""

    stop_reason: str = "interrupted"
    signal_number: int | None = None
    # Set by the final scan, without which no run passes.
    digest: str | None = None
    log: Literal["default", "custom", "off"] = "default"
    sheets: RequestCounts = msgspec.field(default_factory=RequestCounts.zero)
    unavailable_seconds: float = 0.0
    requests_digest: str | None = None
    faults: dict[str, int] = msgspec.field(default_factory=dict)


def summarize(state: State, ending: Ending, directory: RunDirectory | None) -> Summary:
    """Without a directory, the run ended before it had written anything."""
    markers = state.markers()
    operations = state.operations + OperationCounts.of([], len(markers), 0)
    status: Literal["passed", "failed", "interrupted"] = "failed"
    if ending.stop_reason == "interrupted" and not markers:
        status = "interrupted"
    elif ending.stop_reason in BUDGETS_REACHED and ending.digest and not operations.failures:
        status = "passed"
    seen = _FromCycles(directory)
    queries, convergence = state.queries, state.convergence
    faults = add_counts(state.faults, ending.faults)
    return Summary(
        version=FORMAT_VERSION,
        kind="run",
        status=status,
        stop_reason=ending.stop_reason,
        exit_code={"passed": 0, "failed": 1}.get(status, 128 + (ending.signal_number or 0)),
        run_id=state.run_id,
        mode=state.mode,
        endpoint=state.endpoint,
        seed=state.seed,
        params=state.params,
        command=repeat_command(state),
        started_at=state.started_at,
        ended_at=timestamp(),
        elapsed_seconds=state.elapsed_seconds,
        cycles=state.last_completed_cycle,
        resumes=state.resumes,
        digest=ending.digest or state.digest,
        operations=operations,
        queries=Queries(
            queries.total, queries.selective, round(queries.selective / max(1, queries.total), 3)
        ),
        table_rows=state.table_rows,
        reopens=seen.reopens,
        drift=_drift(state, directory),
        probes=state.probes,
        convergence=Convergence(
            convergence.ok,
            convergence.failed,
            convergence.skipped,
            convergence.unavailable,
            percentile(seen.convergence_seconds, 0.95) if seen.convergence_seconds else None,
        ),
        unavailable_seconds=round(state.unavailable_seconds + ending.unavailable_seconds, 1),
        sheets=state.sheets + ending.sheets,
        faults=faults,
        faults_never_fired=[name for name, count in faults.items() if not count],
        skipped_checks=state.params.lacks,
        log=ending.log,
        requests_digest=ending.requests_digest,
        repeated_work_errors=state.repetition.errors if state.repetition else 0,
        first_failure=seen.first_failure,
        recovery=state.recovery,
        **markers,
    )


class _FromCycles:
    """The figures that are not sums, and so are not in the state."""

    def __init__(self, directory: RunDirectory | None) -> None:
        self.reopens = Reopens(0, 0)
        self.convergence_seconds: list[float] = []
        self.first_failure: FirstFailure | None = None
        if directory:
            # A full disk can leave a stream unreadable, and the verdict must still be given.
            with suppress(Unprovable), closing(directory.records(CYCLES, CycleRecord)) as records:
                self._read(directory, records)

    def _read(self, directory: RunDirectory, records: Iterable[CycleRecord]) -> None:
        for record in records:
            if record.reopen:
                self.reopens.ok += record.reopen.status == "ok"
                self.reopens.failed += record.reopen.status == "failed"
            if record.convergence and record.convergence.status == "ok":
                self.convergence_seconds.append(record.convergence.seconds or 0.0)
            if record.operations.failures and not self.first_failure:
                self.first_failure = FirstFailure(record.cycle, _first_failure(directory, record))


def _drift(state: State, directory: RunDirectory | None) -> list[DriftCheck]:
    watch = DriftWatch(state)
    if directory:
        with suppress(Unprovable), closing(directory.records(RESOURCES, ResourceRecord)) as samples:
            for sample in samples:
                watch.observe(sample)
    return watch.checks()


def _first_failure(directory: RunDirectory, record: CycleRecord) -> Failure:
    with closing(directory.records(OPERATIONS, OperationRecord)) as turns:
        failed = [t.failure() for t in turns if t.status == "failed" and t.cycle == record.cycle]
    in_prologue = [failure for failure in record.failures if failure.step == "prologue"]
    return (in_prologue or failed or record.failures)[0]


def caveats(summary: Summary) -> Iterator[str]:
    """What a `passed` does not vouch for."""
    if summary.skipped_checks:
        yield f"not checked, as the target lacks them: {', '.join(summary.skipped_checks)}"
    unjudged = [check.name for check in summary.drift if check.result == "not run"]
    if summary.mode == "simulated":
        unjudged.remove("cpu")
    if unjudged:
        yield f"not checked for drift: {', '.join(unjudged)}; soakd verify says why"
    if retries := summary.operations.retries:
        yield f"operations raised {counted(retries, 'time')}, and passed when tried again"
    if errors := summary.repeated_work_errors:
        yield f"an error cut short {counted(errors, 'round')} of the repeated work"


def repeat_command(state: State) -> str:
    words = ["soakd", "run", *(["--simulate"] if state.mode == "simulated" else [])]
    words += ["--seed", f"{state.seed:#x}"]
    for name, default in DEFAULTS.items():
        if (value := getattr(state.params, name)) != default:
            text = ",".join(value) if isinstance(value, list) else str(value).removesuffix(".0")
            words += [flag_of(name), text]
    target = "" if state.params.target == "builtin" else f" --target {state.params.target}:..."
    return shlex.join(words) + target


def duration_text(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def as_markdown(summary: Summary) -> str:
    operations, convergence, probes = summary.operations, summary.convergence, summary.probes
    first, recovery = summary.first_failure, summary.recovery
    facts = {
        "First failure": first and f"cycle {first.cycle}: {first.failure}",
        **{
            f"Failed {name.replace('_', ' ')}": marker.reason
            for name in MARKERS
            if (marker := getattr(summary, name))
        },
        "Mode": summary.mode,
        "Duration": duration_text(summary.elapsed_seconds),
        "Cycles": str(summary.cycles),
        "Operations": f"{operations.total}: {operations.ok} ok, {operations.expected_errors} "
        f"expected errors, {operations.failures} failures; {operations.retries} retries",
        "Queries that gave some rows but not all": f"{summary.queries.selective_share:.0%}",
        "Rows": ", ".join(f"{name} {count}" for name, count in summary.table_rows.items()),
        "Reopens": f"{summary.reopens.ok} ok, {summary.reopens.failed} failed",
        **{
            f"Drift of {check.name}": f"{check.result}: {describe(check, summary.mode)}"
            for check in summary.drift
        },
        "Probes": f"{probes.ok} ok, {probes.failed} failed, {probes.skipped} skipped",
        "Convergence": f"{convergence.ok} ok, {convergence.failed} failed, "
        f"{convergence.unavailable} unavailable, {convergence.skipped} skipped",
        "Sheets unreachable": summary.unavailable_seconds
        and duration_text(summary.unavailable_seconds),
        "Faults": ", ".join(f"{name} {n}" for name, n in summary.faults.items() if n),
        "Faults that never fired": ", ".join(summary.faults_never_fired),
        "Checks skipped for this target": ", ".join(summary.skipped_checks),
        "Last recovery": recovery and f"cycle {recovery.cycle}: {recovery.reason}",
        "Digest": f"`{summary.digest}`",
        "Repeat with": f"`{summary.command}`",
    }
    lines = "".join(f"| {name} | {value} |\n" for name, value in facts.items() if value)
    return f"# Store soak: {summary.status} ({summary.stop_reason})\n\n| | |\n|---|---|\n{lines}"
