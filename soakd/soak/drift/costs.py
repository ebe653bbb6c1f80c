"""Slowdowns: the CPU time of a kind of operation, against the data and against the machine."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from soakd.soak.drift.trends import climbs
from soakd.soak.records import ResourceRecord

# A kind that ran in fewer of a stretch's cycles has too few samples to judge.
CYCLES_MIN = 8
SLOWDOWN_MIN = 2.0
# Less will do where other kinds, in the same cycles, vouch for the machine.
SLOWDOWN_BESIDE_OTHERS_MIN = 1.5
OTHER_KINDS_MIN = 3
STEP_MIN = 1.15
# Sorting, and outgrowing a cache, cost somewhat more than in proportion to the rows.
SLOWDOWN_PER_ROW_MIN = 3.0


class Cost(NamedTuple):
    least_micros: float
    usual_micros: float


class Costs(NamedTuple):
    """Of one stretch."""

    cycle: int
    rows: int
    yardstick_micros: float
    kinds: dict[str, Cost]

    @classmethod
    def of(cls, samples: Sequence[ResourceRecord], rows: int) -> Costs:
        by_kind = defaultdict(list)
        for sample in samples:
            for kind, micros in sample.cpu_micros.items():
                by_kind[kind].append(micros)
        yardstick = median(sample.yardstick_micros for sample in samples)
        kinds = {
            kind: Cost(min(micros), median(micros))
            for kind, micros in by_kind.items()
            if len(micros) >= CYCLES_MIN and min(micros) > 0 and yardstick > 0
        }
        return cls(samples[-1].cycle, rows, yardstick, kinds)


def shared_kinds(stretches: Sequence[Costs]) -> list[str]:
    return [kind for kind in stretches[0].kinds if all(kind in each.kinds for each in stretches)]


def _excuse(before: Costs, after: Costs) -> float:
    """How many times slower the machine itself has become. A faster one accuses nobody."""
    return max(1.0, after.yardstick_micros / before.yardstick_micros)


def _growth(stretches: Sequence[Costs], kind: str) -> float:
    first, last = stretches[0], stretches[-1]
    rise = last.kinds[kind].usual_micros - first.kinds[kind].usual_micros
    return rise / (last.cycle - first.cycle)


def slow_until_reopened(
    opening: Sequence[Costs], fresh: Costs, slowdown_min: float = SLOWDOWN_MIN
) -> dict[str, float]:
    """Kinds that slowed through an opening, and are quick again on the same data after it."""
    stretches, late = opening[1::2], opening[-1]
    return {
        kind: _growth(stretches, kind)
        for kind in shared_kinds([*stretches, fresh])
        if late.kinds[kind].least_micros
        >= slowdown_min * _excuse(fresh, late) * fresh.kinds[kind].usual_micros
        and all(
            after.kinds[kind].usual_micros >= STEP_MIN * before.kinds[kind].usual_micros
            for before, after in pairwise(stretches)
        )
    }


def slow_beside_others(opening: Sequence[Costs], fresh: Costs) -> dict[str, float]:
    """Kinds that slowed until a reopen while others did not, which no busy machine explains."""
    late = opening[-1]
    ratios = sorted(
        late.kinds[kind].usual_micros / fresh.kinds[kind].usual_micros
        for kind in shared_kinds([late, fresh])
    )
    if len(ratios) <= OTHER_KINDS_MIN:
        return {}
    others = ratios[OTHER_KINDS_MIN - 1] / _excuse(fresh, late)
    return slow_until_reopened(opening, fresh, SLOWDOWN_BESIDE_OTHERS_MIN * max(1.0, others))


def slow_beyond_data(stretches: Sequence[Costs]) -> dict[str, float]:
    """Kinds that slow faster than the tables grow. Any store may scan a table for any of them."""
    first, last = stretches[0], stretches[-1]
    found = {}
    for kind in shared_kinds(stretches):
        per_row = [math.log(each.kinds[kind].usual_micros / each.rows) for each in stretches]
        at_best = math.log(last.kinds[kind].least_micros / last.rows)
        rise_min = math.log(SLOWDOWN_PER_ROW_MIN * _excuse(first, last))
        if climbs(per_row, rise_min) and at_best - per_row[0] >= rise_min:
            found[kind] = _growth(stretches, kind)
    return found
