"""How much of a scene was reached, in bounded memory however long the soak."""

import heapq
from collections.abc import Iterable

import msgspec

DIGESTS_KEPT = 1024


class Reach(msgspec.Struct):
    """Digests are uniform, so the smallest few tell how many there are, and they merge exactly."""

    frames: int = 0
    smallest_digests: list[int] = []

    @classmethod
    def of(cls, frames: int, digests: Iterable[int]) -> Reach:
        return cls(frames, heapq.nsmallest(DIGESTS_KEPT, digests))

    def __add__(self, other: Reach) -> Reach:
        digests = sorted({*self.smallest_digests, *other.smallest_digests})
        return Reach(self.frames + other.frames, digests[:DIGESTS_KEPT])

    @property
    def distinct_states(self) -> int:
        """Exact below DIGESTS_KEPT, and otherwise with a standard error of 3%."""
        if len(self.smallest_digests) < DIGESTS_KEPT:
            return len(self.smallest_digests)
        return round((DIGESTS_KEPT - 1) * 2**64 / self.smallest_digests[-1])
