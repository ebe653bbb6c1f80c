"""What a run is connected to in each mode: the target, the spreadsheet and the faults."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

lazy import httpx

from soakd.core.eventlog import EventLog
from soakd.core.files import Disk, UnsyncedDisk
from soakd.core.progress import Progress
from soakd.core.streams import Stream
from soakd.sheets import Pacer, SheetsSettings
from soakd.soak.artifacts import DATABASE, SIMULATED_SHEET, RunDirectory
from soakd.soak.cycle import Surroundings
from soakd.soak.live.troubles import Troubles
from soakd.soak.records import State
from soakd.soak.runtime import Runtime
from soakd.soak.tables import TABLES
from soakd.soak.targets.builtin import builtin_factory
from soakd.soak.targets.protocol import Factory, Setup
lazy from soakd.emulator import Emulator, Faults, Switches
lazy from soakd.emulator.faults import NAMES
lazy from soakd.sheets import SheetsClient
lazy from soakd.sheets.wire import network_transport
lazy from soakd.soak.faults.names import expand
lazy from soakd.soak.faults.weather import Weather
lazy from soakd.soak.live.checks import LiveChecks
lazy from soakd.soak.live.meter import Meter

# A live cycle waits at least this long for its convergence.
SHORTEST_CYCLE_SECONDS = 5

# A dataclass reads its hints at once, which would load httpx for a local run. An alias waits.
type _Transport = httpx.AsyncBaseTransport


@dataclass(frozen=True)
class Hooks:
    """Ways in for a caller that wants to watch a run, or to break it on purpose."""

    disk: Disk | None = None
    # Virtual time outside a simulation, for a target and a transport that can bear it.
    virtual: bool = False
    # Stands in for the network in live mode.
    transport: _Transport | None = None
    # Stands in for `builtin_factory`, and is given the same arguments.
    builtin: Callable[..., Factory] = builtin_factory
    # Is shown a simulation's emulator before the run starts.
    on_emulator: Callable[[Any], object] | None = None


@dataclass(frozen=True)
class Link:
    """A spreadsheet, and the way to it."""

    settings: SheetsSettings
    transport: _Transport
    troubles: Troubles


@dataclass(frozen=True)
class Wiring:
    directory: RunDirectory
    log: EventLog
    progress: Progress
    hooks: Hooks
    # None for soakd's own store.
    outside: Factory | None
    sheets: SheetsSettings | None

    @asynccontextmanager
    async def connect(self, state: State) -> AsyncIterator[Surroundings]:
        tables = [TABLES[name] for name in state.params.tables]
        database_path = self.directory.path.absolute() / DATABASE
        if state.mode == "local":
            factory = self.outside or self.hooks.builtin()
            runtime = Runtime(factory, Setup(tables, database_path, self.log))
            yield Surroundings(self.directory, runtime, None, self.progress)
            return

        async with AsyncExitStack() as stack:
            link = await self._link(state, stack)
            meter = Meter(link.transport)
            durability = {"synchronous": "off"} if state.mode == "simulated" else {}
            inner = self.outside or self.hooks.builtin(
                sheets=link.settings, transport=meter, **durability
            )

            def metered(setup: Setup) -> Any:
                meter.restart()
                return inner(setup)

            setup = Setup([*tables, *link.troubles.tables], database_path, self.log, live=True)
            runtime = Runtime(link.troubles.wrap(metered), setup)
            observer = SheetsClient(
                link.settings, transport=link.transport, pacer=Pacer.single_gate()
            )
            live = LiveChecks(observer, meter, link.troubles, runtime)
            yield Surroundings(self.directory, runtime, live, self.progress)

    async def _link(self, state: State, stack: AsyncExitStack) -> Link:
        if self.sheets is None:
            return self._simulated_link(state)
        transport = self.hooks.transport or network_transport(self.sheets.endpoint)
        await stack.enter_async_context(transport)
        if not state.params.faults:
            return Link(self.sheets, transport, Troubles())

        names = expand(state.params.faults, simulated=False)
        return Link(self.sheets, transport, Weather(names, state, self.directory, None))

    def _simulated_link(self, state: State) -> Link:
        params, seed = state.params, state.seed
        names = expand(params.faults, simulated=True)
        cycle_seconds = params.interval_seconds + SHORTEST_CYCLE_SECONDS
        run_seconds = min(state.budget_seconds, (state.cycles_max or math.inf) * cycle_seconds)
        emulator = Emulator(
            directory=self.directory.path / SIMULATED_SHEET,
            disk=UnsyncedDisk(),
            switches=Switches.parse(",".join(params.switches), seed),
            faults=Faults(
                [name for name in names if name in NAMES],
                seed=seed,
                outage_at_seconds=Stream(seed, "outage").uniform(0.1, 0.5) * run_seconds,
            ),
            seed=seed,
        )
        if self.hooks.on_emulator:
            self.hooks.on_emulator(emulator)
        url, key = emulator.spreadsheet_url, emulator.key_info
        settings = SheetsSettings.from_url(url, key, emulator.endpoint)
        return Link(settings, emulator.transport(), Weather(names, state, self.directory, emulator))
