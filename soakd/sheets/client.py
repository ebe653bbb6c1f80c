"""The Sheets calls that soakd makes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self
from urllib.parse import quote, urlencode

import anyio
import httpx
import msgspec
import orjson
import tenacity

from soakd.core.clock import Deadline, monotonic_seconds
from soakd.core.eventlog import EventLog
from soakd.core.streams import unique_bits
from soakd.sheets.errors import SheetsError, error_from_reply
from soakd.sheets.pacing import Pacer, RequestCounts, TimelineName
from soakd.sheets.settings import SheetsSettings
from soakd.sheets.tokens import Tokens
from soakd.sheets.wire import COMMON_HEADERS, exchange, network_transport

# Google's backoff, 1 s doubling to 32 s, then outlasts the minute in which a quota ran out.
READ_ATTEMPTS_MAX = 7
NEW_TOKENS_REJECTED_MAX = 3
# Google works on a request for 180 s at most, and the answer still has to travel.
READ_SECONDS_MAX = 320

_NEVER = Deadline(math.inf)
_UNFORMATTED = (
    ("valueRenderOption", "UNFORMATTED_VALUE"),
    ("dateTimeRenderOption", "SERIAL_NUMBER"),
)


class _AnyObject(msgspec.Struct):
    """Decoding into this checks the JSON without building it."""


class _Range(msgspec.Struct):
    values: list[msgspec.Raw] = []


class _Ranges(msgspec.Struct, rename="camel"):
    value_ranges: list[_Range] = []


@dataclass(frozen=True)
class _Call:
    method: str
    is_read: bool
    url: httpx.URL
    body: bytes | None
    timeline: TimelineName
    deadline: Deadline


class _ReadLimit:
    """How long a read may take. It grows with the spreadsheet, which is read whole."""

    def __init__(self, least_seconds: float) -> None:
        self.seconds = self._least_seconds = least_seconds

    def timed_out(self) -> None:
        self._set(2 * self.seconds)

    def answered(self, after_seconds: float) -> None:
        # It shrinks slowly, or a small read would take the time from the large one after it.
        self._set(max(2 * after_seconds, 0.8 * self.seconds))

    def _set(self, seconds: float) -> None:
        self.seconds = max(self._least_seconds, min(seconds, READ_SECONDS_MAX))


class SheetsClient:
    """Reads back off and retry. A write is sent once: only its caller knows if a repeat is safe.

    With `transport`, every request goes through it, token grants included, and it is the
    caller's to close.
    """

    def __init__(
        self,
        settings: SheetsSettings,
        *,
        transport: httpx.AsyncBaseTransport | None = None,
        pacer: Pacer | None = None,
        log: EventLog | None = None,
        counts: RequestCounts | None = None,
    ) -> None:
        self.settings = settings
        self.counts = counts or RequestCounts()
        self._pacer = pacer or Pacer.two_timelines(settings.interval_ms, settings.admission_wait_ms)
        self._log = log or EventLog()
        self._owns_transport = transport is None
        self._transport = transport or network_transport(settings.endpoint)
        self._tokens = Tokens(settings.key, self._transport, settings.read_timeout_ms / 1000)
        self._read_limit = _ReadLimit(settings.read_timeout_ms / 1000)
        self._new_tokens_rejected = 0
        self._last_complete = b"{}"
        self._base = f"{settings.endpoint}/v4/spreadsheets/{settings.spreadsheet_id}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if self._owns_transport:
            with anyio.CancelScope(shield=True):
                await self._transport.aclose()

    async def wait_for_slot(self, timeline: TimelineName) -> None:
        """Waits, taking no slot, until a request could start at once and not be refused."""
        await anyio.sleep(self._pacer.timelines[timeline].wait_seconds())

    async def get(
        self,
        *,
        ranges: Sequence[str] = (),
        fields: str | None = None,
        deadline: Deadline | None = None,
        timeline: TimelineName = "read",
        retry: bool = True,
    ) -> dict[str, Any]:
        """spreadsheets.get. Cells come only if `fields` names them."""
        url = _url(self._base, (*(("ranges", each) for each in ranges), ("fields", fields)))
        return _parse(await self._read(url, timeline, deadline, retry))

    async def batch_get_raw(
        self,
        ranges: Sequence[str],
        *,
        deadline: Deadline | None = None,
        timeline: TimelineName = "read",
        retry: bool = True,
    ) -> bytes:
        """values.batchGet, unformatted and with serial dates, as complete but unparsed JSON."""
        query = (*(("ranges", each) for each in ranges), *_UNFORMATTED)
        url = _url(f"{self._base}/values:batchGet", query)
        return await self._read(url, timeline, deadline, retry)

    async def batch_get(
        self,
        ranges: Sequence[str],
        *,
        deadline: Deadline | None = None,
        timeline: TimelineName = "read",
        retry: bool = True,
    ) -> list[list[list[Any]]]:
        """The rows of each range. Trailing empty rows and cells are left out."""
        raw = await self.batch_get_raw(ranges, deadline=deadline, timeline=timeline, retry=retry)
        return [each.get("values", []) for each in _parse(raw).get("valueRanges", [])]

    async def batch_get_rows(
        self, ranges: Sequence[str], *, deadline: Deadline | None = None, retry: bool = True
    ) -> list[list[bytes]]:
        """As `batch_get`, but each row is still JSON, which is cheap to compare with the last."""
        raw = await self.batch_get_raw(ranges, deadline=deadline, retry=retry)
        found = msgspec.json.decode(raw, type=_Ranges).value_ranges
        return [list(map(bytes, each.values)) for each in found]

    async def batch_get_by_filter_raw(
        self,
        data_filters: Sequence[Mapping[str, Any]],
        *,
        deadline: Deadline | None = None,
        timeline: TimelineName = "read",
        retry: bool = True,
    ) -> bytes:
        """values.batchGetByDataFilter, in the same form as `batch_get_raw`."""
        url = _url(f"{self._base}/values:batchGetByDataFilter", ())
        body = orjson.dumps({"dataFilters": data_filters, **dict(_UNFORMATTED)})
        return await self._read(url, timeline, deadline, retry, body)

    async def batch_update(
        self,
        body: Mapping[str, Any] | bytes,
        *,
        fields: str | None = None,
        deadline: Deadline | None = None,
    ) -> dict[str, Any]:
        """spreadsheets.batchUpdate. `body` is the whole request, with its `requests` key."""
        url = _url(f"{self._base}:batchUpdate", (("fields", fields),))
        content = body if isinstance(body, bytes) else orjson.dumps(body)
        return _parse(
            await self._attempt(_Call("POST", False, url, content, "write", deadline or _NEVER))
        )

    async def update_values(
        self,
        cells: str,
        rows: Sequence[Sequence[Any]],
        *,
        user_entered: bool = False,
        deadline: Deadline | None = None,
    ) -> dict[str, Any]:
        """values.update. With `user_entered`, text is parsed as if typed, formulas included."""
        query = (("valueInputOption", "USER_ENTERED" if user_entered else "RAW"),)
        url = _url(f"{self._base}/values/{quote(cells, safe='')}", query)
        content = orjson.dumps({"values": rows})
        return _parse(
            await self._attempt(_Call("PUT", False, url, content, "write", deadline or _NEVER))
        )

    async def _read(
        self,
        url: httpx.URL,
        timeline: TimelineName,
        deadline: Deadline | None,
        retry: bool,
        body: bytes | None = None,
    ) -> bytes:
        call = _Call("POST" if body else "GET", True, url, body, timeline, deadline or _NEVER)
        if not retry:
            return await self._attempt(call)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, SheetsError) and e.transient),
            stop=tenacity.stop_after_attempt(READ_ATTEMPTS_MAX),
            wait=lambda state: 2 ** (state.attempt_number - 1) + unique_bits(10) / 1024,
            sleep=call.deadline.sleep,
            reraise=True,
        )
        failures: list[SheetsError] = []

        async def attempt() -> bytes:
            try:
                return await self._attempt(call)
            except SheetsError as error:
                failures.append(error)
                raise

        try:
            return await retrying(attempt)
        except SheetsError as error:
            if error.code == "deadline-expired" and len(failures) > 1:
                # What used up the time says more than that it ran out.
                raise failures[-2] from None
            raise

    async def _attempt(self, call: _Call) -> bytes:
        try:
            return await self._send(call)
        except SheetsError as error:
            self._log.emit("warn", "sheets", "request-failed", error, status=error.status or 0)
            raise

    async def _send(self, call: _Call) -> bytes:
        cached_token = self._tokens.cached()
        # The token comes first, so that a slow grant cannot bring two starts closer together.
        with anyio.move_on_after(_time_left(call.deadline)) as waiting:
            token = cached_token or await self._tokens.renewed()
            await self._pacer.timelines[call.timeline].admit()
        if waiting.cancelled_caught:
            raise SheetsError("deadline-expired")
        status, body = await self._exchange(call, token)
        if status != 401:
            self._new_tokens_rejected = 0
        if status == 200:
            # An idle poll repeats its answer, and comparing is far quicker than checking.
            if body != self._last_complete:
                self._last_complete = _complete(body)
            return self._last_complete
        error = error_from_reply(status, body)
        if status == 429:
            self.counts.throttled += 1
        elif status == 401:
            self._tokens.forget(token)
            # Any token can lapse early. If new ones keep being rejected, so will the next be.
            self._new_tokens_rejected += cached_token is None
            error.transient = self._new_tokens_rejected < NEW_TOKENS_REJECTED_MAX
        raise error

    async def _exchange(self, call: _Call, token: str) -> tuple[int, bytes]:
        left_seconds = _time_left(call.deadline)
        headers = {**COMMON_HEADERS, "authorization": f"Bearer {token}"}
        if call.body is not None:
            headers["content-type"] = "application/json"
        if call.is_read:
            self.counts.reads += 1
            timeout_seconds = self._read_limit.seconds
        else:
            self.counts.writes += 1
            timeout_seconds = self.settings.write_timeout_ms / 1000
        request = httpx.Request(call.method, call.url, content=call.body, headers=headers)
        began_seconds = monotonic_seconds()
        try:
            answer = await exchange(self._transport, request, min(timeout_seconds, left_seconds))
        except SheetsError as error:
            if error.code == "sheets-timeout" and left_seconds < timeout_seconds:
                raise SheetsError("deadline-expired", uncertain=True) from None
            if error.code == "sheets-timeout" and call.is_read:
                self._read_limit.timed_out()
            raise
        if call.is_read and answer[0] == 200:
            self._read_limit.answered(monotonic_seconds() - began_seconds)
        return answer


def _time_left(deadline: Deadline) -> float:
    if seconds := deadline.remaining_seconds():
        return seconds
    raise SheetsError("deadline-expired")


# Polls repeat one long URL, and parsing it costs more than the rest of a request.
@lru_cache(maxsize=32)
def _url(path: str, query: tuple[tuple[str, str | None], ...]) -> httpx.URL:
    given = [(name, value) for name, value in query if value is not None]
    return httpx.URL(f"{path}?{urlencode([*given, ('prettyPrint', 'false')], quote_via=quote)}")


def _bad_reply() -> SheetsError:
    return SheetsError("sheets-bad-reply", status=200, transient=True, uncertain=True)


def _complete(body: bytes) -> bytes:
    """A body that was cut short would otherwise read as a sheet with rows missing."""
    try:
        msgspec.json.decode(body, type=_AnyObject)
    except ValueError, RecursionError:
        raise _bad_reply() from None
    return body


def _parse(body: bytes) -> dict[str, Any]:
    try:
        return orjson.loads(body)  # type: ignore[no-any-return]
    except orjson.JSONDecodeError:
        raise _bad_reply() from None
