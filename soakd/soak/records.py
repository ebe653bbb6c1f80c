"""The formats of a run's directory. They hold counts and fixed words, never ids or values."""

import hashlib
import zlib
from collections import Counter
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import astuple, replace

FORMAT_VERSION = 1
MARKERS = ("startup", "final_check", "cleanup", "replacement_cleanup", "finalization", "leak")
RUN_ID_PATTERN = r"\Asoak-[0-9a-z]{4,32}\Z"

Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0)]
Word = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,64}\Z")]
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Mode = Literal["local", "live", "simulated"]
Verdict = Literal["ok", "failed"]
Step = Literal[
    "prologue",
    "turn",
    "burst",
    "verification",
    "probe",
    "convergence",
    "reopen",
    "pacing",
    "people",
    "abort",
]
AbortReason = Literal[
    "reopen-cleanup-failed",
    "deadline_expired",
    "max-consecutive-failures",
    "target-lost",
    "sheets-unavailable",
]
# These come after the cycle's last commit, so the rows that it left are known.
PROVABLE_ABORTS = ("reopen-cleanup-failed", "deadline_expired")
RecoveryReason = Literal[
    "interrupted-cycle-reconciled",
    "interrupted-probe-finished",
    "completed-cycle-checkpoint",
    "stale-in-flight-marker",
    "between-cycles",
]
DriftName = Literal["memory", "files", "tasks", "database", "cpu"]
DriftView = Literal["runaway", "between-reopens", "across-reopens", "repeated-work"]


class Record(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Sealed(Record, kw_only=True):
    """Carries a checksum, which shows damage to fields that the seed cannot vouch for."""

    crc: Count = 0

    def sealed(self) -> Self:
        return replace(self, crc=zlib.crc32(msgspec.json.encode(replace(self, crc=0))))

    def is_intact(self) -> bool:
        return self.sealed().crc == self.crc


class Counters(Record):
    @classmethod
    def zero(cls) -> Self:
        return cls(*[0] * len(cls.__struct_fields__))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))


class OperationCounts(Counters):
    """The actors' turns, and one failed unit for each failure anywhere else."""

    total: Count
    ok: Count
    expected_errors: Count
    failures: Count
    retries: Count

    @classmethod
    def of(cls, turns: list[OperationRecord], other_failures: int, other_retries: int) -> Self:
        statuses = Counter(turn.status for turn in turns)
        return cls(
            len(turns) + other_failures,
            statuses["ok"],
            statuses["expected-error"],
            statuses["failed"] + other_failures,
            sum(turn.retries for turn in turns) + other_retries,
        )


class QueryCounts(Counters):
    total: Count
    selective: Count


class ProbeCounts(Counters):
    ok: Count
    failed: Count
    skipped: Count


class ConvergenceCounts(Counters):
    ok: Count
    failed: Count
    skipped: Count
    unavailable: Count


class RequestCounts(Counters):
    reads: Count
    writes: Count
    throttled: Count


class Failure(Record):
    step: Step
    reason: Word
    actor: int | None = None
    index: Count | None = None
    kind: Word | None = None
    table: Word | None = None
    code: Word | None = None
    error_class: Word | None = None

    def __str__(self) -> str:
        operation = f" ({self.kind} on {self.table})" if self.kind else ""
        return f"{self.step} failed with {self.reason}{operation}"

    @property
    def identity(self) -> tuple[object, ...]:
        is_operation = self.index is not None
        return (self.step, self.actor, self.index) if is_operation else (self.step, self.reason)


class OperationRecord(Sealed):
    cycle: Count
    actor: Count
    index: Count
    kind: Word
    table: Word
    status: Literal["ok", "expected-error", "failed"]
    rows: Count
    retries: Count
    reason: Word | None = None
    code: Word | None = None
    error_class: Word | None = None

    def failure(self) -> Failure:
        return Failure(
            "turn",
            self.reason or "unknown",
            self.actor,
            self.index,
            self.kind,
            self.table,
            self.code,
            self.error_class,
        )


class ProbeRecord(Record):
    status: Literal["ok", "failed", "skipped"]
    reason: Word | None = None
    table: Word | None = None
    field: Word | None = None
    seconds: Amount | None = None


class Differences(Counters):
    """Rows of the projection that are not as the oracle has them."""

    missing: Count
    duplicate: Count
    extra: Count
    stale: Count


class ConvergenceRecord(Record):
    cycle: Count
    status: Literal["ok", "failed", "skipped", "unavailable"]
    reason: Word | None = None
    seconds: Amount | None = None
    differences: Differences | None = None


class ReopenRecord(Record):
    status: Verdict
    scan: Verdict
    counts: dict[Word, Count]


class Latency(Record):
    p50: Amount
    p95: Amount
    max: Amount


class CycleRecord(Sealed):
    cycle: Count
    ts: str
    duration_ms: Amount
    # The budget used so far, over all of the run's processes.
    elapsed_seconds: Amount
    operations: OperationCounts
    queries: QueryCounts
    tables_touched: list[Word]
    latency_ms: Latency
    digest: Digest
    # Failed turns are in the operation records instead.
    failures: list[Failure]
    probe: ProbeRecord | None = None
    convergence: ConvergenceRecord | None = None
    reopen: ReopenRecord | None = None
    abort: AbortReason | None = None
    sheets: RequestCounts | None = None
    faults: dict[Word, Count] = {}
    unavailable_seconds: Amount = 0.0


