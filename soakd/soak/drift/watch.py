"""Judges resource samples as they come. A run and `soakd verify` feed it the same ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

from soakd.soak.drift.costs import (
    Costs,
    shared_kinds,
    slow_beside_others,
    slow_beyond_data,
    slow_until_reopened,
)
from soakd.soak.drift.gauges import GAUGES, Level, Limits
from soakd.soak.drift.trends import (
    JUDGED_CYCLES_MIN,
    STRETCH_CYCLES,
    STRETCHES_PER_OPENING,
    TREND_POINTS,
    has_levelled_off,
    is_habit,
    spans,
)
from soakd.soak.records import (
    DriftCheck,
    DriftName,
    DriftView,
    Leak,
    Repetition,
    ResourceRecord,
    State,
)

REASONS: dict[DriftName, str] = {
    "memory": "memory-leak",
    "files": "file-leak",
    "tasks": "task-leak",
    "database": "database-growth",
    "cpu": "slowdown",
}
# The stretch that stands for its opening when openings are compared.
COMPARED_STRETCH = 2
_VIEW_TEXTS: dict[DriftView, str] = {
    "runaway": "too fast to wait for a reopen",
    "between-reopens": "between reopens",
    "across-reopens": "across reopens",
    "repeated-work": "when the same work is repeated on the same rows",
}


@dataclass
class _Life:
    """One process's samples. Another process has another heap, so nothing carries over."""

    number: int
    rows_peak: int = 0
    stretch: list[ResourceRecord] = field(default_factory=list)
    # The stretches of the present opening, if this process has seen it from its start.
    levels: list[Level] = field(default_factory=list)
    costs: list[Costs] = field(default_factory=list)
    openings: int = 0
    # At the end of the last stretch, just after a collection of garbage.
    moment: Level | None = None
    # In how many openings each gauge, or kind of operation, has climbed.
    climbed: Counter[str] = field(default_factory=Counter)
    compared_levels: list[Level] = field(default_factory=list)
    compared_costs: list[Costs] = field(default_factory=list)


