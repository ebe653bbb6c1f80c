"""What a situation can do: write as the application, act as a person, and demand proof."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain

import anyio

from soakd.core.blocking import run_blocking
from soakd.core.streams import Stream
from soakd.sheets import SheetsClient, a1
from soakd.soak.artifacts import LEDGER, RunDirectory
from soakd.soak.faults.evidence import Evidence, ledger_problems, sheet_problems
from soakd.soak.faults.hands import CannotAct, Hands, Move, Trigger
from soakd.soak.faults.ledger import ANY_RECORD, Fate, Form, Typed, cell_key, read_ledger
from soakd.soak.faults.notes import (
    CONFLICTS,
    FIELDS,
    INPUT,
    LASTING_ROWS,
    NOTES,
    ORIGINS,
    SYSTEM,
    note_id,
    row_of,
    serial_of,
    value_of,
)
from soakd.soak.faults.sheet_view import Request, TabView
from soakd.soak.live.observer import Phase
from soakd.soak.runtime import Runtime
from soakd.soak.targets.protocol import Fork, Query
from soakd.store import Store, StoreError

STORE_ATTEMPTS_MAX = 30
STORE_PAUSE_SECONDS = 0.5
SETTLE_SECONDS_MAX = 20


class Disproved(Exception):
    """The sync did not give the outcome that the situation calls for."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Scene:
    def __init__(
        self,
        directory: RunDirectory,
        runtime: Runtime,
        client: SheetsClient,
        hands: Hands,
        checking: Callable[[], AbstractContextManager[Phase]],
    ) -> None:
        self.hands = hands
        self.ledger = read_ledger(directory)
        self.stream = Stream(0)
        self._directory, self._runtime, self._client = directory, runtime, client
        self._checking = checking
        self._last_evidence: Evidence | None = None

    def take_last_evidence(self) -> Evidence | None:
        """The last proof's, if nothing has been done since."""
        evidence, self._last_evidence = self._last_evidence, None
        return evidence

    def rows(self, count: int) -> list[int]:
        return self.stream.sample(LASTING_ROWS, count)

    def new_row(self, origin: int) -> int:
        return self.ledger.next_serial() * ORIGINS + origin

    def entry(
        self, row: int, field: str, fates: tuple[Fate, ...] = ANY_RECORD, form: Form = "valid"
    ) -> Typed:
        return Typed(row, field, self.ledger.next_serial(), form, fates)

    async def save(self) -> None:
        """Comes before each change to the store or the sheet."""
        self._last_evidence = None
        await run_blocking(self._directory.write_document, LEDGER, self.ledger)

    async def pause(self, seconds_max: float) -> None:
        await anyio.sleep(self.stream.uniform(0, seconds_max))

    async def on_store[T](self, work: Callable[[Store], Awaitable[T]]) -> T:
        """Goes on trying across a crash."""
        for _ in range(STORE_ATTEMPTS_MAX):
            try:
                return await work(self._runtime.declared("store"))
            except StoreError:
                await anyio.sleep(STORE_PAUSE_SECONDS)
        raise Disproved("store-unusable")

    async def _on_fork[T](self, work: Callable[[Fork], Awaitable[T]]) -> T:
        return await self.on_store(lambda _: work(self._runtime.target.fork()))

    async def write(self, rows: Iterable[int], fields: Sequence[str] = FIELDS) -> None:
        """The application sets these fields, and creates the rows that are not there."""
        serial = self.ledger.next_serial()
        keys = {row: [cell_key(row, field) for field in fields] for row in rows}
        self.ledger.written += chain(*keys.values())
        await self.save()

        async def work(fork: Fork) -> None:
            for row in keys:
                values = {field: value_of(row, field, serial) for field in FIELDS}
                changes = {field: values[field] for field in fields}
                if not await fork.update(NOTES.name, note_id(row), changes):
                    await fork.insert(NOTES.name, {"id": note_id(row), **values})
            await fork.flush()

        await self._on_fork(work)
        self.ledger.floors |= dict.fromkeys(chain(*keys.values()), serial)

    async def delete(self, row: int) -> None:
        keys = [cell_key(row, field) for field in FIELDS]
        self.ledger.written += keys
        self.ledger.floors = {k: n for k, n in self.ledger.floors.items() if k not in keys}
        await self.save()

        async def work(fork: Fork) -> None:
            await fork.delete(NOTES.name, note_id(row))
            await fork.flush()

        await self._on_fork(work)

    async def act(
        self,
        move: Move,
        typed: Sequence[Typed] = (),
        *,
        title: str = INPUT,
        trigger: Trigger | None = None,
    ) -> None:
        """`typed` is what the move types."""

        def done() -> None:
            if typed:
                self.ledger.unproved += typed
                # With no await between, so that no kill can find the sheet far ahead of the ledger.
                self._directory.write_document(LEDGER, self.ledger)

        await self.save()
        try:
            await self.hands.act(title, move, done, trigger)
        except CannotAct:
            # If only the reply was lost, these may yet replace what the trigger wrote.
            for each in typed:
                if (key := cell_key(each.row, each.field)) in self.ledger.floors:
                    self.ledger.floors[key] = min(self.ledger.floors[key], each.serial)
            raise

    async def type(self, *typed: Typed, trigger: Trigger | None = None) -> None:
        await self.act(partial(typing, typed), typed, trigger=trigger)

    async def prove(self, expect: Callable[[Evidence], Iterable[str]] = sheet_problems) -> Evidence:
        """Waits until the ledger is borne out and `expect` names no problem."""
        problem = "sheet-unreadable"
        with self._checking() as phase:
            while phase.is_open():
                if evidence := await self._gather(phase):
                    problems = chain(ledger_problems(self.ledger, evidence), expect(evidence))
                    if not (problem := next(problems, "")):
                        await self._close_entries(evidence)
                        self._last_evidence = evidence
                        return evidence
        # Told once: the next situation starts from what is there.
        self.ledger.unproved.clear()
        self.ledger.floors.clear()
        raise Disproved(problem)

    async def _gather(self, phase: Phase) -> Evidence | None:
        # This only saves waiting. A held tab or a crash makes it raise, and the evidence decides.
        with anyio.move_on_after(SETTLE_SECONDS_MAX), suppress(StoreError):
            await self._runtime.declared("store").sync.settle()
        ranges = [a1(title) for title in (INPUT, SYSTEM, CONFLICTS)]
        grids = await phase.attempt(partial(self._client.batch_get, ranges, retry=False))
        if grids is None:
            return None
        rows = await self._on_fork(lambda fork: fork.find(NOTES.name, Query()))
        conflicts = await self.on_store(lambda store: store.sync.conflicts())
        is_overwritten = self.ledger.unproved and self.ledger.written
        edits = await self.on_store(lambda store: store.sync.edits()) if is_overwritten else []
        return Evidence({row["id"]: row for row in rows}, conflicts, edits, *map(TabView, grids))

    async def _close_entries(self, evidence: Evidence) -> None:
        ledger = self.ledger
        ledger.in_conflict += filter(evidence.conflict_of, ledger.unproved)
        ledger.unproved, ledger.written = [], []
        ledger.floors = {
            cell_key(row, field): serial_of(row, field, values[field]) or 0
            for row_id, values in evidence.rows.items()
            for field in FIELDS
            if (row := row_of(row_id))
        }
        await self.save()


def typing(typed: Iterable[Typed], tab: TabView) -> list[Request]:
    return [tab.type(tab.position(each.row), each.field, each.value) for each in typed]
