"""The seam through which faults and people enter a live run. This base brings none."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio.abc

from soakd.core.clock import Deadline
from soakd.soak.records import Failure
from soakd.soak.tables import Table
from soakd.soak.targets.protocol import Factory
lazy from soakd.soak.live.checks import LiveChecks


class Troubles:
    # Tables that the target must keep besides the soak's own.
    tables: tuple[Table, ...] = ()

    def wrap(self, factory: Factory) -> Factory:
        return factory

    def cycle_starts(self, cycle: int, tasks: anyio.abc.TaskGroup) -> None:
        """What is started in `tasks` is cancelled when the run ends."""

    @contextmanager
    def checking(self, *, grace: bool = True) -> Iterator[float]:
        """Around a probe or a convergence check, whose budget starts once the faults stop.

        Gives the seconds for which they go on: none without `grace`.
        """
        yield 0.0

    async def audit(self, live: LiveChecks, cycle: int | None, close: Deadline) -> list[Failure]:
        """After each cycle's convergence check, and without a cycle when the last one is over."""
        return []

    def fired(self) -> dict[str, int]:
        """Each fault that was asked for, and how often this process has fired it."""
        return {}

    def requests_digest(self) -> str | None:
        return None
