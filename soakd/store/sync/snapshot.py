"""Google's answers, decoded no further than needed: a row stays JSON until somebody asks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from soakd.store.sync.cells import Cell

Row = msgspec.Raw
BLANK_ROW = Row(b"[]")

decode_row = msgspec.json.Decoder(list[Cell]).decode
_decode_rows = msgspec.json.Decoder(list[Row]).decode
_RANGE = re.compile(
    r"(?P<title>.*)![A-Z]*(?P<top>[0-9]+)(:(?P<right>[A-Z]*)(?P<end>[0-9]+))?", re.S
)


def encode_row(cells: list[Cell]) -> Row:
    return Row(msgspec.json.encode(cells))


def cell_at(cells: list[Cell], index: int) -> Cell:
    """Reads leave out a row's trailing blanks."""
    return cells[index] if index < len(cells) else ""


def set_cell(cells: list[Cell], index: int, cell: Cell) -> None:
    cells.extend([""] * (index + 1 - len(cells)))
    cells[index] = cell


class TabValues(msgspec.Struct):
    """One whole tab. The range that Google echoes is the size of its grid."""

    range: str = ""
    values: msgspec.Raw = BLANK_ROW

    def rows(self) -> list[Row]:
        return _decode_rows(self.values)

    def title(self) -> str:
        title = self._parts()["title"]
        return title[1:-1].replace("''", "'") if title.startswith("'") else title

    def first_row(self) -> int:
        return int(self._parts()["top"]) - 1

    def size(self) -> tuple[int, int]:
        """Rows and columns."""
        parts = self._parts()
        columns = 0
        for letter in parts["right"] or "A":
            columns = columns * 26 + ord(letter) - ord("A") + 1
        return int(parts["end"] or 1), columns

    def _parts(self) -> re.Match[str]:
        found = _RANGE.fullmatch(self.range)
        if found is None:
            raise msgspec.ValidationError("not a range")
        return found


@dataclass
class Snapshot:
    """Every tab at one moment, by title. `tags` has the tab and row of each tag that was found."""

    tabs: dict[str, TabValues]
    tags: dict[int, tuple[str, int]] = field(default_factory=dict)
    tags_asked: frozenset[int] = frozenset()


class _Values(msgspec.Struct, rename="camel"):
    value_ranges: list[TabValues]


class _Match(msgspec.Struct, rename="camel"):
    value_range: TabValues | None = None
    data_filters: list[dict[str, Any]] = []


class _Matches(msgspec.Struct, rename="camel"):
    value_ranges: list[_Match] = []


def from_ranges(body: bytes, titles: list[str]) -> Snapshot:
    tabs = msgspec.json.decode(body, type=_Values).value_ranges
    return Snapshot(dict(zip(titles, tabs, strict=True)))


def from_filters(body: bytes, titles: list[str], tags: list[int]) -> Snapshot:
    """Matches come in no promised order, each with the filters that chose it."""
    asked = {title.lower(): title for title in titles}
    snapshot = Snapshot({}, tags_asked=frozenset(tags))
    for match in msgspec.json.decode(body, type=_Matches).value_ranges:
        if (values := match.value_range) is None:
            continue
        title = asked.get(values.title().lower(), "")
        for data_filter in match.data_filters:
            if lookup := data_filter.get("developerMetadataLookup"):
                snapshot.tags[lookup["metadataId"]] = (title, values.first_row())
            else:
                snapshot.tabs[title] = values
    if snapshot.tabs.keys() != set(titles):
        raise msgspec.ValidationError("a tab is missing from the answer")
    return snapshot


REPLY_FIELDS = (
    "updatedSpreadsheet(sheets(properties(sheetId,title),data(rowData(values(effectiveValue)))))"
)


def sheets_in_reply(reply: Mapping[str, Any]) -> dict[int, list[list[Cell]]]:
    """The rows that a batchUpdate returned, by sheet id."""
    return {
        sheet.get("properties", {}).get("sheetId", 0): [
            [_effective(cell) if cell else "" for cell in row.get("values", ())]
            for data in sheet.get("data", ())
            for row in data.get("rowData", ())
        ]
        for sheet in reply.get("updatedSpreadsheet", {}).get("sheets", ())
    }


def _effective(cell: Mapping[str, Any]) -> Cell:
    value = cell.get("effectiveValue", {})
    if "numberValue" in value:
        return float(value["numberValue"])
    if "errorValue" in value:
        return "#ERROR!"
    return value.get("boolValue", value.get("stringValue", ""))  # type: ignore[no-any-return]
