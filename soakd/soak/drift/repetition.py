"""Small leaks: the same work, over and over, on rows that do not change.

During the cycles, new rows and new queries excuse a good deal of growth. Here there are neither,
so every cache soon has all that it will ever hold, and what still grows is a leak.
"""

import gc
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial

import anyio
import anyio.lowlevel

from soakd.core.clock import Deadline
from soakd.soak.drift.trends import JUDGED_CYCLES_MIN, TREND_POINTS, climbs
from soakd.soak.judge import OPERATION_TIMEOUT_SECONDS, RETRIES_MAX, RETRY_PAUSE_SECONDS, ask
from soakd.soak.operations import SCAN
from soakd.soak.options import DEFAULTS
from soakd.soak.plan import Planner
from soakd.soak.records import Repetition, State
from soakd.soak.resources import database_bytes, own_usage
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
# The rounds take seconds, in which nothing expires that a store keeps for a few minutes.
REST_SECONDS = 300
# Audit rows or a log make the database grow, and a page cache grows with it.
HEAP_PER_STORED_BYTE = 2
PASSING_ROW_ID = "passing"

Work = Callable[[Fork], Awaitable[object]]
Reading = dict[str, int]


class _RollBack(Exception):
    pass


class _OutOfTime(Exception):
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
        self.rounds = self.errors = 0
        self._deadline = Deadline.after(SECONDS_MAX)
        self._work = [*_round(state, runtime), self._use_another_fork]
        self._target, self._database_path = runtime.target, runtime.setup.database_path
        self._table = state.params.tables[0]
        self._fork = self._target.fork()
        self._errors_in_a_row = 0

    async def reading_after(self, rounds: int) -> Reading:
        for _ in range(rounds):
            await self._repeat()
        gc.collect()
        return own_usage() | {"db_bytes": database_bytes(self._database_path)}

    async def rest(self) -> None:
        await anyio.sleep(REST_SECONDS)
        self._deadline = Deadline(self._deadline.at_seconds + REST_SECONDS)

    async def close(self) -> None:
        with suppress(Exception), anyio.move_on_after(OPERATION_TIMEOUT_SECONDS):
            await self._fork.close()

    async def _repeat(self) -> None:
        self.rounds += 1
        try:
            await self._once()
            self._errors_in_a_row = 0
        except TargetLost, TimeoutError, _OutOfTime:
            raise
        except Exception:
            self.errors += 1
            self._errors_in_a_row += 1
            if self._errors_in_a_row > RETRIES_MAX:
                raise
            await self.close()
            await anyio.sleep(RETRY_PAUSE_SECONDS * self._errors_in_a_row)
            self._fork = self._target.fork()

    async def _once(self) -> None:
        for work in self._work:
            if self._deadline.expired():
                raise _OutOfTime
            with suppress(Rejected), anyio.fail_after(OPERATION_TIMEOUT_SECONDS):
                await work(self._fork)
            # A target that never waits would keep out signals, and its own background tasks.
            await anyio.lowlevel.checkpoint()

    async def _use_another_fork(self, _: Fork) -> None:
        fork = self._target.fork()
        try:
            await fork.count(self._table, {})
        finally:
            await fork.close()


def _growing(readings: list[Reading], fields: Collection[str], stride: int) -> dict[str, float]:
    """Each field's growth in a round. Before the last stage, noise must not hide a leak."""
    rounds, found = stride * (len(readings) - 1), {}
    stored_bytes = max(0, readings[-1]["db_bytes"] - readings[0]["db_bytes"])
    for field in fields:
        levels = [reading[field] for reading in readings]
        rise, rise_min = levels[-1] - levels[0], GROWTH_MIN[field] * rounds
        cached_bytes = HEAP_PER_STORED_BYTE * stored_bytes if field == "heap_bytes" else 0
        if climbs(levels, rise_min + cached_bytes) if stride == STRIDES[-1] else rise >= rise_min:
            found[field] = round(rise / rounds, 2)
    return found


async def _leaks(repeater: _Repeater, on_suspicion: Callable[[], None]) -> dict[str, float]:
    growth: dict[str, float] = dict(GROWTH_MIN)
    first = await repeater.reading_after(WARM_UP_ROUNDS)
    readings = [first]
    for stride in STRIDES:
        if stride == STRIDES[-1]:
            on_suspicion()
        readings = readings[-1:]
        readings += [await repeater.reading_after(stride) for _ in range(TREND_POINTS - 1)]
        if not (growth := _growing(readings, growth, stride)):
            return {}
    await repeater.rest()
    # Some stores drop what has expired only when they are next used.
    rested, rounds = await repeater.reading_after(1), STRIDES[-1] * (TREND_POINTS - 1)
    return {
        field: amount
        for field, amount in growth.items()
        if rested[field] - first[field] >= GROWTH_MIN[field] * rounds
    }


async def repeat_work(
    state: State, runtime: Runtime, on_suspicion: Callable[[], None]
) -> Repetition | None:
    """None if the target is too slow for a verdict. An error that keeps coming is raised."""
    repeater = _Repeater(state, runtime)
    try:
        growth = await _leaks(repeater, on_suspicion)
    except _OutOfTime:
        return None
    finally:
        await repeater.close()
    return Repetition(state.last_completed_cycle, repeater.rounds, growth, repeater.errors)
