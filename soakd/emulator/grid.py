"""What a tab is made of. Rows never change, so they can be shared, cached and put back."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from soakd.emulator import schema
from soakd.emulator.errors import invalid

CELL_UNITS_MAX = 50_000
_EXACT_INTEGER_MAX = 2**53


class Formula(msgspec.Struct, frozen=True, gc=False):
    text: str


# An empty cell is "". A whole number is an int, which JSON shows as Google does.
type Plain = str | int | float | bool
type Value = Plain | Formula

# A cell's format, note and validation: a `CellData` as JSON, or "". Equal styles share a string.
type Style = str


class Row(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Neither tuple ends in an empty entry."""

    values: tuple[Value, ...] = ()
    styles: tuple[Style, ...] = ()
    has_formula: bool = False
    look: schema.DimensionProperties | None = None

    def value(self, column: int) -> Value:
        return self.values[column] if column < len(self.values) else ""

    def style(self, column: int) -> Style:
        return self.styles[column] if column < len(self.styles) else ""

    def holding(self, values: Sequence[Value], styles: Sequence[Style]) -> Row:
        kept = trimmed(values)
        return Row(kept, _shared(trimmed(styles)), Formula in map(type, kept), self.look)

    def opened(self, width: int) -> tuple[list[Value], list[Style]]:
        """Copies to change and give to `holding`, at least `width` long."""
        values, styles = self.values, self.styles
        return (
            [*values, *[""] * (width - len(values))],
            [*styles, *[""] * (width - len(styles))],
        )


BLANK_ROW = Row()


@lru_cache(maxsize=1024)
def _shared(styles: tuple[Style, ...]) -> tuple[Style, ...]:
    return styles


def trimmed[T](items: Sequence[T]) -> tuple[T, ...]:
    end = len(items)
    while end and items[end - 1] == "":
        end -= 1
    return tuple(items[:end])


def number(value: float) -> int | float:
    return int(value) if value % 1 == 0 and abs(value) <= _EXACT_INTEGER_MAX else value


def checked_text(text: str) -> str:
    if len(text) > CELL_UNITS_MAX // 2 and len(text.encode("utf-16-le")) > 2 * CELL_UNITS_MAX:
        raise invalid(
            f"Your input contains more than the maximum of {CELL_UNITS_MAX} characters"
            " in a single cell."
        )
    return text


@lru_cache(maxsize=1024)
def read_style(style: Style) -> schema.CellData:
    return msgspec.json.decode(style or "{}", type=schema.CellData)


def write_style(cell: schema.CellData) -> Style:
    kept = schema.CellData(None, cell.user_entered_format, cell.note, cell.data_validation)
    text = msgspec.json.encode(kept).decode()
    return "" if text == "{}" else sys.intern(text)


@lru_cache(maxsize=1024)
def number_format(style: Style) -> schema.NumberFormat | None:
    cell_format = read_style(style).user_entered_format
    return cell_format.number_format if cell_format else None


@lru_cache(maxsize=1024)
def inherited(style: Style) -> Style:
    """What a new neighbour of a cell gets: all but the note."""
    return write_style(msgspec.structs.replace(read_style(style), note=""))


class Box(NamedTuple):
    """Zero-based; the bottom row and the right column are outside."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    def meets(self, other: Box) -> bool:
        rows_meet = self.top < other.bottom and other.top < self.bottom
        return rows_meet and self.left < other.right and other.left < self.right


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    """All of a tab but its rows. The index and the row count in `properties` are not kept."""

    properties: schema.SheetProperties
    columns: tuple[schema.DimensionProperties | None, ...]
    basic_filter: schema.BasicFilter | None = None
    protected_ranges: tuple[schema.ProtectedRange, ...] = ()


class Tab:
    """Only `Book` changes a tab."""

    def __init__(self, sheet_id: int, setup: Setup) -> None:
        self.id = sheet_id
        self.setup = setup
        self.rows: list[Row] = []
        self.formula_rows = 0
        # No row has held a value to the right of this.
        self.widest = 0
        # Each row's unformatted values as JSON, once they have been read.
        self.encoded_rows: list[bytes | None] = []
        # Encoded answers that hold until the tab changes.
        self.answers: dict[object, bytes] = {}

    @property
    def title(self) -> str:
        return self.setup.properties.title

    @property
    def height(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return len(self.setup.columns)

    @property
    def box(self) -> Box:
        return Box(0, self.height, 0, self.width)

    def clip(self, box: Box) -> Box:
        return Box(box.top, min(box.bottom, self.height), box.left, min(box.right, self.width))

    def data_end(self, top: int, bottom: int) -> int:
        """The row after the last one with a value, among these."""
        rows = self.rows
        while bottom > top and not rows[bottom - 1].values:
            bottom -= 1
        return bottom

    def splice(self, start: int, count: int, rows: list[Row]) -> list[Row]:
        removed = self.rows[start : start + count]
        self.rows[start : start + count] = rows
        self.encoded_rows[start : start + count] = [None] * len(rows)
        if self.formula_rows:
            self.formula_rows -= sum(row.has_formula for row in removed)
        for row in rows:
            if row.values:
                self.formula_rows += row.has_formula
                self.widest = max(self.widest, len(row.values))
        return removed
