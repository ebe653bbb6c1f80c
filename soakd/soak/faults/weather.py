"""All the faults of one run: when they strike, and when they stop so that it can be judged."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import anyio.abc

from soakd.core.clock import Deadline
from soakd.core.streams import Stream
from soakd.emulator import Emulator
from soakd.soak.artifacts import RunDirectory
from soakd.soak.faults.crashes import Crashes
from soakd.soak.faults.hands import ApiHands, EmulatorHands, Hands
from soakd.soak.faults.names import CRASH
from soakd.soak.faults.notes import NOTES
from soakd.soak.faults.people import People
from soakd.soak.faults.scene import Scene
from soakd.soak.faults.situations import SITUATIONS
from soakd.soak.live.troubles import Troubles
from soakd.soak.records import Failure, State
from soakd.soak.targets.protocol import Factory
lazy from soakd.soak.live.checks import LiveChecks

# For this long a check waits with the faults still on.
GRACE_SECONDS = 45.0


class Weather(Troubles):
    """Without an emulator, only people can be had."""

    def __init__(
        self, names: list[str], state: State, directory: RunDirectory, emulator: Emulator | None
    ) -> None:
        self._state, self._directory, self._emulator = state, directory, emulator
        self._earlier = dict(state.faults)
        self._situations = {n: self._earlier.get(n, 0) for n in names if n in SITUATIONS}
        self.tables = (NOTES,) if self._situations else ()
        self._people: People | None = None
        self._crashes = None
        self._is_calm = False
        if emulator:
            fired = emulator.faults.fired
            fired.update({name: self._earlier.get(name, 0) for name in fired})
        if emulator and CRASH in names:
            params = state.params
            operations = params.actors * (params.operations_per_actor + 2) + 7 * len(params.tables)
            self._crashes = Crashes(state.seed, operations, lambda: not self._is_calm)
            emulator.after.append(self._crashes.note_request)

    def wrap(self, factory: Factory) -> Factory:
        return self._crashes.wrap(factory) if self._crashes else factory

    def cycle_starts(self, cycle: int, tasks: anyio.abc.TaskGroup) -> None:
        if self._crashes:
            tasks.start_soon(self._crashes.perhaps_strike, cycle)

    @contextmanager
    def checking(self, *, grace: bool = True) -> Iterator[float]:
        if self._emulator is None:
            yield 0.0
            return
        faults, loop = self._emulator.faults, asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def calm_down() -> None:
            nonlocal timer
            # An outage lasts its ten minutes, and the check that meets it is `unavailable`.
            if grace and faults.in_outage:
                timer = loop.call_later(1, calm_down)
            else:
                self._is_calm = True
                faults.stop()

        grace_seconds = GRACE_SECONDS if grace and (faults.fired or self._crashes) else 0.0
        timer = loop.call_later(grace_seconds, calm_down)
        try:
            yield grace_seconds
        finally:
            timer.cancel()
            self._is_calm = False
            faults.start()

    async def audit(self, live: LiveChecks, cycle: int | None, close: Deadline) -> list[Failure]:
        if not self._situations:
            return []
        if self._people is None:
            hands: Hands = ApiHands(live.client, Stream(self._state.seed, "hands"))
            hands = EmulatorHands(self._emulator) if self._emulator else hands
            scene = Scene(self._directory, live.runtime, live.client, hands, live.patiently)
            self._people = People(scene, self._state.seed, self._situations)
        if cycle is None:
            return await self._people.finish()
        return await self._people.play(cycle, may_start=lambda: live.is_within_budget(close))

    def fired(self) -> dict[str, int]:
        counts = (self._emulator.faults.fired if self._emulator else {}) | self._situations
        now = {name: count - self._earlier.get(name, 0) for name, count in counts.items()}
        return now | ({CRASH: self._crashes.count} if self._crashes else {})

    def requests_digest(self) -> str | None:
        return self._emulator.digest if self._emulator else None
