"""The shapes that count as drift, and the stretches of cycles in which they are looked for."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from soakd.soak.plan import REOPEN_EVERY_CYCLES

# An opening is the time from one reopen to the next. Its first stretch is its warm-up.
STRETCH_CYCLES = 10
STRETCHES_PER_OPENING = REOPEN_EVERY_CYCLES // STRETCH_CYCLES
# An opening, and one stretch after it that shows what the reopen did to a climb.
JUDGED_CYCLES_MIN = REOPEN_EVERY_CYCLES + STRETCH_CYCLES - 1
TREND_POINTS = 5
# An even climb has a quarter of its rise in each step.
STEP_SHARE_MIN = 1 / 16


def climbs(levels: Sequence[float], rise_min: float) -> bool:
    """Rises at every step: an allocator's jump rises once, and a cache that fills levels off."""
    rise = levels[-1] - levels[0]
    return rise >= rise_min and all(b - a >= rise * STEP_SHARE_MIN for a, b in pairwise(levels))


def has_levelled_off(growth_per_cycle: float, change: float) -> bool:
    """Over a stretch with a reopen, a leak goes on or is freed. A warm-up does neither."""
    step = growth_per_cycle * STRETCH_CYCLES
    # Freed means half of a climb of four steps. Going on is less than a step, as caches refill.
    return -2 * step < change < step / 4


def spans[T](points: Sequence[T]) -> Iterator[Sequence[T]]:
    """Evenly spaced points up to the last, ever further apart, so that any slow climb shows."""
    stride = 1
    while (reach := (TREND_POINTS - 1) * stride) < len(points):
        yield points[-1 - reach :: stride]
        stride *= 2


def is_habit(times: int, openings: int) -> bool:
    """What a reopen clears comes back each time. Chance, given weeks, also strikes twice."""
    return times >= 2 and 2 * times >= openings
