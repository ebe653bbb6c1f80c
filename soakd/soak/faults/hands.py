"""How a simulated person reaches the spreadsheet: inside the emulator, or through the API."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import anyio

from soakd.core.clock import Deadline
from soakd.core.streams import Stream
from soakd.emulator import Emulator, Person
from soakd.emulator.calls import Call
from soakd.sheets import SheetsClient, SheetsError, a1
from soakd.soak.faults.sheet_view import Request, TabView

# Looks at a tab and decides what to do there.
Move = Callable[[TabView], list[Request]]
Trigger = Callable[[], Awaitable[None]]

GAP_WAIT_SECONDS = 120
API_SECONDS = 120
# The sync reads soon after a flush and writes as soon as it has the answer.
API_GAP_SECONDS_MAX = 2.5


class CannotAct(Exception):
    """The sheet could not be reached, or what the person wanted is not in it."""


class Hands(Protocol):
    async def act(
        self, title: str, move: Move, done: Callable[[], None], trigger: Trigger | None = None
    ) -> None:
        """Calls `done` once the move is made. With a trigger, which makes the sync write, the
        move is aimed between the sync's read and that write.
        """


class EmulatorHands:
    def __init__(self, emulator: Emulator) -> None:
        self.person = Person(emulator)
        switches = emulator.book.switches
        self.restore_spares_the_fence = (
            switches.restore_keeps_markers or switches.restore_keeps_hidden_tabs
        )
        self._emulator = emulator

    async def act(
        self, title: str, move: Move, done: Callable[[], None], trigger: Trigger | None = None
    ) -> None:
        made: list[bool] = []
        in_gap = anyio.Event()

        def before(call: Call) -> None:
            if call.name == "batchUpdate" and not call.is_late and not in_gap.is_set():
                in_gap.set()
                made.append(self._make(title, move, done))

        if trigger:
            await trigger()
            self._emulator.before.append(before)
            try:
                with anyio.move_on_after(GAP_WAIT_SECONDS):
                    await in_gap.wait()
            finally:
                self._emulator.before.remove(before)
        else:
            made.append(self._make(title, move, done))
        if made != [True]:
            raise CannotAct

    def _make(self, title: str, move: Move, done: Callable[[], None]) -> bool:
        person = self.person
        if title not in person.tabs():
            return False
        try:
            requests = move(
                TabView(person.read(title), person.id_of(title), person.has_filter(title))
            )
        except LookupError:
            return False
        if requests:
            person.send(requests)
        done()
        return True


class ApiHands:
    """Cannot see the sync's requests, so it aims at the gap by the clock."""

    def __init__(self, client: SheetsClient, stream: Stream) -> None:
        self._client, self._stream = client, stream

    async def act(
        self, title: str, move: Move, done: Callable[[], None], trigger: Trigger | None = None
    ) -> None:
        client, deadline = self._client, Deadline.after(API_SECONDS)
        try:
            fields = "sheets(properties(sheetId),basicFilter)"
            found = await client.get(ranges=[a1(title)], fields=fields, deadline=deadline)
            (sheet,) = found["sheets"]
            (grid,) = await client.batch_get([a1(title)], deadline=deadline)
            sheet_id = sheet["properties"].get("sheetId", 0)
            requests = move(TabView(grid, sheet_id, "basicFilter" in sheet))
            if trigger:
                await client.wait_for_slot("write")
                await trigger()
                await anyio.sleep(self._stream.uniform(0, API_GAP_SECONDS_MAX))
            if requests:
                await client.batch_update({"requests": requests}, deadline=deadline)
        except SheetsError, LookupError:
            raise CannotAct from None
        done()
