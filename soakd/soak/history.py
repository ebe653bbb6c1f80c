"""Derives from the seed what a run's files must say, and compares. It changes nothing."""

import re
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from soakd.soak.artifacts import (
    CHECKPOINT,
    CYCLES,
    OPERATIONS,
    RESOURCES,
    STATE,
    RecordStream,
    RunDirectory,
    Unprovable,
)
from soakd.soak.plan import CyclePlan, Edit, Planner
from soakd.soak.record_checks import check_cycle, check_turn
from soakd.soak.records import (
    PROVABLE_ABORTS,
    RUN_ID_PATTERN,
    Checkpoint,
    CycleRecord,
    Failure,
    OperationRecord,
    RecoveryReason,
    ResourceRecord,
    Sealed,
    State,
    Totals,
)
from soakd.soak.tables import TABLES
from soakd.soak.targets.protocol import FEATURES, Row

Rows = dict[str, dict[str, Row]]


@dataclass
class Unrecorded:
    """A cycle that was begun and has no record."""

    plan: CyclePlan
    turns_recorded: int
    failures: list[Failure]
    probing: CycleRecord | None


@dataclass
class History:
    state: State
    planner: Planner
    boundary: RecoveryReason = "between-cycles"
    # The rows after the last recorded cycle, with the edits that its probes proved.
    rows: Rows = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    last_record: CycleRecord | None = None
    unrecorded: Unrecorded | None = None
    lacks_sample: bool = False
    # How much of each stream stands; the rest is the crash's debris.
    whole_bytes: dict[str, int] = field(default_factory=dict)


def new_planner(state: State) -> Planner:
    params = state.params
    tables = [TABLES[name] for name in params.tables]
    return Planner(state.seed, tables, params.actors, params.operations_per_actor, params.lacks)


def read_state(directory: RunDirectory) -> State:
    state = directory.read_document(STATE, State)
    if not re.match(RUN_ID_PATTERN, state.run_id):
        raise Unprovable("run-id-invalid", f"the run id in {STATE} is malformed")
    params = state.params
    if params.tables != [name for name in TABLES if name in params.tables]:
        raise Unprovable("state-invalid", f"{STATE} does not name the soak's tables")
    if not FEATURES.keys() >= set(params.lacks):
        raise Unprovable("state-invalid", f"{STATE} names an unknown feature")
    return state


def read_history(directory: RunDirectory, state: State) -> History:
    checkpoint = _read_checkpoint(directory, state)
    with ExitStack() as stack:
        reader = _Reader(
            state,
            stack.enter_context(closing(directory.records(CYCLES, CycleRecord))),
            stack.enter_context(closing(directory.records(OPERATIONS, OperationRecord))),
            stack.enter_context(closing(directory.records(RESOURCES, ResourceRecord))),
        )
        history = reader.read(checkpoint)
    require_intact(state, STATE)
    require_intact(checkpoint, CHECKPOINT)
    return history


def _read_checkpoint(directory: RunDirectory, state: State) -> Checkpoint:
    checkpoint = directory.read_document(CHECKPOINT, Checkpoint)
    if not re.match(RUN_ID_PATTERN, checkpoint.run_id):
        raise Unprovable("run-id-invalid", f"the run id in {CHECKPOINT} is malformed")
    if checkpoint.run_id != state.run_id:
        raise Unprovable("run-id-mismatch", f"{CHECKPOINT} belongs to another run")
    last, in_flight = state.last_completed_cycle, checkpoint.status == "in-flight"
    where = f"{CHECKPOINT} is at cycle {checkpoint.cycle} and {STATE} at cycle {last}"
    if checkpoint.cycle < max(last, in_flight):
        raise Unprovable("checkpoint-stale", where)
    if checkpoint.cycle > last + in_flight:
        raise Unprovable("checkpoint-ahead", where)
    return checkpoint


def require_intact(record: Sealed, name: str) -> None:
    if not record.is_intact():
        raise Unprovable("checksum-mismatch", f"{name} was changed after it was written")


def _of_cycle[NumberedT: (CycleRecord, OperationRecord, ResourceRecord)](
    stream: RecordStream[NumberedT], cycle: int
) -> NumberedT | None:
    """The next record, which must be of this cycle if there is one."""
    record = stream.take()
    if record is None or record.cycle == cycle:
        return record
    if record.cycle < cycle:
        raise Unprovable("history-duplicate", f"{stream.name} repeats cycle {record.cycle}")
    raise _gap(stream, cycle)


def _gap[NumberedT: (CycleRecord, OperationRecord, ResourceRecord)](
    stream: RecordStream[NumberedT], cycle: int
) -> Unprovable:
    if stream.is_torn:
        return Unprovable("history-invalid", f"the last line of {stream.name} is cut short")
    return Unprovable("history-gap", f"{stream.name} lacks a record of cycle {cycle}")


