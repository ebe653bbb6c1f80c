"""Shrinking a list that makes something fail, to the items that matter."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Sequence


class Reducer[T]:
    """Holds the smallest failing list so far; each pass tries to improve on it.

    `check` returns None if a candidate no longer fails. Otherwise it returns the candidate, or
    the start of it where the failure came early. `best` fails at all times, so the passes may
    run in any order and stop at any point: after `attempts_max` checks, or once `give_up` says so.
    With `identify`, a candidate is checked only once, which pays where many items are equal.
    """

    def __init__(
        self,
        items: Sequence[T],
        check: Callable[[list[T]], list[T] | None],
        attempts_max: int,
        give_up: Callable[[], bool] = lambda: False,
        identify: Callable[[list[T]], Hashable] | None = None,
    ) -> None:
        self.best = list(items)
        self.attempts = 0
        self._check = check
        self._attempts_max = attempts_max
        self._give_up = give_up
        self._identify = identify
        self._tried: set[Hashable] = set()

    @property
    def exhausted(self) -> bool:
        return self.attempts >= self._attempts_max or self._give_up()

    def attempt(self, candidate: list[T]) -> bool:
        if self.exhausted or candidate == self.best:
            return False
        if self._identify:
            if (identity := self._identify(candidate)) in self._tried:
                return False
            self._tried.add(identity)
        self.attempts += 1
        kept = self._check(candidate)
        if kept is not None:
            self.best = kept
        return kept is not None

    def cut(self, start: int, end: int) -> bool:
        return self.attempt(self.best[:start] + self.best[end:])

    def truncate(self) -> None:
        """Finds the shortest failing start. Short ones are cheap to check, so they go first."""
        passing, length = -1, 0
        while length < len(self.best) and not self.attempt(self.best[:length]):
            passing, length = length, 2 * length + 1
        while passing + 1 < len(self.best) and not self.exhausted:
            middle = (passing + len(self.best)) // 2
            if not self.attempt(self.best[:middle]):
                passing = middle

    def delete_chunks(self, size: int, stride: int | None = None) -> None:
        """One sweep. A deletion that works is tried again at twice the size."""
        start = 0
        while start < len(self.best) and not self.exhausted:
            width = size
            while start < len(self.best) and self.cut(start, start + width):
                width *= 2
            if width == size:
                start += stride or size

    def delete_coarsely(self, chunks_max: float = math.inf) -> None:
        """Sweeps with ever smaller chunks, while a sweep has at most `chunks_max` of them."""
        size = len(self.best) // 2
        while size > 1 and len(self.best) / size <= chunks_max:
            self.delete_chunks(size)
            size = min(size, len(self.best)) // 2

    def delete(self) -> None:
        """Deletes until no single item can go."""
        self.delete_coarsely()
        length = None
        while length != len(self.best):
            length = len(self.best)
            self.delete_chunks(1)

    def replace(self, neutral: T) -> None:
        """Puts `neutral` in the place of every item that only has to be there."""
        spans = deque([(0, len(self.best))])
        while spans and not self.exhausted:
            start, end = spans.popleft()
            span = self.best[start:end]
            if all(item == neutral for item in span):
                continue
            blanked = self.best[:start] + [neutral] * len(span) + self.best[end:]
            if not self.attempt(blanked) and len(span) > 1:
                middle = start + len(span) // 2
                spans += [(start, middle), (middle, end)]
