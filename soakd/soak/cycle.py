"""One cycle: the prologue, the actors, verification, the live checks and the reopen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import median

import anyio
from msgspec.structs import replace

from soakd.core.blocking import run_blocking
from soakd.core.clock import Deadline, monotonic_seconds, timestamp
from soakd.core.errors import first_leaf
from soakd.core.eventlog import stable_class, stable_code
from soakd.core.progress import Progress
from soakd.core.virtual import virtual_loop
from soakd.soak.answers import Mismatch
from soakd.soak.artifacts import OPERATIONS, RunDirectory
from soakd.soak.digest import CycleDigest
from soakd.soak.judge import Outcome
from soakd.soak.operations import QUERY_KINDS, Operation
from soakd.soak.plan import WIDE_DELETE_ROWS, CyclePlan, scans
from soakd.soak.records import (
    AbortReason,
    ConvergenceRecord,
    CycleRecord,
    Failure,
    Latency,
    OperationCounts,
    OperationRecord,
    ProbeRecord,
    QueryCounts,
    ReopenRecord,
    State,
    Step,
)
from soakd.soak.runtime import DeadlineExpired, Runtime
lazy from soakd.soak.live.checks import LiveChecks

# Each costs a durable write. The first already keeps a resumed run from passing.
FAILURES_MARKED_MAX = 20
FAILURES_SHOWN_MAX = 3

# An alias, so that the dataclass does not load the live checks for a local run.
type _Live = LiveChecks | None


@dataclass
class Surroundings:
    """What the cycles of one run share."""

    directory: RunDirectory
    runtime: Runtime
    live: _Live
    progress: Progress


class _Abort(Exception):
    def __init__(self, reason: AbortReason, cause: BaseException | None = None) -> None:
        self.reason: AbortReason = reason
        self.cause = cause


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))] if values else 0.0


def error_words(error: BaseException | None) -> tuple[str | None, str | None]:
    """The code and class that may stand for an error in an artifact."""
    if error is None or isinstance(error, Mismatch):
        return None, None
    return stable_code(error), stable_class(error)


class Cycle:
    """`kept` failed in an interrupted attempt at this cycle, and stays failed."""

    def __init__(
        self, around: Surroundings, state: State, plan: CyclePlan, kept: Sequence[Failure] = ()
    ) -> None:
        self.plan = plan
        self._around, self._state = around, state
        self._runtime = around.runtime
        self._failures = {failure.identity: failure for failure in kept}
        self._failures_in_a_row = 0
        self._outcomes: dict[int, Outcome] = {}
        self._digest = CycleDigest()
        self._probing: CycleRecord | None = None
        self._started = monotonic_seconds()

    async def run(self, deadline: Deadline, probing: CycleRecord | None = None) -> CycleRecord:
        """With `probing`, the cycle's commits are already made and its probe is next."""
        self._probing = probing
        await self._mark()
        record = probing or await self._work()
        try:
            if record.abort is None:
                await self._check_sheet(record, deadline)
                if self.plan.reopens:
                    await self._reopen(record, deadline)
        except _Abort as abort:
            record.abort = await self._aborted(abort)
        others = self._other_failures()
        added = len(others) - len(record.failures)
        return replace(
            record,
            duration_ms=round((monotonic_seconds() - self._started) * 1000, 1),
            operations=record.operations + OperationCounts.of([], added, 0),
            failures=others,
        )

    def cpu_micros(self) -> dict[str, float]:
        """The median for each kind of operation that ran alone."""
        samples = defaultdict(list)
        alone = [] if virtual_loop() else self.plan.prologue + self.plan.turns
        for operation, outcome in self._done(alone):
            # Wide deletes begin once the tables are full, and would look like a slowdown.
            if outcome.cpu_seconds > 0 and len(operation.writes) < WIDE_DELETE_ROWS:
                samples[operation.kind].append(outcome.cpu_seconds * 1e6)
        return {kind: round(median(samples[kind]), 1) for kind in sorted(samples)}

    async def _work(self) -> CycleRecord:
        plan, abort = self.plan, None
        try:
            await self._in_order("prologue", plan.prologue)
            await self._take_turns()
            async with anyio.create_task_group() as tasks:
                for operations in plan.burst:
                    tasks.start_soon(self._in_order, "burst", operations)
            for operation, outcome in self._done(list(chain(*plan.burst))):
                self._digest.add(operation, outcome.answer)
            await self._in_order("verification", plan.checks)
        except* _Abort as group:
            cause = first_leaf(group)
            assert isinstance(cause, _Abort)
            abort = await self._aborted(cause)
        turns = [self._turn_record(*done) for done in self._done(plan.turns)]
        await run_blocking(self._around.directory.append_records, OPERATIONS, turns)
        return self._record(turns, abort)

    async def _in_order(self, step: Step, operations: Sequence[Operation]) -> None:
        for operation in operations:
            await self._perform(step, operation)

    async def _take_turns(self) -> None:
        """One actor at a time holds the turn, which is the mutex around the oracle."""
        turns = self.plan.turns
        batons = [anyio.Semaphore(0) for _ in range(self._state.params.actors)]
        positions = defaultdict(list)
        for position, operation in enumerate(turns):
            positions[operation.actor].append(position)

        async def act(actor: int) -> None:
            for position in positions[actor]:
                await batons[actor].acquire()
                await self._perform("turn", turns[position])
                if position + 1 < len(turns):
                    batons[turns[position + 1].actor].release()

        async with anyio.create_task_group() as tasks:
            for actor in positions:
                tasks.start_soon(act, actor)
            batons[turns[0].actor].release()

    async def _perform(self, step: Step, operation: Operation) -> None:
        outcome = self._outcomes[id(operation)] = await self._runtime.judge.perform(operation)
        if step != "burst":
            self._digest.add(operation, outcome.answer)
            # A wide cycle's answers would otherwise take hundreds of megabytes.
            outcome.answer = b""
        if outcome.reason is None:
            self._failures_in_a_row = 0
            return
        self._failures_in_a_row += 1
        where = (operation.actor, operation.number, operation.kind, operation.table)
        failure = Failure(step, outcome.reason, *where, *error_words(outcome.error))
        await self._fail(failure, outcome.error)
        if outcome.is_fatal:
            raise _Abort("target-lost")
        if self._failures_in_a_row >= self._state.params.max_consecutive_failures:
            raise _Abort("max-consecutive-failures")

    async def _check_sheet(self, record: CycleRecord, deadline: Deadline) -> None:
        live, edit = self._around.live, self.plan.edit
        if live is None:
            record.probe = ProbeRecord("skipped", "local-mode") if edit else None
            record.convergence = ConvergenceRecord(record.cycle, "skipped", "local-mode")
            return
        if edit:
            self._probing = replace(record)
            await self._mark()
            record.probe = await live.probe(edit, deadline)
            if record.probe.status == "failed":
                await self._fail(Failure("probe", record.probe.reason or "unknown"))
        record.convergence = await live.converge(record.cycle, live.with_overtime(deadline))
        if record.convergence.status == "failed":
            await self._fail(Failure("convergence", record.convergence.reason or "unknown"))
        if record.convergence.status == "ok":
            for failure in await live.other_failures(record.cycle, deadline):
                await self._fail(failure)
        if live.outage_is_too_long():
            raise _Abort("sheets-unavailable")

    async def _reopen(self, record: CycleRecord, deadline: Deadline) -> None:
        """The old runtime closes first: it holds the writer lease that the new one needs."""
        runtime, live = self._runtime, self._around.live
        deadline = live.for_reopen(deadline) if live else deadline
        try:
            await runtime.close()
            runtime.is_replacement = True
            await runtime.open(deadline)
        except DeadlineExpired as error:
            raise _Abort("deadline_expired", error) from None
        except Exception as error:
            raise _Abort("reopen-cleanup-failed", error) from None
        outcomes = {scan.table: await runtime.judge.perform(scan) for scan in scans(runtime.model)}
        counts = {table: outcome.rows for table, outcome in outcomes.items()}
        failed = [outcome for outcome in outcomes.values() if outcome.status == "failed"]
        record.reopen = (
            ReopenRecord("failed", "failed", counts) if failed else ReopenRecord("ok", "ok", counts)
        )
        runtime.is_replacement = False
        if failed:
            await self._fail(Failure("reopen", failed[0].reason or "unknown"), failed[0].error)

    async def _aborted(self, abort: _Abort) -> AbortReason:
        code, error_class = error_words(abort.cause)
        failure = Failure("abort", abort.reason, code=code, error_class=error_class)
        await self._fail(failure, abort.cause)
        return abort.reason

    async def _fail(self, failure: Failure, error: BaseException | None = None) -> None:
        self._failures.setdefault(failure.identity, failure)
        cycle = self.plan.number
        if len(self._failures) <= FAILURES_MARKED_MAX:
            with anyio.CancelScope(shield=True):
                await self._mark()
        self._runtime.setup.log.emit("error", "soak", "step-failed", error, cycle=cycle)
        if len(self._failures) <= FAILURES_SHOWN_MAX:
            raised = error and not isinstance(error, Mismatch)
            cause = f": {type(error).__name__}: {error}".splitlines()[0] if raised else ""
            self._around.progress.notice(f"soakd: cycle {cycle}: {failure}{cause}")

    async def _mark(self) -> None:
        mark, failures = self._around.directory.mark_in_flight, list(self._failures.values())
        await run_blocking(mark, self._state.run_id, self.plan.number, failures, self._probing)

    def _done(self, operations: Sequence[Operation]) -> list[tuple[Operation, Outcome]]:
        outcomes = self._outcomes
        return [(each, outcomes[id(each)]) for each in operations if id(each) in outcomes]

    def _other_failures(self) -> list[Failure]:
        return [failure for failure in self._failures.values() if failure.step != "turn"]

    def _turn_record(self, operation: Operation, outcome: Outcome) -> OperationRecord:
        actor, number = operation.actor, operation.number
        record = OperationRecord(
            self.plan.number,
            actor,
            number,
            operation.kind,
            operation.table,
            outcome.status,
            outcome.rows,
            outcome.retries,
            code=error_words(outcome.error)[0],
        )
        if failure := self._failures.get(("turn", actor, number)):
            record.status, record.reason = "failed", failure.reason
            record.code, record.error_class = failure.code, failure.error_class
        return record

    def _record(self, turns: list[OperationRecord], abort: AbortReason | None) -> CycleRecord:
        done = self._done(list(self.plan.operations()))
        queries = [outcome for operation, outcome in done if operation.kind in QUERY_KINDS]
        other_retries = sum(outcome.retries for _, outcome in done) - sum(t.retries for t in turns)
        latencies_ms = [outcome.seconds * 1000 for _, outcome in self._done(self.plan.turns)]
        failures = self._other_failures()
        return CycleRecord(
            cycle=self.plan.number,
            ts=timestamp(),
            duration_ms=0.0,
            elapsed_seconds=0.0,
            operations=OperationCounts.of(turns, len(failures), other_retries),
            queries=QueryCounts(len(queries), sum(outcome.selective for outcome in queries)),
            tables_touched=self.plan.tables_touched,
            latency_ms=Latency(*(round(percentile(latencies_ms, p), 3) for p in (0.5, 0.95, 1))),
            digest=self._digest.text(),
            failures=failures,
            abort=abort,
        )
