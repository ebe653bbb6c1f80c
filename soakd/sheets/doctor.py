"""Tries each API behaviour that the sync relies on, in nine requests, on tabs that it removes."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
import orjson

from soakd.core.clock import Deadline
from soakd.core.errors import Refusal
from soakd.sheets import scratch
from soakd.sheets.client import SheetsClient
from soakd.sheets.errors import SheetsError
from soakd.sheets.ranges import a1, column_letters
from soakd.sheets.scratch import FINAL_ROWS, Scratch

Json = dict[str, Any]
Rows = list[list[Any]]

CLAIMS = {
    "key": "the key is accepted",
    "access": "the spreadsheet can be read",
    "tabs": "tabs can be made, formatted and written",
    "batch": "a fenced batch is accepted",
    "fence": "a marker cannot be added twice",
    "atomic": "a refused batch changes nothing",
    "values": "text, numbers, booleans and dates come back exactly",
    "writes": "rows are inserted and cells are written where asked",
    "pre-images": "a copy in a batch holds the row as it was before the write",
    "stamp": "a batch can copy the name of the one before it, and leave its own",
    "reply": "the reply to a batch shows the state after it",
    "grid-size": "a read says how large the tab is",
    "tags": "a tag follows its row through an insert and a sort",
    "markers": "markers are listed, and can be pruned",
    "filter": "a row that a filter hides is copied rightly or not at all",
    "clean-up": "tabs and markers can be removed",
}
TIDY_SECONDS = 10

_LAYOUT = "sheets(properties(sheetId,title)),developerMetadata(metadataId,metadataKey)"
_SNAPSHOT = (
    "updatedSpreadsheet(sheets(properties(sheetId,title),data(rowData(values(effectiveValue)))))"
)


@dataclass(frozen=True)
class Check:
    """`detail` is for the terminal only: it can hold the service account's address."""

    name: str
    ok: bool
    detail: str


async def examine(client: SheetsClient, deadline: Deadline | None = None) -> list[Check]:
    """Stops at a refused request that the rest depend on. Passing trouble is raised instead."""
    examination = _Examination(client, deadline or Deadline(math.inf))
    try:
        await examination.conduct()
    except SheetsError as error:
        _raise_if_passing(error)
        examination.note_refusal(error)
    finally:
        await examination.tidy()
    return sorted(examination.checks, key=lambda check: list(CLAIMS).index(check.name))


def require_healthy(checks: Iterable[Check]) -> None:
    for check in checks:
        if not check.ok:
            raise Refusal("doctor-failed", f"the {check.name} check failed: {check.detail}")


def _raise_if_passing(error: SheetsError) -> None:
    if error.transient or error.code == "deadline-expired":
        raise error