class DriftWatch:
    def __init__(self, state: State) -> None:
        self._limits = Limits(state.params, syncs=state.mode != "local")
        self._life = _Life(-1)
        self._views: defaultdict[DriftName, set[DriftView]] = defaultdict(set)
        self._leaks: dict[DriftName, Leak] = {}
        if state.repetition:
            self.observe_repetition(state.repetition)

    def observe_repetition(self, repetition: Repetition) -> None:
        for name in ("memory", "files", "tasks"):
            self._views[name].add("repeated-work")
        for gauge in GAUGES:
            if growth := repetition.growth.get(gauge.field):
                self._accuse(gauge.check, gauge.field, "repeated-work", growth, repetition.cycle)

    def observe(self, sample: ResourceRecord) -> None:
        if sample.life != self._life.number:
            self._life = _Life(sample.life)
        life = self._life
        life.rows_peak = max(life.rows_peak, sample.rows + sample.kept_rows, 1)
        life.stretch.append(sample)
        number, place = divmod(sample.cycle, STRETCH_CYCLES)
        if place == STRETCH_CYCLES - 1:
            samples, life.stretch = life.stretch, []
            # There is no cycle 0.
            if len(samples) == STRETCH_CYCLES - (number == 0):
                self._judge_stretch(samples, number % STRETCHES_PER_OPENING)

    def failed(self) -> list[DriftCheck]:
        return [check for check in self.checks() if check.leak] if self._leaks else []

    def checks(self) -> list[DriftCheck]:
        checks = []
        for name in REASONS:
            views = [view for view in get_args(DriftView) if view in self._views[name]]
            leak = self._leaks.get(name)
            checks.append(
                DriftCheck(name, "failed" if leak else "ok" if views else "not run", views, leak)
            )
        return checks

    def _judge_stretch(self, samples: list[ResourceRecord], place: int) -> None:
        life = self._life
        level, costs = Level.of(samples, life.rows_peak), Costs.of(samples, life.rows_peak)
        spaced = samples[:: -STRETCH_CYCLES // TREND_POINTS][::-1]
        moments = [Level.of([each], each.rows + each.kept_rows) for each in spaced]
        self._judge_levels(moments, "runaway", is_warming_up=place == 0)
        before, life.moment = life.moment, moments[-1]
        if place == 0:
            if before and len(life.costs) == STRETCHES_PER_OPENING:
                if life.openings == 1:
                    self._judge_first_opening(before, life.moment)
                self._judge_recovery(life.costs, costs)
            life.levels, life.costs = [], []
        if place != len(life.levels):
            return
        life.levels.append(level)
        life.costs.append(costs)
        if place == COMPARED_STRETCH:
            self._compare_openings(level, costs)
        elif place == STRETCHES_PER_OPENING - 1:
            life.openings += 1
            self._judge_levels(life.levels[1:], "runaway")
            self._judge_levels(life.levels[1:], "between-reopens")

    def _compare_openings(self, level: Level, costs: Costs) -> None:
        life = self._life
        life.compared_levels.append(level)
        life.compared_costs.append(costs)
        for levels in spans(life.compared_levels):
            self._judge_levels(levels, "across-reopens")
        for stretches in spans(life.compared_costs):
            if shared_kinds(stretches):
                self._views["cpu"].add("across-reopens")
            for kind, growth in slow_beyond_data(stretches).items():
                self._note("cpu", kind, "across-reopens", growth, costs.cycle)

    def _judge_first_opening(self, before: Level, after: Level) -> None:
        """It has no second to show a habit, so the reopen itself must bear out what climbed."""
        levels, undecided = self._life.levels[1:], set()
        for gauge, growth in self._limits.exceeded(levels, "between-reopens"):
            first, last = self._limits.beyond_data(gauge, [before, after])
            if has_levelled_off(growth, last - first):
                undecided.add(gauge.check)
            else:
                self._accuse(gauge.check, gauge.field, "between-reopens", growth, after.cycle)
        for name in _measured(levels[-1]) - undecided:
            self._views[name].add("between-reopens")

    def _judge_recovery(self, opening: list[Costs], fresh: Costs) -> None:
        is_first = self._life.openings == 1
        slowed = slow_until_reopened(opening, fresh)
        if shared_kinds([*opening, fresh]) and not (is_first and slowed):
            self._views["cpu"].add("between-reopens")
        # Only once in a process: chance, given weeks, would meet this rule too.
        for kind, growth in _worst_first(slow_beside_others(opening, fresh) if is_first else {}):
            self._accuse("cpu", kind, "between-reopens", growth, fresh.cycle)
        for kind, growth in _worst_first(slowed):
            self._note("cpu", kind, "between-reopens", growth, fresh.cycle)

    def _judge_levels(
        self, levels: Sequence[Level], view: DriftView, *, is_warming_up: bool = False
    ) -> None:
        if view != "runaway" and self._life.openings >= 2:
            for name in _measured(levels[-1]):
                self._views[name].add(view)
        for gauge, growth in self._limits.exceeded(levels, view):
            # Files cannot wait: a process may run out of them before its warm-up is over.
            if gauge.check == "files" or not is_warming_up:
                self._note(gauge.check, gauge.field, view, growth, levels[-1].cycle)

    def _note(
        self, name: DriftName, subject: str, view: DriftView, growth: float, cycle: int
    ) -> None:
        life = self._life
        if view == "between-reopens":
            life.climbed[subject] += 1
            if not is_habit(life.climbed[subject], life.openings):
                return
        self._accuse(name, subject, view, growth, cycle)

    def _accuse(
        self, name: DriftName, subject: str, view: DriftView, growth: float, cycle: int
    ) -> None:
        self._leaks.setdefault(name, Leak(subject, view, cycle, round(growth, 2)))


def _measured(level: Level) -> set[DriftName]:
    """A target may keep no file that soakd knows of, and then there is nothing to judge."""
    return {gauge.check for gauge, floor in zip(GAUGES, level.floors, strict=True) if floor}


def _worst_first(growth: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(growth.items(), key=lambda each: -each[1])


def describe(check: DriftCheck, mode: str) -> str:
    """What a check found, or why it did not run."""
    if leak := check.leak:
        nouns = {gauge.field: gauge.noun for gauge in GAUGES}
        noun = nouns.get(leak.subject, f"µs of CPU for each {leak.subject}")
        amount = f"{leak.growth_per_cycle:,.{2 if leak.growth_per_cycle < 10 else 0}f}"
        each = "round" if leak.view == "repeated-work" else "cycle"
        return f"{amount} more {noun} each {each}, {_VIEW_TEXTS[leak.view]}"
    if check.views:
        found = "no climb " + ", nor ".join(_VIEW_TEXTS[view] for view in check.views)
        is_thorough = {"across-reopens", "repeated-work"} & set(check.views)
        return found + ("" if is_thorough else "; a slower one needs 269 cycles in one process")
    if check.name == "cpu" and mode == "simulated":
        return "a simulation has no CPU time"
    where = ", and a database in the run's directory" if check.name == "database" else ""
    return f"needs {JUDGED_CYCLES_MIN} cycles in one process, or 129 after a doubtful climb{where}"
