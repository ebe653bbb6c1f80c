"""Named random streams: the same seed and names give the same draws on every host."""

import hashlib
import random
import secrets
from collections.abc import MutableSequence, Sequence
from typing import Any

from soakd.core.virtual import virtual_loop


class Stream:
    """Everything derives from `random()`, the one method that Python keeps stable."""

    __slots__ = ("fraction",)

    def __init__(self, seed: int, *names: str | int) -> None:
        label = "/".join(map(str, (seed, *names))).encode()
        key = int.from_bytes(hashlib.blake2b(label, digest_size=16).digest())
        self.fraction = random.Random(key).random

    def below(self, bound: int) -> int:
        return int(self.fraction() * bound)

    def between(self, low: int, high: int) -> int:
        """Both ends are included."""
        return low + int(self.fraction() * (high - low + 1))

    def uniform(self, low: float, high: float) -> float:
        return low + self.fraction() * (high - low)

    def chance(self, probability: float) -> bool:
        return self.fraction() < probability

    def choice[T](self, options: Sequence[T]) -> T:
        return options[int(self.fraction() * len(options))]

    def shuffle(self, items: MutableSequence[Any]) -> None:
        for last in range(len(items) - 1, 0, -1):
            other = int(self.fraction() * (last + 1))
            items[last], items[other] = items[other], items[last]

    def sample[T](self, options: Sequence[T], count: int) -> list[T]:
        items = list(options)
        self.shuffle(items)
        return items[:count]


def unique_bits(bits: int) -> int:
    """For ids, nonces and jitter: unpredictable in real time, repeatable in a simulation."""
    loop = virtual_loop()
    return loop.entropy.getrandbits(bits) if loop else secrets.randbits(bits)
