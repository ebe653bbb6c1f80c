"""The soak's own way to the spreadsheet, and its account of the time that it was cut off."""

from collections.abc import Awaitable, Callable

from soakd.core.clock import Deadline, epoch_seconds
from soakd.core.eventlog import EventLog
from soakd.sheets import SheetsError

# Errors for less than this are everyday ones, which a check's budget allows for.
OUTAGE_SECONDS_MIN = 30
BACKOFF_SECONDS_MAX = 16
# An operator's hard stop comes 25 minutes after the budget.
OVERTIME_SECONDS_MAX = 20 * 60


class Observer:
    def __init__(self) -> None:
        self.log = EventLog()
        # Why the last request that was answered was turned down, if it was.
        self.refusal: SheetsError | None = None
        self._past_outage_seconds = 0.0
        self._failing_since: float | None = None
        self._failing_seconds = 0.0
        self._failures = 0

    @property
    def outage_seconds(self) -> float:
        is_outage = self._failing_seconds >= OUTAGE_SECONDS_MIN
        return self._past_outage_seconds + (self._failing_seconds if is_outage else 0.0)

    async def attempt[T](
        self, request: Callable[..., Awaitable[T]], deadline: Deadline
    ) -> T | None:
        """One try. After a transient failure it backs off, and gives None as after any other."""
        started = epoch_seconds()
        try:
            answer = await request(deadline=deadline)
        except SheetsError as error:
            self.log.emit("warn", "soak", "request-failed", error)
            if error.transient:
                self._failing_since = self._failing_since or started
                self._failures += 1
                await deadline.sleep(min(2 ** min(self._failures, 10), BACKOFF_SECONDS_MAX))
                self._failing_seconds = epoch_seconds() - self._failing_since
            elif error.code != "deadline-expired":
                self._reached(error)
            return None
        self._reached(None)
        return answer

    def _reached(self, refusal: SheetsError | None) -> None:
        self._past_outage_seconds = self.outage_seconds
        self._failing_since, self._failing_seconds, self._failures = None, 0.0, 0
        self.refusal = refusal


class Phase:
    """The time that one check has: its own budget, within the run's close deadline.

    With `patience_seconds`, the clock stands still for that much outage.
    """

    def __init__(
        self, observer: Observer, seconds: float, close: Deadline, patience_seconds: float = 0
    ) -> None:
        self._observer, self._close, self._patience_seconds = observer, close, patience_seconds
        self._started = epoch_seconds()
        self._end = close.within(seconds)
        self._outage_before = observer.outage_seconds

    @property
    def seconds(self) -> float:
        return round(epoch_seconds() - self._started, 3)

    @property
    def outage_seconds(self) -> float:
        return self._observer.outage_seconds - self._outage_before

    @property
    def deadline(self) -> Deadline:
        end = self._end.at_seconds + min(self.outage_seconds, self._patience_seconds)
        return Deadline(min(end, self._close.at_seconds + OVERTIME_SECONDS_MAX))

    def is_open(self) -> bool:
        return not self.deadline.expired()

    async def attempt[T](self, request: Callable[..., Awaitable[T]]) -> T | None:
        return await self._observer.attempt(request, self.deadline)
