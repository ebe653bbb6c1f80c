"""Spacing the starts of requests, to stay inside Google's quotas."""

import math
from dataclasses import dataclass
from typing import Literal

import anyio

from soakd.core.clock import monotonic_seconds
from soakd.sheets.errors import SheetsError

TimelineName = Literal["read", "write"]

OBSERVER_INTERVAL_MS = 2500


@dataclass
class RequestCounts:
    """Requests that were started, retries included, and how many of them got a 429."""

    reads: int = 0
    writes: int = 0
    throttled: int = 0


class Timeline:
    """Lets requests start in order of arrival, at least an interval apart."""

    def __init__(self, interval_ms: int, wait_ms_max: float = math.inf) -> None:
        self._interval_seconds = interval_ms / 1000
        self._wait_seconds_max = wait_ms_max / 1000
        self._free_at = -math.inf
        self._waiting = 0
        self._turn = anyio.Lock(fast_acquire=True)

    def wait_seconds(self) -> float:
        """How long a request made now would wait."""
        own_wait = max(0.0, self._free_at - monotonic_seconds())
        return own_wait + self._waiting * self._interval_seconds

    async def admit(self) -> None:
        """A request that is refused or cancelled here delays no other."""
        if self.wait_seconds() > self._wait_seconds_max:
            raise SheetsError("sheets-request-start-refused", transient=True, uncertain=True)
        self._waiting += 1
        try:
            async with self._turn:
                await anyio.sleep(max(0.0, self._free_at - monotonic_seconds()))
                # From the real start, so that a stalled process does not wake into a burst.
                self._free_at = monotonic_seconds() + self._interval_seconds
        finally:
            self._waiting -= 1


class Pacer:
    def __init__(self, read: Timeline, write: Timeline) -> None:
        self.timelines: dict[TimelineName, Timeline] = {"read": read, "write": write}

    @classmethod
    def two_timelines(cls, interval_ms: int, wait_ms_max: int) -> Pacer:
        """The sync's: no number of reads can delay a write."""
        return cls(Timeline(interval_ms, wait_ms_max), Timeline(interval_ms, wait_ms_max))

    @classmethod
    def single_gate(cls, interval_ms: int = OBSERVER_INTERVAL_MS) -> Pacer:
        """The observer's: it adds little to the traffic that it watches. 0 turns pacing off."""
        gate = Timeline(interval_ms)
        return cls(gate, gate)
