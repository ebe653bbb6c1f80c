"""What is measured for leaks, and how much of each a healthy run may add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from soakd.soak.drift.trends import climbs
from soakd.soak.records import DriftName, DriftView, Params, ResourceRecord

KIB, MIB = 2**10, 2**20
# The sync's copies of a row in three tabs, and in a simulation the emulator's.
SYNCED_ROW_WEIGHT = 4
RUNAWAY_FACTOR = 4
# Caches are about as full at the same point of every opening.
CACHE_SHARE_ACROSS_REOPENS = 0.25
# A store that appends may keep each write, until its log is large enough to compact.
LOG_BYTES_PER_OPERATION = 256
LOG_BYTES_MAX = 128 * MIB


@dataclass(frozen=True)
class Gauge:
    """Amounts are in the unit of `field`, which is one of a ResourceRecord."""

    field: str
    check: DriftName
    noun: str
    # The least rise that counts, beyond the allowance for the data.
    slack: float
    # More slack for the pools and caches of a store that is not soakd's.
    cache: float
    per_row: float = 0
    # More slack for each operation of a cycle, whose plan and answers the harness holds.
    per_operation: float = 0


GAUGES = (
    Gauge("open_files", "files", "open files", 4, 28),
    Gauge("external_files", "files", "open files of the target", 32, 0),
    Gauge("tasks", "tasks", "asyncio tasks", 4, 28),
    Gauge("threads", "tasks", "threads", 4, 28),
    Gauge("external_threads", "tasks", "threads of the target", 32, 0),
    Gauge("heap_blocks", "memory", "Python objects", 30_000, 300_000, 24, 8),
    Gauge("heap_bytes", "memory", "bytes of heap", 6 * MIB, 26 * MIB, 2 * KIB, 4 * KIB),
    Gauge("rss_bytes", "memory", "resident bytes", 32 * MIB, 32 * MIB, 4 * KIB, 8 * KIB),
    Gauge("external_bytes", "memory", "bytes of the target", 128 * MIB, 0, 4 * KIB, 8 * KIB),
    # SQLite's write-ahead log grows to a little over 4 MB before it is reused.
    Gauge("db_bytes", "database", "bytes of database", 5 * MIB, 0, KIB / 2),
)


class Level(NamedTuple):
    """The least of each gauge over some cycles: peaks come and go, and a leak lifts the floor."""

    cycle: int
    rows: int
    floors: tuple[int, ...]

    @classmethod
    def of(cls, samples: Sequence[ResourceRecord], rows: int) -> Level:
        floors = (min(getattr(sample, gauge.field) for sample in samples) for gauge in GAUGES)
        return cls(samples[-1].cycle, rows, tuple(floors))


class Limits:
    def __init__(self, params: Params, syncs: bool) -> None:
        self._is_outside = params.target != "builtin"
        # With the burst and the prologue.
        turns = params.actors * (params.operations_per_actor + 2)
        self._operations = turns + 4 * len(params.tables)
        self._row_weight = SYNCED_ROW_WEIGHT if syncs else 1

    def exceeded(self, levels: Sequence[Level], view: DriftView) -> list[tuple[Gauge, float]]:
        """The gauges that climb, each with its growth in a cycle."""
        cycles = levels[-1].cycle - levels[0].cycle
        found = []
        for place, gauge in enumerate(GAUGES):
            if climbs(self.beyond_data(gauge, levels), self._rise_min(gauge, view, cycles)):
                found.append((gauge, (levels[-1].floors[place] - levels[0].floors[place]) / cycles))
        return found

    def beyond_data(self, gauge: Gauge, levels: Sequence[Level]) -> list[float]:
        place, per_row = GAUGES.index(gauge), gauge.per_row * self._row_weight
        return [level.floors[place] - per_row * level.rows for level in levels]

    def _rise_min(self, gauge: Gauge, view: DriftView, cycles: int) -> float:
        rise = gauge.slack + gauge.per_operation * self._operations
        if gauge.check == "database" and self._is_outside:
            rise += min(LOG_BYTES_MAX, LOG_BYTES_PER_OPERATION * self._operations * cycles)
        if view == "runaway":
            return RUNAWAY_FACTOR * (rise + gauge.cache)
        share = 1 if view == "between-reopens" else CACHE_SHARE_ACROSS_REOPENS
        return rise + self._is_outside * share * gauge.cache
