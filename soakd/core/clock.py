"""The only clock reads. Budgets use the epoch clock, durations the monotonic one."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

import anyio

from soakd.core.virtual import virtual_loop


def epoch_seconds() -> float:
    loop = virtual_loop()
    return loop.epoch_start_seconds + loop.time() if loop else time.time()


def monotonic_seconds() -> float:
    loop = virtual_loop()
    return loop.time() if loop else time.monotonic()


def wall_seconds() -> float:
    """Real monotonic time, also in a simulation."""
    return time.monotonic()


def cpu_seconds() -> float:
    return time.process_time()


def timestamp() -> str:
    """The epoch clock as ISO 8601 in UTC, to the millisecond."""
    moment = datetime.fromtimestamp(epoch_seconds(), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True, order=True)
class Deadline:
    """A moment on the epoch clock."""

    at_seconds: float

    @classmethod
    def after(cls, seconds: float) -> Deadline:
        return cls(epoch_seconds() + seconds)

    def remaining_seconds(self) -> float:
        """One clock read: test this for expiry and use the same value as the timeout."""
        # A float holds today's epoch time to a quarter of a microsecond; less is rounding.
        remaining = self.at_seconds - epoch_seconds()
        return remaining if remaining > 1e-5 else 0.0

    def expired(self) -> bool:
        return self.remaining_seconds() == 0

    def within(self, seconds: float) -> Deadline:
        """This deadline, or `seconds` from now if that comes first."""
        return min(self, Deadline.after(seconds))

    async def sleep(self, seconds: float) -> None:
        """Sleeps for `seconds`, but never past the deadline."""
        await anyio.sleep(min(seconds, self.remaining_seconds()))
