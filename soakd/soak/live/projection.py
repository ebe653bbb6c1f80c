"""Compares a tab with the oracle. It reads cells by its own rules, not by the sync's."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from soakd.soak.records import Differences
from soakd.soak.tables import Table
from soakd.soak.targets.protocol import Row, SheetLayout

Cells = list[Any]
# A row's id, and the oracle's row that it was seen to show. The oracle never changes one in place.
type _Known = tuple[Any, Row | None]
# A blank row or a tombstone.
_NOTHING: _Known = (None, None)

SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
DAY_MS = 86_400_000
DOUBLE_EXACT_MAX = 2**53


def shows(cell: Any, value: Any) -> bool:
    """Whether an unformatted cell is exactly this value."""
    if value is None:
        return bool(cell == "")
    if isinstance(value, str | bool):
        return type(cell) is type(value) and cell == value
    is_number = type(cell) in (int, float)
    if isinstance(value, datetime):
        if is_number:
            return bool(round(cell * DAY_MS) == (value - SERIAL_EPOCH) // MILLISECOND)
        return bool(cell == value.isoformat(timespec="milliseconds").replace("+00:00", "Z"))
    if isinstance(value, int) and abs(value) > DOUBLE_EXACT_MAX:
        return bool(cell == str(value))
    return is_number and float(cell) == value


def cell_at(cells: Cells, column: int | None) -> Any:
    return cells[column] if column is not None and column < len(cells) else ""


def column_of(header: Cells, field: str, layout: SheetLayout) -> int | None:
    title = layout.columns.get(field, field)
    return header.index(title) if title in header else None


def tab_title(template: str, table: Table) -> str:
    return template.replace("{entity}", table.entity).replace("{table}", table.name)


class Projection:
    def __init__(self, table: Table, layout: SheetLayout, *, is_input: bool = False) -> None:
        self.title = tab_title(layout.input_tab if is_input else layout.system_tab, table)
        self.table_name = table.name
        self._tombstone_column = (is_input and layout.status_column) or layout.tombstone_column
        self._tombstone_text = "deleted" if is_input else "TRUE"
        self._table, self._layout = table, layout
        self._columns: dict[str, int | None] = {}
        self._header = b""
        self._tombstone: int | None = None
        # Nearly every row is as it was a round ago, on both sides, and need not be read again.
        self._known: dict[bytes, _Known] = {}

    def compare(self, grid: Sequence[bytes], rows: Mapping[str, Row]) -> Differences:
        """Each row of `grid` is a JSON array of cells."""
        self._read_header(grid[0] if grid else b"[]")
        before, known = self._known, {}
        seen: set[Any] = set()
        duplicate = extra = stale = 0
        for text in grid[1:]:
            entry = known[text] = before.get(text) or self._read(text)
            if entry is _NOTHING:
                continue
            row_id, agreed = entry
            if row_id in seen:
                duplicate += 1
            elif (row := rows.get(row_id)) is None:
                extra += 1
            else:
                seen.add(row_id)
                if agreed is row:
                    continue
                if self._shows(orjson.loads(text), row):
                    known[text] = (row_id, row)
                else:
                    stale += 1
        self._known = known
        return Differences(len(rows) - len(seen), duplicate, extra, stale)

    def _read_header(self, text: bytes) -> None:
        if text != self._header:
            header, layout = orjson.loads(text), self._layout
            self._columns = {f.name: column_of(header, f.name, layout) for f in self._table.fields}
            self._tombstone = column_of(header, self._tombstone_column, layout)
            self._header, self._known = text, {}

    def _read(self, text: bytes) -> _Known:
        cells = orjson.loads(text)
        row_id, mark = cell_at(cells, self._columns["id"]), cell_at(cells, self._tombstone)
        if row_id == "":
            # A tombstone without an id is no history of anything, so it counts too.
            is_nothing = all(cell == "" for cell in cells)
        else:
            is_nothing = mark is True or mark == self._tombstone_text
        return _NOTHING if is_nothing else (row_id, None)

    def _shows(self, cells: Cells, row: Row) -> bool:
        columns = self._columns.items()
        return all(shows(cell_at(cells, column), row[name]) for name, column in columns)
