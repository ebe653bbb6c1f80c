"""Small leaks: the same work, over and over, on rows that do not change.

During the cycles, new rows and new queries excuse a good deal of growth. Here there are neither,
so every cache soon has all that it will ever hold, and what still grows is a leak.
"""

import gc
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial

import anyio

from soakd.core.clock import Deadline
from soakd.soak.drift.trends import JUDGED_CYCLES_MIN, TREND_POINTS, climbs
from soakd.soak.judge import OPERATION_TIMEOUT_SECONDS, RETRIES_MAX, ask
from soakd.soak.operations import SCAN
from soakd.soak.options import DEFAULTS
from soakd.soak.plan import Planner
from soakd.soak.records import Repetition, State
from soakd.soak.resources import own_usage
from soakd.soak.runtime import Runtime
from soakd.soak.targets.protocol import Fork, Rejected, Row, TargetLost

# The least growth in a round that counts. A round has about a hundred operations.
GROWTH_MIN = {"heap_blocks": 5, "heap_bytes": 2048, "open_files": 0.5, "tasks": 0.5, "threads": 0.5}
WARM_UP_ROUNDS = 4
# Rounds between the readings of each stage. Only what still grows gets the next, and only the
# last can accuse, by when a buffer of 50,000 operations' worth is full. The first must outweigh
# the few hundred objects that libraries such as sqlite3 drop only now and then.
STRIDES = (8, 32, 128)
SECONDS_MAX = 600
PASSING_ROW_ID = "passing"

Work = Callable[[Fork], Awaitable[object]]


class _RollBack(Exception):
    pass


async def _rewrite(table: str, row: Row, fork: Fork) -> None:
    await fork.update(table, row["id"], {name: row[name] for name in row if name != "id"})
    await fork.flush()


async def _pass_through(table: str, row: Row, changes: Row, fork: Fork) -> None:
    async with fork.transaction():
        await fork.insert(table, row | {"id": PASSING_ROW_ID})
        await fork.flush()
        await fork.update(table, PASSING_ROW_ID, dict(changes))
        await fork.flush()
        await fork.delete(table, PASSING_ROW_ID)


async def _roll_back(table: str, row: Row, fork: Fork) -> None:
    with suppress(_RollBack):
        async with fork.transaction():
            await fork.insert(table, row | {"id": PASSING_ROW_ID})
            await fork.flush()
            raise _RollBack


def is_repetition_due(state: State) -> bool:
    """A sync keeps each write, and of a target in another process no objects can be counted."""
    cycles = state.last_completed_cycle
    is_done = state.repetition and state.repetition.cycle == cycles
    can_count = state.mode == "local" and state.params.target != "exec"
    return can_count and cycles >= JUDGED_CYCLES_MIN and not (is_done or state.operations.failures)


def _round(state: State, runtime: Runtime) -> list[Work]:
    """No commit changes a row, so a kill at any moment leaves what a resume expects."""
    lacks, tables = state.params.lacks, runtime.setup.tables
    width = (DEFAULTS["actors"], DEFAULTS["operations_per_actor"])
    plan = Planner(state.seed, tables, *width, lacks).next_cycle()
    reads = (each for each in plan.operations() if each.query and each.kind != SCAN)
    work: list[Work] = [partial(ask, operation=operation) for operation in reads]
    for operation in plan.prologue:
        if operation.kind == "update":
            table, write = operation.table, operation.writes[0]
            row = runtime.model[table].rows[write.row_id]
            work.append(partial(_rewrite, table, row))
            if "transactions" not in lacks:
                # The row already has the update's values, so these are another row's.
                other = next(each for each in runtime.model[table].rows.values() if each is not row)
                work.append(partial(_pass_through, table, other, write.values))
                work.append(partial(_roll_back, table, row))
    return work


class _Repeater:
    def __init__(self, state: State, runtime: Runtime) -> None:
        self.rounds = 0
        self._work, self._target = _round(state, runtime), runtime.target
        self._table = state.params.tables[0]
        self._fork = self._target.fork()
        self._errors_in_a_row = 0

    async def repeat(self) -> None:
        self.rounds += 1
        try:
            with anyio.fail_after(OPERATION_TIMEOUT_SECONDS):
                await self._once()
            self._errors_in_a_row = 0
        except Exception as error:
            self._errors_in_a_row += 1
            if self._errors_in_a_row > RETRIES_MAX or isinstance(error, TargetLost | TimeoutError):
                raise
            await self.close()
            self._fork = self._target.fork()

    async def close(self) -> None:
        with suppress(Exception), anyio.move_on_after(OPERATION_TIMEOUT_SECONDS):
            await self._fork.close()

    async def _once(self) -> None:
        for work in self._work:
            with suppress(Rejected):
                await work(self._fork)
        fork = self._target.fork()
        try:
            await fork.count(self._table, {})
        finally:
            await fork.close()


def _reading() -> dict[str, int]:
    gc.collect()
    return own_usage()


def _growing(
    readings: list[dict[str, int]], fields: Collection[str], stride: int
) -> dict[str, float]:
    """Each field's growth in a round. Before the last stage, noise must not hide a leak."""
    rounds, found = stride * (len(readings) - 1), {}
    for field in fields:
        levels = [reading[field] for reading in readings]
        rise, rise_min = levels[-1] - levels[0], GROWTH_MIN[field] * rounds
        if climbs(levels, rise_min) if stride == STRIDES[-1] else rise >= rise_min:
            found[field] = round(rise / rounds, 2)
    return found


async def repeat_work(
    state: State, runtime: Runtime, on_suspicion: Callable[[], None]
) -> Repetition | None:
    """None if the target is too slow for a verdict. An error that keeps coming is raised."""
    repeater, deadline = _Repeater(state, runtime), Deadline.after(SECONDS_MAX)
    growth: dict[str, float] = dict(GROWTH_MIN)
    try:
        for _ in range(WARM_UP_ROUNDS):
            await repeater.repeat()
        for stride in STRIDES:
            if stride == STRIDES[-1]:
                on_suspicion()
            readings = [_reading()]
            for _ in range(TREND_POINTS - 1):
                for _ in range(stride):
                    if deadline.expired():
                        return None
                    await repeater.repeat()
                readings.append(_reading())
            if not (growth := _growing(readings, growth, stride)):
                break
    finally:
        await repeater.close()
    return Repetition(state.last_completed_cycle, repeater.rounds, growth)
