"""The sheet format: which tabs and columns there are, who owns them, and how they are made."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from soakd.core.streams import unique_bits
from soakd.store.errors import StoreError
from soakd.store.schema import Schema
from soakd.store.sync import requests
from soakd.store.sync.requests import Request

FORMAT_VERSION = 1
RECEIPTS = "__soakd_receipts"
DELETED_COLUMN = "__typed_sheets_deleted"
STATUS_COLUMN = "__typed_sheets_status"
# A Conflicts column whose header goes on to name the last batch.
STAMP_COLUMN = "__typed_sheets_batch"
TAB_KINDS = ("System", "Input", "Conflicts")

OWNER_ID = 1_899_999_999
OWNER_KEY = "soakd-owner"
MARKER_KEY = "soakd-batch"
# Keys count against 30,000 characters of metadata for each tab.
TAG_KEY = "~s"

SPARE_ROWS = 50
TITLE_LENGTH_MAX = 100
LAYOUT_FIELDS = (
    "sheets(properties(sheetId,title,hidden,gridProperties(rowCount,columnCount)),basicFilter),"
    "developerMetadata(metadataId,metadataKey,metadataValue)"
)

# Plain text keeps Sheets from turning a typed 1/2 into a date, or 007 into 7.
_NUMBER_FORMATS = {
    str: {"type": "TEXT"},
    int: {"type": "NUMBER", "pattern": "0"},
    datetime: {"type": "DATE_TIME", "pattern": "yyyy-mm-dd hh:mm:ss.000"},
}
_WORDS = {
    str: "Text",
    int: "A whole number",
    float: "A number",
    bool: "TRUE or FALSE",
    datetime: "A date and time in UTC",
}


class Column(NamedTuple):
    name: str
    kind: type = object
    note: str = ""


def tab_name(entity: str, kind: str) -> str:
    return f"{entity}_{kind}"


def system_columns(schema: Schema) -> list[Column]:
    note = f"A copy of the database. Changes here are undone: edit {schema.name}_Input instead."
    _, *fields = schema.fields.values()
    columns = [Column(field.name, field.type) for field in fields]
    return [Column("id", str, note), *columns, Column(DELETED_COLUMN, bool)]


def input_columns(schema: Schema) -> list[Column]:
    note = (
        "Edit any cell, or add a row with a new id. Sort and filter as you like, but keep this "
        "header. A row that you delete comes back: only the application deletes."
    )
    _, *fields = schema.fields.values()
    columns = [
        Column(each.name, each.type, _WORDS[each.type] + (", or blank." if each.nullable else "."))
        for each in fields
    ]
    status = Column(STATUS_COLUMN, str, "Says why a value was not taken. Do not type here.")
    return [Column("id", str, note), *columns, status]


CONFLICT_COLUMNS = [
    Column("conflict_id", str, "Typed values that the database did not take."),
    Column("entity_id", str),
    Column("field", str),
    Column("sheet_value"),
    Column("store_value"),
    Column("reason", str),
    Column("recorded_at", datetime),
    Column("status", str),
    Column("resolution", str, "Type sheet to take sheet_value, or store to keep the database's."),
    Column(STAMP_COLUMN, str, "Tells the sync when an older version has been restored."),
]


class Sheet(NamedTuple):
    id: int
    title: str
    cell_count: int
    hidden: bool
    filter: Any


@dataclass
class Layout:
    """The answer to a spreadsheets.get of LAYOUT_FIELDS. `markers` maps ids to batch numbers."""

    sheets: list[Sheet]
    owner: str | None
    markers: dict[int, int]

    @classmethod
    def from_reply(cls, reply: Mapping[str, Any]) -> Layout:
        layout = cls([], None, {})
        for sheet in reply.get("sheets", ()):
            about, grid = sheet["properties"], sheet["properties"].get("gridProperties", {})
            size = grid.get("rowCount", 0) * grid.get("columnCount", 0)
            hidden, basic_filter = about.get("hidden", False), sheet.get("basicFilter")
            layout.sheets.append(
                Sheet(about.get("sheetId", 0), about["title"], size, hidden, basic_filter)
            )
        for metadata in reply.get("developerMetadata", ()):
            value = metadata.get("metadataValue", "")
            if metadata.get("metadataId") == OWNER_ID:
                layout.owner = value
            elif metadata.get("metadataKey") == MARKER_KEY and value.isdecimal():
                layout.markers[metadata["metadataId"]] = int(value)
        return layout

    def find(self, name: str, known_id: int | None = None) -> Sheet | None:
        """The tab of that title or, if it was renamed, the one that had it."""
        titled = (sheet for sheet in self.sheets if sheet.title.lower() == name.lower())
        renamed = (sheet for sheet in self.sheets if sheet.id == known_id)
        return next(titled, None) or next(renamed, None)

    def check_owner(self, database_id: str, names: Iterable[str], *, synced_before: bool) -> None:
        if self.owner is None:
            if not synced_before and any(map(self.find, names)):
                raise _in_use("already has tabs with the names that this database needs")
            return
        version, _, owner = self.owner.partition(":")
        if owner != database_id:
            raise _in_use("belongs to another database")
        if version != str(FORMAT_VERSION):
            raise StoreError("unsupported-version", "a later release of soakd wrote this sheet")

    def claim(self, database_id: str) -> Request:
        """Of two databases that claim at once, the id lets one through."""
        self.owner = f"{FORMAT_VERSION}:{database_id}"
        return requests.mark_spreadsheet(OWNER_ID, OWNER_KEY, self.owner)

    def add_tab(self, title: str, columns: Sequence[Column], *, guarded: bool) -> list[Request]:
        """Without columns it is a hidden tab. People are warned before they edit a guarded one."""
        sheet = Sheet(unique_bits(30) + 1, title, 0, not columns, None)
        self.sheets.append(sheet)
        grid = {"rowCount": 1 + SPARE_ROWS, "columnCount": len(columns) or 8}
        if columns:
            grid["frozenRowCount"] = 1
        about = {"sheetId": sheet.id, "title": title, "hidden": sheet.hidden}
        made: list[Request] = [{"addSheet": {"properties": about | {"gridProperties": grid}}}]
        if guarded:
            guard = {"range": {"sheetId": sheet.id}, "warningOnly": True}
            made.append({"addProtectedRange": {"protectedRange": guard}})
        return made + (header_requests(sheet.id, 0, columns) if columns else [])


def _in_use(problem: str) -> StoreError:
    advice = "use another one, or remove its tabs with remove_tabs (soakd run --cleanup-only)"
    return StoreError("spreadsheet-in-use", f"the spreadsheet {problem}: {advice}")


def header_requests(sheet_id: int, start: int, columns: Sequence[Column]) -> list[Request]:
    """Names, formats and widens the columns from `start` on."""
    made = []
    cells = []
    for index, column in enumerate(columns, start):
        area = {"sheetId": sheet_id, "startColumnIndex": index, "endColumnIndex": index + 1}
        number_format = _NUMBER_FORMATS.get(column.kind)
        cell = {"userEnteredFormat": {"numberFormat": number_format}} if number_format else {}
        mask = "userEnteredFormat.numberFormat"
        made.append({"repeatCell": {"range": area, "cell": cell, "fields": mask}})
        cells.append(
            {
                "userEnteredValue": {"stringValue": column.name},
                "userEnteredFormat": {"textFormat": {"bold": True}},
                "note": column.note,
            }
        )
    span = {"dimension": "COLUMNS", "startIndex": start, "endIndex": start + len(columns)}
    width = {"properties": {"pixelSize": 170}, "fields": "pixelSize"}
    mask = "userEnteredValue,userEnteredFormat.textFormat,note"
    return [
        *made,
        {"updateDimensionProperties": {"range": {"sheetId": sheet_id, **span}, **width}},
        requests.write_rows(sheet_id, 0, start, [{"values": cells}], mask),
    ]
