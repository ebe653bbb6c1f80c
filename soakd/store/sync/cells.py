"""Field values as cells, and cells as field values."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from soakd.store.errors import StoreError
from soakd.store.fields import Field
from soakd.store.sync.spellings import Unreadable, read_moment, read_number, read_truth

# What an unformatted read gives. A blank cell is "".
Cell = str | float | bool

EXACT_INTEGER_MAX = 2**53
# Sheets keeps 15 digits of a typed number.
TYPED_DIGITS_LIMIT = 1e15
CELL_UNITS_MAX = 50_000
TOO_LONG = "#TOO LONG FOR A CELL"

_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)
_DAY = timedelta(days=1)
_DAY_MS = 86_400_000
_FORMULA_ERROR = re.compile(r"#(NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|N/A|ERROR!)( \(.*)?", re.S)
_ROUNDED = "a number this long has been rounded; type it with an apostrophe in front"


def same(one: Cell | None, other: Cell | None) -> bool:
    """Python takes True for 1.0, and a sheet does not."""
    return one == other and type(one) is type(other)


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_vacant(row: Iterable[Cell]) -> bool:
    """An unticked checkbox reads as FALSE."""
    return all(cell is False or is_blank(cell) for cell in row)


def is_error(cell: Cell) -> bool:
    return isinstance(cell, str) and _FORMULA_ERROR.fullmatch(cell) is not None


def fits(text: str) -> bool:
    return len(text) * 2 <= CELL_UNITS_MAX or len(text.encode("utf-16-le")) <= CELL_UNITS_MAX * 2


def to_cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value if fits(value) else TOO_LONG
    if isinstance(value, (bool, float)):
        return value
    if value is None:
        return ""
    if isinstance(value, int):
        return float(value) if abs(value) <= EXACT_INTEGER_MAX else str(value)
    serial: float = (value - _DAY_ZERO) / _DAY
    return serial


def to_text(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell


def from_cell(field: Field, cell: Cell) -> Any:
    """The value that a person meant, or Unreadable."""
    if cell == "" or (field.type is not str and is_blank(cell)):
        if field.nullable:
            return None
        raise Unreadable("a value is required")
    if isinstance(cell, str) and cell.startswith("#"):
        if is_error(cell):
            raise Unreadable("the formula gives an error")
        if cell == TOO_LONG:
            raise Unreadable("this stands for a value that does not fit in a cell")
    try:
        return field.check(_READERS[field.type](cell))
    except StoreError, OverflowError:
        raise Unreadable("out of range") from None


def alike(field: Field, one: Cell, other: Cell) -> bool:
    """Whether two cells are the same, or two spellings of one value."""
    if same(one, other):
        return True
    return same(_respelled(field, one), _respelled(field, other))


def value_or_cell(field: Field | None, cell: Cell) -> Any:
    """For showing a cell to the application, readable or not."""
    if field is None:
        return cell
    try:
        return from_cell(field, cell)
    except Unreadable:
        return None if cell == "" and field.type is not str else cell


def _respelled(field: Field, cell: Cell) -> Cell:
    try:
        return to_cell(from_cell(field, cell))
    except Unreadable:
        return cell


def _read_text(cell: Cell) -> str:
    if isinstance(cell, float) and abs(cell) >= TYPED_DIGITS_LIMIT:
        raise Unreadable(_ROUNDED)
    return to_text(cell)


def _read_decimal(cell: Cell, *, whole: bool) -> Decimal | float:
    if isinstance(cell, bool):
        raise Unreadable("not a number")
    return read_number(cell, whole=whole) if isinstance(cell, str) else cell


def _read_integer(cell: Cell) -> int:
    number = _read_decimal(cell, whole=True)
    if number != int(number):
        raise Unreadable("not a whole number")
    # 2^53 itself may have been typed as 2^53 + 1.
    if isinstance(number, float) and abs(number) >= EXACT_INTEGER_MAX:
        raise Unreadable(_ROUNDED)
    return int(number)


def _read_moment(cell: Cell) -> datetime:
    if isinstance(cell, float):
        return _DAY_ZERO + timedelta(milliseconds=round(cell * _DAY_MS))
    return read_moment(to_text(cell))


_READERS: dict[type, Callable[[Cell], Any]] = {
    str: _read_text,
    int: _read_integer,
    float: lambda cell: float(_read_decimal(cell, whole=False)),
    bool: lambda cell: read_truth(to_text(cell)),
    datetime: _read_moment,
}