class _Examination:
    def __init__(self, client: SheetsClient, deadline: Deadline) -> None:
        self.checks: list[Check] = []
        self._client = client
        self._deadline = deadline
        self._scratch = Scratch()
        self._may_have_tabs = False
        # The check that fails if the next request is refused.
        self._stage = "access"

    async def conduct(self) -> None:
        await self._create_tabs()
        self._stage = "batch"
        reply = await self._write(self._scratch.fenced_batch(), _SNAPSHOT)
        self._note("batch")
        await self._check_fence()
        await self._check_cells(reply)
        await self._check_tags()
        await self._check_markers()
        await self._check_filter()
        await self._remove_tabs()

    def note_refusal(self, error: SheetsError) -> None:
        detail = error.message
        if error.code == "sheets-forbidden":
            detail = f"share the spreadsheet with {self._client.settings.key.email} as an editor"
        elif error.code == "sheets-rejected":
            # It can quote the scratch cells only.
            detail += f" with {error.status}: {error.google_message}"
        if error.code in ("sheets-key-rejected", "sheets-unauthenticated"):
            self._stage = "key"
            self.checks = [check for check in self.checks if check.name != "key"]
        elif self._stage == "access":
            self._note("key")
        self.checks.append(Check(self._stage, False, detail))

    async def tidy(self) -> None:
        """One try, even if cancelled. What stays is hidden, and the next examination removes it."""
        if self._may_have_tabs:
            self._deadline = self._deadline.within(TIDY_SECONDS)
            with anyio.CancelScope(shield=True), suppress(SheetsError):
                await self._write(self._scratch.removal())

    async def _create_tabs(self) -> None:
        # Without retries, so that somebody with no network hears of it at once.
        layout = await self._client.get(fields=_LAYOUT, deadline=self._deadline, retry=False)
        self._note("key")
        self._note("access")
        leftovers = [
            *map(scratch.remove_tab, _scratch_tabs(layout)),
            *(scratch.remove_metadata(metadataId=each) for each in _scratch_markers(layout)),
        ]
        self._stage, self._may_have_tabs = "tabs", True
        try:
            await self._write({"requests": leftovers + self._scratch.creation()})
        except SheetsError as error:
            self._may_have_tabs = error.uncertain
            raise
        self._note("tabs")

    async def _check_fence(self) -> None:
        self._stage = "fence"
        try:
            await self._write(self._scratch.repeated_batch())
        except SheetsError as error:
            if error.status != 400:
                raise
            is_named = error.request_index == 1
            self._note("fence", None if is_named else "the refusal does not name the request")
        else:
            self._note("fence", "a repeated batch was applied again")

    async def _check_cells(self, reply: Json) -> None:
        self._stage = "values"
        ranges = [a1(self._scratch.title), a1(self._scratch.receipts_title)]
        raw = await self._client.batch_get_raw(ranges, deadline=self._deadline)
        answers: list[Json] = [*orjson.loads(raw).get("valueRanges", ()), {}, {}]
        tab, receipts = answers[:2]
        rows: Rows = tab.get("values") or [[]]
        if self.checks[-1].ok:
            is_void = scratch.SENTINEL not in rows[0]
            self._note("atomic", None if is_void else "the write before the fence was kept")
        typed = next((row for row in rows if row[:1] == scratch.TYPED[:1]), [])
        self._compare("values", typed, scratch.TYPED)
        self._compare("writes", [row[:2] for row in rows], [row[:2] for row in FINAL_ROWS])
        copies: Rows = receipts.get("values", [])
        self._compare("pre-images", copies[:3], [typed, [], scratch.OVERWRITTEN])
        stamps = [*copies[3:], rows[0][: len(scratch.HEADER)]]
        self._compare("stamp", stamps, [scratch.CONTROL, scratch.HEADER, scratch.STAMPED_HEADER])
        self._compare("reply", _rows_in(reply, self._scratch.receipts_id), copies)
        whole = f"A1:{column_letters(scratch.COLUMNS - 1)}{len(FINAL_ROWS)}"
        self._compare("grid-size", _cells_of(tab), whole)

    async def _check_tags(self) -> None:
        self._stage = "tags"
        by_tag = {"developerMetadataLookup": {"metadataId": self._scratch.tag}}
        filters: list[Json] = [{"a1Range": a1(self._scratch.title)}, by_tag]
        raw = await self._client.batch_get_by_filter_raw(filters, deadline=self._deadline)
        found = {
            "tag" if "developerMetadataLookup" in echo else "tab": _cells_of(
                match.get("valueRange", {})
            ).partition(":")[0]
            for match in orjson.loads(raw).get("valueRanges", ())
            for echo in match.get("dataFilters", ())
        }
        self._compare("tags", found, {"tab": "A1", "tag": f"A{scratch.TAGGED_ROW + 1}"})

    async def _check_markers(self) -> None:
        self._stage = "markers"
        listed = _scratch_markers(await self._client.get(fields=_LAYOUT, deadline=self._deadline))
        if self._scratch.marker not in listed:
            self._note("markers", "a marker is missing, or does not have the id that it was given")
        else:
            is_pruned = self._scratch.old_marker not in listed
            self._note("markers", None if is_pruned else "a deleted marker is still there")

    async def _check_filter(self) -> None:
        self._stage = "filter"
        try:
            reply = await self._write(self._scratch.filtered_batch(), _SNAPSHOT)
        except SheetsError as error:
            # The sync holds back the right tab only if it can tell what was refused, and why.
            if not error.is_filtered_row or error.request_index != 1:
                raise
            self._note("filter")
            return
        row = FINAL_ROWS.index(scratch.INSERTED)
        copied = _rows_in(reply, self._scratch.receipts_id)[1:2]
        written = _rows_in(reply, self._scratch.sheet_id)[row : row + 1]
        self._compare("filter", copied + written, [scratch.INSERTED, scratch.UNDER_FILTER])

    async def _remove_tabs(self) -> None:
        self._stage = "clean-up"
        body = self._scratch.removal() | {"includeSpreadsheetInResponse": True}
        after = (await self._write(body, f"updatedSpreadsheet({_LAYOUT})")).get(
            "updatedSpreadsheet"
        )
        self._may_have_tabs = False
        is_clean = (
            after
            and self._scratch.sheet_id not in _scratch_tabs(after)
            and not _scratch_markers(after)
        )
        self._note("clean-up", None if is_clean else "the doctor's tabs or markers may remain")

    async def _write(self, body: Json, fields: str = "spreadsheetId") -> Json:
        return await self._client.batch_update(body, fields=fields, deadline=self._deadline)

    def _compare(self, name: str, found: object, expected: object) -> None:
        # As JSON, because in Python True equals 1.
        texts = [
            orjson.dumps(each, option=orjson.OPT_SORT_KEYS).decode() for each in (expected, found)
        ]
        self._note(name, None if texts[0] == texts[1] else f"expected {texts[0]}, got {texts[1]}")

    def _note(self, name: str, problem: str | None = None) -> None:
        self.checks.append(Check(name, problem is None, problem or CLAIMS[name]))


def _scratch_tabs(layout: Json) -> list[int]:
    tabs = (sheet.get("properties", {}) for sheet in layout.get("sheets", ()))
    return [tab.get("sheetId", 0) for tab in tabs if scratch.TITLE.fullmatch(tab.get("title", ""))]


def _scratch_markers(layout: Json) -> list[int]:
    markers = layout.get("developerMetadata", ())
    return [m.get("metadataId", 0) for m in markers if m.get("metadataKey") == scratch.METADATA_KEY]


def _cells_of(value_range: Json) -> str:
    return str(value_range.get("range", "")).rpartition("!")[2]


def _rows_in(reply: Json, sheet_id: int) -> Rows:
    """A tab in a batch's reply, in the shape that a read of values has."""
    rows = [
        [next(iter(cell.get("effectiveValue", {}).values()), "") for cell in row.get("values", ())]
        for sheet in reply.get("updatedSpreadsheet", {}).get("sheets", ())
        if sheet.get("properties", {}).get("sheetId") == sheet_id
        for data in sheet.get("data", ())
        for row in data.get("rowData", ())
    ]
    for row in rows:
        while row and row[-1] == "":
            row.pop()
    return rows