class _Reader:
    def __init__(
        self,
        state: State,
        cycles: RecordStream[CycleRecord],
        operations: RecordStream[OperationRecord],
        resources: RecordStream[ResourceRecord],
    ) -> None:
        self._cycles, self._operations, self._resources = cycles, operations, resources
        self._history = History(state, new_planner(state))

    def read(self, checkpoint: Checkpoint) -> History:
        history, state = self._history, self._history.state
        last, in_flight = state.last_completed_cycle, checkpoint.status == "in-flight"
        totals = Totals.zero()
        for cycle in range(1, last + 1):
            record = _of_cycle(self._cycles, cycle)
            if record is None:
                raise _gap(self._cycles, cycle)
            self._accept(record)
            totals = totals.after(record)
            if sample := _of_cycle(self._resources, cycle):
                require_intact(sample, RESOURCES)
            elif in_flight and cycle == checkpoint.cycle:
                history.lacks_sample = True
            else:
                raise _gap(self._resources, cycle)
        self._check_state(totals)
        may_be_torn = [RESOURCES] if history.lacks_sample else []
        record = None
        if checkpoint.cycle > last and (record := _of_cycle(self._cycles, checkpoint.cycle)):
            if record.abort:
                raise Unprovable("abort-unprovable", f"cycle {record.cycle} was aborted")
            self._accept(record)
            history.boundary, history.lacks_sample = "completed-cycle-checkpoint", True
        elif in_flight:
            history.boundary = "stale-in-flight-marker"
        history.rows = {name: dict(rows) for name, rows in history.planner.rows.items()}
        for edit in history.edits:
            edit.apply(history.rows[edit.table.name])
        streams = (self._cycles, self._operations, self._resources)
        history.whole_bytes = {stream.name: stream.whole_bytes for stream in streams}
        if checkpoint.cycle > last and record is None:
            self._read_unrecorded(checkpoint)
            may_be_torn = [CYCLES, OPERATIONS]
        for stream in streams:
            if stream.take():
                message = f"{stream.name} goes on past the checkpoint"
                raise Unprovable("history-out-of-window", message)
            if stream.is_torn and stream.name not in may_be_torn:
                raise Unprovable("history-invalid", f"the last line of {stream.name} is cut short")
        return history

    def _accept(self, record: CycleRecord) -> None:
        history = self._history
        plan = history.planner.next_cycle(with_queries=False)
        if record.abort and record.abort not in PROVABLE_ABORTS:
            raise Unprovable("abort-unprovable", f"cycle {record.cycle} ended with {record.abort}")
        turns = self._turns(plan)
        if len(turns) < len(plan.turns):
            raise _gap(self._operations, record.cycle)
        check_cycle(record, plan, turns, history.state)
        require_intact(record, CYCLES)
        if plan.edit and record.probe and record.probe.status == "ok":
            history.edits.append(plan.edit)
        history.last_record = record

    def _turns(self, plan: CyclePlan) -> list[OperationRecord]:
        """As many of the cycle's turns as the file has."""
        turns: list[OperationRecord] = []
        for operation in plan.turns:
            turn = _of_cycle(self._operations, plan.number)
            if turn is None:
                break
            check_turn(turn, operation, turns, self._history.state)
            require_intact(turn, OPERATIONS)
            turns.append(turn)
        return turns

    def _read_unrecorded(self, checkpoint: Checkpoint) -> None:
        history = self._history
        plan = history.planner.next_cycle()
        turns = self._turns(plan)
        failures = [*checkpoint.failures, *(t.failure() for t in turns if t.status == "failed")]
        history.unrecorded = Unrecorded(plan, len(turns), failures, checkpoint.probing)
        history.boundary = "interrupted-cycle-reconciled"
        if checkpoint.probing:
            is_due = plan.edit and history.state.mode != "local"
            if not is_due or checkpoint.probing.cycle != plan.number:
                raise Unprovable("checkpoint-invalid", f"cycle {plan.number} has no probe")
            if len(turns) < len(plan.turns):
                raise _gap(self._operations, plan.number)
            history.boundary = "interrupted-probe-finished"
            history.whole_bytes[OPERATIONS] = self._operations.whole_bytes

    def _check_state(self, totals: Totals) -> None:
        state = self._history.state
        names = [name for name in Totals.__struct_fields__ if name != "crc"]
        if any(getattr(state, name) != getattr(totals, name) for name in names):
            raise Unprovable("counter-mismatch", f"the counters in {STATE} are not the history's")
        counts = self._history.planner.row_counts() if state.last_completed_cycle else {}
        if state.table_rows != counts:
            raise Unprovable("row-count-mismatch", f"tableRows in {STATE} is not the seed's")
