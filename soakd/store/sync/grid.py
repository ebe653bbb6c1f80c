"""A tab as last read: columns by header, rows by id."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import compress, count
from operator import ne

from soakd.store.sync.cells import Cell, to_text
from soakd.store.sync.layout import STAMP_COLUMN
from soakd.store.sync.snapshot import BLANK_ROW, Row, cell_at, decode_row, encode_row, set_cell

# Blank rows, and those without an id, are filed under this one.
NO_ID = ""

# Row, column, value.
Patch = tuple[int, int, Cell]


def header_names(header: Sequence[Cell]) -> list[str]:
    names = (to_text(cell).strip().lower() for cell in header)
    return [STAMP_COLUMN if name.startswith(STAMP_COLUMN) else name for name in names]


def stamp_in(header: Sequence[Cell]) -> str:
    stamps = (to_text(cell) for cell in header if to_text(cell).startswith(STAMP_COLUMN))
    return next(stamps, "").removeprefix(STAMP_COLUMN).strip()


class Positions:
    """The rows that have each id. Nearly every id has one, which is kept without a list."""

    def __init__(self) -> None:
        self._rows: dict[str, int | list[int]] = {}

    def __contains__(self, row_id: str) -> bool:
        return row_id in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def of(self, row_id: str) -> list[int]:
        found = self._rows.get(row_id, ())
        return [found] if isinstance(found, int) else sorted(found)

    def add(self, row_id: str, position: int) -> None:
        found = self._rows.get(row_id)
        if isinstance(found, list):
            found.append(position)
        else:
            self._rows[row_id] = position if found is None else [found, position]

    def remove(self, row_id: str, positions: Container[int]) -> None:
        if kept := [each for each in self.of(row_id) if each not in positions]:
            self._rows[row_id] = kept
        else:
            del self._rows[row_id]


class Grid:
    """`names` are the columns that we know, the id's first. Row 0 is the header."""

    def __init__(self, names: Sequence[str], id_of: Callable[[Cell], str] = to_text) -> None:
        self.names = list(names)
        self.id_of = id_of
        self.header: list[str] = []
        # Where each of `names` is, if the header has it exactly once.
        self.columns: dict[str, int] = {}
        self.rows: list[Row] = []
        self.ids: list[str] = []
        self.positions = Positions()

    def cells(self, position: int) -> list[Cell]:
        """The known columns of one row, in the order of `names`."""
        row = decode_row(self.rows[position])
        row.extend([""] * (len(self.header) - len(row)))
        return [row[index] for index in self.columns.values()]

    def missing(self) -> list[str]:
        return [name for name in self.names if name not in self.columns]

    def load(self, rows: list[Row]) -> list[str]:
        """Returns the ids whose rows came, went or changed. A row that only moved is no change."""
        rows = rows or [BLANK_ROW]
        header = header_names(decode_row(rows[0]))
        if self.rows and header == self.header:
            self.rows[0] = rows[0]
            return self._update(rows)
        before = list(self.positions)
        self.header = header
        self.columns = {
            name: self.header.index(name.lower())
            for name in self.names
            if self.header.count(name.lower()) == 1
        }
        self.rows, self.ids, self.positions = rows[:1], [NO_ID], Positions()
        return before + self._update(rows)

    def _update(self, rows: list[Row]) -> list[str]:
        old, ids, positions = self.rows, self.ids, self.positions
        differing = list(compress(count(), map(ne, old, rows, strict=False)))
        leaving = [*differing, *range(len(rows), len(old))]
        left: dict[bytes, list[str]] = {}
        for position in leaving:
            left.setdefault(bytes(old[position]), []).append(ids[position])
        gone = set(leaving)
        for row_id in dict.fromkeys(ids[position] for position in leaving):
            positions.remove(row_id, gone)

        ids[len(rows) :] = []
        ids.extend([NO_ID] * (len(rows) - len(ids)))
        id_column = self.columns.get(self.names[0])
        changed = []
        for position in (*differing, *range(len(old), len(rows))):
            if left and (moved := left.get(bytes(rows[position]))):
                row_id = moved.pop()
            else:
                cell = "" if id_column is None else cell_at(decode_row(rows[position]), id_column)
                changed.append(row_id := self.id_of(cell))
            ids[position] = row_id
            positions.add(row_id, position)
        self.rows = rows
        return changed + [row_id for unmatched in left.values() for row_id in unmatched]


def patched(rows: list[Row], patches: Iterable[Patch]) -> list[Row]:
    """A copy of `rows` with these cells set, longer if need be."""
    changed: dict[int, list[Cell]] = {}
    for position, column, cell in patches:
        if position not in changed:
            changed[position] = decode_row(rows[position]) if position < len(rows) else []
        set_cell(changed[position], column, cell)
    rows = rows + [BLANK_ROW] * (max(changed, default=0) + 1 - len(rows))
    for position, cells in changed.items():
        rows[position] = encode_row(cells)
    return rows
