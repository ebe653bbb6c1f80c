"""The geometry of a chart over time. The browser draws it, at any width and in either theme."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from soakd.core import words

# About one for each two pixels of a chart on a laptop.
COLUMNS = 240
# Paths are in a square of this side, which the page stretches.
SIDE = 1000
DOTS_MAX = 40
LINES_MAX = 16
TICKS_MAX = 5

_TIME_STEPS_SECONDS = (
    *(0.1, 0.2, 0.5, 1, 2, 5, 10, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12)),
    *(86400 * days for days in (1, 2, 3, 5, 7, 10, 20, 30, 60, 100, 200, 500)),
)


class Sample(NamedTuple):
    # From 0 at the start of the run to 1 at its end.
    place: float
    value: float
    cycle: int


class Tick(NamedTuple):
    percent: float
    label: str


@dataclass
class Series:
    """Keeps the lowest and the highest sample of each column: small, and with every spike."""

    name: str
    # Plain tuples, since making a Sample of every reading would double the time of a long run.
    last: tuple[float, float, int] | None = None
    _extremes: dict[int, list[tuple[float, float, int]]] = field(default_factory=dict)

    def add(self, place: float, value: float, cycle: int) -> None:
        self.last = sample = place, value, cycle
        extremes = self._extremes.get(column := int(place * COLUMNS))
        if extremes is None:
            self._extremes[column] = [sample, sample]
        elif value < extremes[0][1]:
            extremes[0] = sample
        elif value > extremes[1][1]:
            extremes[1] = sample

    @cached_property
    def samples(self) -> list[Sample]:
        """Once all have been added."""
        kept = {sample for extremes in self._extremes.values() for sample in extremes}
        kept |= {self.last} if self.last else set()
        return sorted(map(Sample._make, kept), key=lambda sample: sample.cycle)

    def peak(self) -> Sample:
        return max(self.samples, key=lambda sample: sample.value, default=Sample(0, 0, 0))


@dataclass
class Marks:
    """Events of one kind. Those in one column share a mark."""

    name: str
    count: int = 0
    # By column: where its first event was, and how many it has.
    _columns: dict[int, tuple[float, int]] = field(default_factory=dict)

    def add(self, place: float, count: int = 1) -> None:
        if count:
            self.count += count
            first, earlier = self._columns.get(column := int(place * COLUMNS), (place, 0))
            self._columns[column] = first, earlier + count

    def lines(self) -> str:
        """Across a chart, or only down from its top where so many would hide the data."""
        return self.path(SIDE if len(self._columns) <= LINES_MAX else SIDE // 20)

    def path(self, length: int = SIDE) -> str:
        return "".join(f"M{place * SIDE:.0f} 0V{length}" for place, _ in self._columns.values())

    def bars(self) -> str:
        """Above a chart, taller where there are more."""
        most = max((count for _, count in self._columns.values()), default=1)
        return "".join(
            f"M{place * SIDE:.0f} -20v-{10 + 80 * count // most}"
            for place, count in self._columns.values()
        )


class Chart:
    """`limit` is a line that the series should stay under, and is always in view."""

    def __init__(
        self,
        title: str,
        unit: str,
        series: list[Series],
        *,
        note: str = "",
        limit: tuple[str, float] | None = None,
        is_logarithmic: bool = False,
    ) -> None:
        self.title, self.unit, self.note, self.limit = title, unit, note, limit
        self.series = [each for each in series if each.peak().value > 0] or series[:1]
        values = [sample.value for each in self.series for sample in each.samples]
        values = [value for value in [*values, limit[1] if limit else 0] if value > 0] or [1]
        self._is_logarithmic = is_logarithmic
        low, high = min(values), max(values)
        self._levels = _powers_of_ten(low, high) if is_logarithmic else _round_levels(high)

    def ticks(self) -> list[Tick]:
        return [Tick(self.percent(level), words.compact(level)) for level in self._levels]

    def percent(self, value: float) -> float:
        """From the top."""
        low, high = self._levels[0], self._levels[-1]
        if self._is_logarithmic:
            return round(100 * math.log(high / max(value, low)) / math.log(high / low), 1)
        return round(100 * (1 - value / high), 1)

    def line(self, series: Series) -> str:
        return "M" + " ".join(points) if (points := self._points(series)) else ""

    def dots(self, series: Series) -> str:
        points = self._points(series) if len(series.samples) <= DOTS_MAX else []
        return "".join(f"M{point}h0" for point in points)

    def _points(self, series: Series) -> list[str]:
        return [
            f"{sample.place * SIDE:.0f},{self.percent(sample.value) * SIDE / 100:.0f}"
            for sample in series.samples
        ]


def time_ticks(span_seconds: float) -> list[Tick]:
    steps = (step for step in _TIME_STEPS_SECONDS if span_seconds < step * (TICKS_MAX + 1) * 0.999)
    step = next(steps, span_seconds)
    times = (step * index for index in range(int(span_seconds / step + 1e-9) + 1))
    return [Tick(round(100 * t / span_seconds, 1), words.duration(t) if t else "0") for t in times]


def _round_levels(high: float) -> list[float]:
    """From zero: an axis that starts higher makes a flat line look like a leak."""
    power = 10 ** math.floor(math.log10(high / TICKS_MAX))
    step = next(power * m for m in (1, 2, 5, 10, 20) if high * 1.05 <= power * m * TICKS_MAX)
    return [step * index for index in range(math.ceil(high * 1.05 / step) + 1)]


def _powers_of_ten(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low)), math.floor(math.log10(high)) + 1
    return [10.0**exponent for exponent in range(first, last + 1)]