class ResourceRecord(Sealed, kw_only=True):
    cycle: Count
    ts: str
    # Which of the run's processes took the sample: 0, then one more for each resume.
    life: Count
    uptime_seconds: Amount
    rss_bytes: Count
    heap_blocks: Count
    # What malloc has handed out and not got back, or 0 where it does not say.
    heap_bytes: Count = 0
    db_bytes: Count
    rows: Count
    # With sync, the rows that only the spreadsheet keeps, such as this life's tombstones.
    kept_rows: Count = 0
    open_files: Count
    tasks: Count
    threads: Count = 0
    # Of a target that runs in a process of its own, with that process's descendants.
    external_bytes: Count
    external_files: Count = 0
    external_threads: Count = 0
    # The median of each kind of operation in this cycle. A simulation does not measure it.
    cpu_micros: dict[Word, Amount] = {}
    # The CPU time of a fixed piece of work, which shows how fast the machine is just then.
    yardstick_micros: Amount = 0.0


class Leak(Record):
    # A field of ResourceRecord, or a kind of operation that slows down.
    subject: Word
    view: DriftView
    cycle: Count
    # In a round, if the view is `repeated-work`.
    growth_per_cycle: float


class Repetition(Record):
    """The same round of work, done over and over after the last cycle."""

    cycle: Count
    rounds: Count
    # What never stopped growing, and by how much in a round.
    growth: dict[Word, float]
    # Rounds that an error cut short.
    errors: Count = 0


class DriftCheck(Record):
    name: DriftName
    result: Literal["ok", "failed", "not run"]
    # The trends that the run was long enough to judge.
    views: list[DriftView]
    leak: Leak | None = None


class Checkpoint(Sealed):
    version: int
    run_id: str
    cycle: Count
    status: Literal["in-flight", "completed"]
    # What has failed in the in-flight cycle so far: running it again must not forget that.
    failures: list[Failure] = []
    # Set before a probe types into the sheet: the cycle's record up to that point.
    probing: CycleRecord | None = None


class Params(Record):
    duration_hours: Annotated[float, Meta(gt=0, le=24)]
    interval_seconds: Amount
    actors: Annotated[int, Meta(ge=1, le=64)]
    operations_per_actor: Annotated[int, Meta(ge=1, le=1000)]
    tables: Annotated[list[Word], Meta(min_length=1)]
    max_consecutive_failures: Annotated[int, Meta(ge=1, le=1000)]
    outage_minutes: Amount
    cycles: Annotated[int, Meta(ge=1)] | None
    faults: list[Word]
    # Only the kind: the rest of a target may hold a password.
    target: Word
    lacks: list[Word]
    switches: list[Word] = []


class Marker(Record):
    """A failure outside any cycle. A run that has one cannot be resumed."""

    status: Literal["failed"]
    reason: Word
    code: Word | None = None
    error_class: Word | None = None


class Recovery(Record):
    cycle: Count
    reason: RecoveryReason


class Totals(Sealed, kw_only=True):
    """Everything that is a sum over the cycle records."""

    last_completed_cycle: Count
    operations: OperationCounts
    queries: QueryCounts
    probes: ProbeCounts
    convergence: ConvergenceCounts
    sheets: RequestCounts
    faults: dict[Word, Count]
    unavailable_seconds: Amount
    failed_cycles_in_a_row: Count
    digest: Digest

    @staticmethod
    def zero() -> Totals:
        return Totals(
            last_completed_cycle=0,
            operations=OperationCounts.zero(),
            queries=QueryCounts.zero(),
            probes=ProbeCounts.zero(),
            convergence=ConvergenceCounts.zero(),
            sheets=RequestCounts.zero(),
            faults={},
            unavailable_seconds=0.0,
            failed_cycles_in_a_row=0,
            digest="0" * 64,
        )

    def after(self, record: CycleRecord) -> Self:
        failed = record.operations.failures > 0
        return replace(
            self,
            last_completed_cycle=record.cycle,
            operations=self.operations + record.operations,
            queries=self.queries + record.queries,
            probes=_counted(self.probes, record.probe),
            convergence=_counted(self.convergence, record.convergence),
            sheets=self.sheets + (record.sheets or RequestCounts.zero()),
            faults=add_counts(self.faults, record.faults),
            unavailable_seconds=self.unavailable_seconds + record.unavailable_seconds,
            failed_cycles_in_a_row=self.failed_cycles_in_a_row + 1 if failed else 0,
            digest=chain(self.digest, record.digest.encode()),
        )


class State(Totals, kw_only=True):
    version: int
    run_id: str
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)]
    mode: Mode
    params: Params
    started_at: str
    # The budget in force, which `--extend-hours` may have raised above the params'.
    budget_seconds: Amount
    cycles_max: Count | None
    elapsed_seconds: Amount
    table_rows: dict[Word, Count]
    resumes: Count
    endpoint: Literal["google", "other"] | None = None
    # A hash of the spreadsheet's id, to refuse a resume against another one.
    spreadsheet: Digest | None = None
    recovery: Recovery | None = None
    startup: Marker | None = None
    final_check: Marker | None = None
    cleanup: Marker | None = None
    replacement_cleanup: Marker | None = None
    finalization: Marker | None = None
    leak: Marker | None = None
    repetition: Repetition | None = None

    def has_run_all_cycles(self) -> bool:
        return self.cycles_max is not None and self.last_completed_cycle >= self.cycles_max

    def markers(self) -> dict[str, Marker]:
        return {name: marker for name in MARKERS if (marker := getattr(self, name))}


def _counted[CountersT: Counters](
    counts: CountersT, section: ProbeRecord | ConvergenceRecord | None
) -> CountersT:
    if section is None:
        return counts
    return replace(counts, **{section.status: getattr(counts, section.status) + 1})


def add_counts(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return {name: first.get(name, 0) + second.get(name, 0) for name in sorted(first | second)}


def chain(digest: str, data: bytes) -> str:
    return hashlib.sha256(digest.encode() + data).hexdigest()
