"""What a live run checks in the spreadsheet, and how long each check may take."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from soakd.core.clock import Deadline
from soakd.core.errors import Refusal
from soakd.sheets import SheetsClient, a1
from soakd.soak.live.claim import FIELDS, Claim, Contents
from soakd.soak.live.cleanup import CLEANUP_HINT, tab_titles
from soakd.soak.live.meter import Meter
from soakd.soak.live.observer import OVERTIME_SECONDS_MAX, Observer, Phase
from soakd.soak.live.probe import type_edit, wait_until_accepted
from soakd.soak.live.projection import Projection
from soakd.soak.live.troubles import Troubles
from soakd.soak.plan import PROBE_EVERY_CYCLES, Edit
from soakd.soak.records import (
    ConvergenceRecord,
    Differences,
    Failure,
    ProbeRecord,
    RequestCounts,
    State,
)
from soakd.soak.runtime import Runtime
from soakd.soak.tables import TABLES
from soakd.soak.targets.protocol import SheetLayout
lazy from soakd.sheets.doctor import examine, require_healthy

CONVERGENCE_SECONDS = 180.0
PROBE_SECONDS = 120.0
PREFLIGHT_SECONDS = 180.0
# No sync delivers sooner, so an earlier round would only spend quota.
FIRST_ROUND_SECONDS = 2.5
DAY_SECONDS = 86_400


@dataclass
class Activity:
    sheets: RequestCounts
    faults: dict[str, int]
    unavailable_seconds: float


class LiveChecks:
    def __init__(
        self, client: SheetsClient, meter: Meter, troubles: Troubles, runtime: Runtime
    ) -> None:
        self.troubles = troubles
        self.client, self.runtime = client, runtime
        self._meter = meter
        self._observer = Observer()
        self._projections: dict[str, Projection] = {}
        self._titles_before: frozenset[str] = frozenset()
        self._outage_allowance_seconds = 0.0
        self._taken = Activity(RequestCounts.zero(), {}, 0.0)

    def start_logging(self) -> None:
        """Not before the run has begun: until then the log may be an earlier run's."""
        self._observer.log = self.runtime.setup.log

    def allow_for(self, state: State) -> None:
        """Sets how much more outage the run can bear."""
        days = max(1, math.ceil(state.elapsed_seconds / DAY_SECONDS))
        left = state.params.outage_minutes * 60 * days - state.unavailable_seconds
        self._outage_allowance_seconds = self._taken.unavailable_seconds + left

    def with_overtime(self, close: Deadline) -> Deadline:
        """The close deadline, put off by the outage that this cycle has waited through."""
        waited_seconds = self._observer.outage_seconds - self._taken.unavailable_seconds
        return Deadline(close.at_seconds + min(waited_seconds, OVERTIME_SECONDS_MAX))

    def for_reopen(self, close: Deadline) -> Deadline:
        """The last cycle's grace is for its checks: a reopen must end within the budget itself."""
        return Deadline(self.with_overtime(close).at_seconds - CONVERGENCE_SECONDS)

    def has_time_to_spare(self, close: Deadline) -> bool:
        """Whether faults may delay a check and still leave the rest of the cycle its budgets."""
        return close.remaining_seconds() > 2 * (PROBE_SECONDS + CONVERGENCE_SECONDS)

    def is_within_budget(self, close: Deadline) -> bool:
        return close.remaining_seconds() > CONVERGENCE_SECONDS

    @contextmanager
    def patiently(self) -> Iterator[Phase]:
        """One convergence budget, counted from when faults stop and without outages."""
        with self.troubles.checking() as grace_seconds:
            seconds = grace_seconds + CONVERGENCE_SECONDS
            yield self._patient_phase(seconds, Deadline.after(seconds))

    def outage_is_too_long(self) -> bool:
        return self._observer.outage_seconds > self._outage_allowance_seconds

    async def preflight(self, state: State, close: Deadline) -> bool:
        """Refuses a set-up that cannot work. False if Google stayed out of reach."""
        with self.troubles.checking(grace=False):
            phase = self._patient_phase(PREFLIGHT_SECONDS, close)
            while phase.is_open():
                if checks := await phase.attempt(partial(examine, self.client)):
                    require_healthy(checks)
                    if contents := await self._contents(phase):
                        _refuse_foreign_tabs(contents, state)
                        self._titles_before = contents.folded_titles
                        return True
                if refusal := self._observer.refusal:
                    raise Refusal(refusal.code, refusal.message)
        return False

    async def claim(self, state: State, close: Deadline) -> str | None:
        """Notes an outside target's tabs in the spreadsheet, or gives the reason why it cannot."""
        tables = [TABLES[name] for name in state.params.tables]
        claim = Claim.of(state.run_id, self._layout(), tables, self._titles_before)
        write = partial(self.client.batch_update, {"requests": [claim.request()]})
        phase = self._patient_phase(PREFLIGHT_SECONDS, close)
        while phase.is_open():
            if await phase.attempt(write) is not None:
                return None
            # The write may have landed without its reply, or another run's before it.
            if (contents := await self._contents(phase)) and contents.claim:
                return None if contents.claim == claim else "spreadsheet-in-use"
        return "sheets-unavailable"

    async def probe(self, edit: Edit, close: Deadline) -> ProbeRecord:
        """Waits an outage out: until it ends, nobody knows whether the edit was made."""
        runtime, reason = self.runtime, None
        with self.troubles.checking(grace=self.has_time_to_spare(close)) as grace_seconds:
            phase = self._patient_phase(grace_seconds + PROBE_SECONDS, close)
            if not await type_edit(self.client, runtime, self._layout(), edit, phase):
                reason = "edit-not-typed"
            elif not await wait_until_accepted(self.client, runtime, edit, phase):
                reason = "edit-not-accepted"
        if reason is None:
            edit.apply(runtime.model[edit.table.name].rows)
        elif self.outage_is_too_long():
            reason = "sheets-unavailable"
        where = (edit.table.name, edit.table.probe_field)
        return ProbeRecord("failed" if reason else "ok", reason, *where, phase.seconds)

    async def converge(
        self, cycle: int, close: Deadline, *, patient: bool = False
    ) -> ConvergenceRecord:
        with self.troubles.checking(grace=self.has_time_to_spare(close)) as grace_seconds:
            seconds = grace_seconds + CONVERGENCE_SECONDS
            phase = Phase(self._observer, seconds, close, self._patience() if patient else 0)
            await phase.deadline.sleep(FIRST_ROUND_SECONDS)
            differences = None
            while phase.is_open():
                differences = await self._round(phase, cycle) or differences
                if differences == Differences.zero():
                    return ConvergenceRecord(cycle, "ok", seconds=phase.seconds)
        if phase.outage_seconds:
            return ConvergenceRecord(cycle, "unavailable", "sheets-unavailable", phase.seconds)
        refusal = self._observer.refusal
        reason = "projection-differs" if differences and not refusal else "projection-unreadable"
        return ConvergenceRecord(cycle, "failed", reason, phase.seconds, differences)

    async def other_failures(self, cycle: int | None, close: Deadline) -> list[Failure]:
        """Without a cycle, the run is ending."""
        failures = await self.troubles.audit(self, cycle, close)
        if self._meter.saw_burst:
            self._meter.saw_burst = False
            failures.append(Failure("pacing", "unpaced-requests"))
        return failures

    def take_activity(self) -> Activity:
        """What has happened since the last call."""
        own = self.client.counts
        sheets = self._meter.counts + RequestCounts(own.reads, own.writes, own.throttled)
        before = self._taken
        now = self._taken = Activity(sheets, self.troubles.fired(), self._observer.outage_seconds)
        return Activity(
            now.sheets - before.sheets,
            {name: count - before.faults.get(name, 0) for name, count in now.faults.items()},
            round(now.unavailable_seconds - before.unavailable_seconds, 3),
        )

    async def _contents(self, phase: Phase) -> Contents | None:
        reply = await phase.attempt(partial(self.client.get, fields=FIELDS))
        return Contents.from_reply(reply) if reply else None

    def _layout(self) -> SheetLayout:
        layout: SheetLayout = self.runtime.declared("sheets")
        return layout

    def _patience(self) -> float:
        return max(0.0, self._outage_allowance_seconds - self._observer.outage_seconds)

    def _patient_phase(self, seconds: float, close: Deadline) -> Phase:
        return Phase(self._observer, seconds, close, self._patience())

    async def _round(self, phase: Phase, cycle: int) -> Differences | None:
        """Every System tab, in one request. After a probe, the Input tabs too."""
        model = self.runtime.model
        if not self._projections:
            self._projections = {name: Projection(TABLES[name], self._layout()) for name in model}
        projections, layout = list(self._projections.values()), self._layout()
        if layout.status_column and cycle % PROBE_EVERY_CYCLES == 0:
            # A System tab heals at each poll, so only these keep the marks of a stray write.
            projections += [Projection(TABLES[name], layout, is_input=True) for name in model]
        ranges = [a1(projection.title) for projection in projections]
        grids = await phase.attempt(partial(self.client.batch_get_rows, ranges, retry=False))
        if grids is None:
            return None
        total = Differences.zero()
        for projection, grid in zip(projections, grids, strict=True):
            total += projection.compare(grid, model[projection.table_name].rows)
        return total


def _refuse_foreign_tabs(contents: Contents, state: State) -> None:
    if contents.claim:
        message = f"the spreadsheet belongs to another run; {CLEANUP_HINT}"
        raise Refusal("spreadsheet-in-use", message)
    for title in tab_titles(TABLES[name] for name in state.params.tables):
        if title.casefold() in contents.folded_titles:
            message = f"the spreadsheet has the tab {title}, from another run; {CLEANUP_HINT}"
            raise Refusal("spreadsheet-in-use", message)
