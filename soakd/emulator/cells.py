"""The batchUpdate kinds that write cells."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from soakd.emulator import a1, grid, masks, references, requests
from soakd.emulator.book import Book
from soakd.emulator.dimensions import change_rows, grow
from soakd.emulator.errors import invalid
from soakd.emulator.filters import hidden_rows
from soakd.emulator.formulas import CellError, result
from soakd.emulator.grid import Box, Formula, Row, Style, Tab, Value
from soakd.emulator.schema import CellData, ExtendedValue, GridRange, RowData

_NO_CELL = CellData()
_STYLE_FIELDS = ("userEnteredFormat", "note", "dataValidation")
# Which parts of a style each kind of paste carries.
_PASTED_STYLE = {
    "PASTE_NORMAL": "*",
    "PASTE_NO_BORDERS": "*",
    "PASTE_FORMAT": "userEnteredFormat",
    "PASTE_DATA_VALIDATION": "dataValidation",
}


def _value(given: ExtendedValue | None) -> Value:
    if given is None:
        return ""
    text, number, truth = given.string_value, given.number_value, given.bool_value
    formula = given.formula_value
    if (text, number, truth, formula).count(None) < 3:
        raise invalid("Invalid value (oneof), oneof field 'value' is already set.")
    if given.error_value:
        raise invalid("An error value cannot be entered.")
    if text is not None:
        return grid.checked_text(text)
    if number is not None:
        if number - number != 0:
            raise invalid("A number must be finite.")
        return grid.number(number)
    if formula:
        return Formula(grid.checked_text(formula if formula[0] == "=" else f"={formula}"))
    return "" if truth is None else truth


@lru_cache(maxsize=1024)
def _restyled(old: Style, new: Style, fields: str) -> Style:
    mask = masks.parse(fields, CellData)
    return grid.write_style(masks.merged(grid.read_style(old), grid.read_style(new), mask))


@lru_cache(maxsize=64)
def _touches(fields: str) -> tuple[bool, bool]:
    """Whether a mask covers values, and whether it covers styles."""
    mask = masks.for_update(fields, CellData)
    return masks.wants(mask, "userEnteredValue"), any(masks.wants(mask, n) for n in _STYLE_FIELDS)


def _written(row: Row, left: int, cells: Sequence[CellData], fields: str) -> Row:
    sets_values, sets_styles = _touches(fields)
    right = left + len(cells)
    values, styles = row.opened(right)
    if sets_values:
        values[left:right] = [_value(cell.user_entered_value) for cell in cells]
    if sets_styles:
        for column, cell in enumerate(cells, left):
            is_styled = cell.user_entered_format or cell.note or cell.data_validation
            new = grid.write_style(cell) if is_styled else ""
            styles[column] = _restyled(styles[column], new, fields)
    return row.holding(values, styles)


def _write(book: Book, tab: Tab, top: int, left: int, rows: Sequence[RowData], fields: str) -> None:
    new = [
        _written(tab.rows[index], left, row.values, fields) for index, row in enumerate(rows, top)
    ]
    book.splice(tab, top, len(new), new)


def _inside(book: Book, grid_range: GridRange) -> tuple[Tab, Box]:
    tab, box = book.locate(grid_range)
    a1.require_start_inside(tab, box)
    return tab, tab.clip(box)


def update_cells(book: Book, request: requests.UpdateCells) -> None:
    _touches(request.fields)
    rows = request.rows
    if request.range and not request.start:
        tab, box = _inside(book, request.range)
    elif request.start and not request.range:
        tab = book.tab(request.start.sheet_id)
        box = Box(request.start.row_index, tab.height, request.start.column_index, tab.width)
        for noun, index, size in (("row", box.top, box.bottom), ("column", box.left, box.right)):
            if index < 0:
                raise invalid(f"GridCoordinate.{noun}Index must be >= 0")
            if index >= size:
                raise invalid(
                    f"GridCoordinate.{noun}Index[{index}] is after last {noun} in grid[{size - 1}]"
                )
    else:
        raise invalid("Exactly one of start and range must be set.")
    width = max((len(row.values) for row in rows), default=0)
    for noun, end, limit in (
        ("row", box.top + len(rows), box.bottom),
        ("column", box.left + width, box.right),
    ):
        if end > limit:
            raise invalid(
                f"Attempting to write {noun}: {limit},"
                f" beyond the last requested {noun} of: {limit - 1}"
            )
    if request.range:
        blanks = (_NO_CELL,) * box.width
        rows = tuple(RowData(row.values + blanks[len(row.values) :]) for row in rows)
        change_rows(
            book,
            tab,
            box.top + len(rows),
            box.bottom,
            lambda row: _written(row, box.left, blanks, request.fields),
        )
    _write(book, tab, box.top, box.left, rows, request.fields)


def append_cells(book: Book, request: requests.AppendCells) -> None:
    _touches(request.fields)
    tab = book.tab(request.sheet_id)
    top = tab.data_end(0, tab.height)
    if book.switches.formats_count_as_data:
        styled = (
            index + 1 for index in range(tab.height - 1, top - 1, -1) if tab.rows[index].styles
        )
        top = next(styled, top)
    width = max((len(row.values) for row in request.rows), default=0)
    grow(book, tab, top + len(request.rows), width)
    _write(book, tab, top, 0, request.rows, request.fields)


def _fill(book: Book, tab: Tab, box: Box, cell: CellData, fields: str, skipped: set[int]) -> None:
    cells = (cell,) * box.width
    for is_skipped, group in groupby(range(box.top, box.bottom), skipped.__contains__):
        if not is_skipped:
            run = list(group)
            change_rows(
                book, tab, run[0], run[-1] + 1, lambda row: _written(row, box.left, cells, fields)
            )


def repeat_cell(book: Book, request: requests.RepeatCell) -> None:
    sets_values, _ = _touches(request.fields)
    tab, box = _inside(book, request.range)
    hidden = hidden_rows(book, tab, box.top, box.bottom)
    _fill(book, tab, box, request.cell, request.fields, hidden)
    if sets_values and isinstance(formula := _value(request.cell.user_entered_value), Formula):
        for index in sorted(set(range(box.top, box.bottom)) - hidden):
            values, styles = tab.rows[index].opened(box.right)
            values[box.left : box.right] = [
                references.copied(formula, index - box.top, right) for right in range(box.width)
            ]
            book.splice(tab, index, 1, [tab.rows[index].holding(values, styles)])


def set_data_validation(book: Book, request: requests.SetDataValidation) -> None:
    tab, box = _inside(book, request.range)
    everywhere = request.filtered_rows_included
    skipped = set() if everywhere else hidden_rows(book, tab, box.top, box.bottom)
    _fill(book, tab, box, CellData(data_validation=request.rule), "dataValidation", skipped)


def _computed(book: Book, tab: Tab, row: int, column: int) -> Value:
    value = result(book, tab, row, column)
    return Formula(f"={value.sign}") if isinstance(value, CellError) else value


def _tiled(span: int, unit: int) -> int:
    return span if span > unit and span % unit == 0 else unit


def copy_paste(book: Book, request: requests.CopyPaste) -> None:
    source, taken = _inside(book, request.source)
    tab, given = book.locate(request.destination)
    if not taken.height or not taken.width:
        return
    # The source, as rows of (value, style, row, column).
    block = []
    for index in range(taken.top, taken.bottom):
        row = source.rows[index]
        values, styles = row.opened(taken.right)
        if row.has_formula and request.paste_type == "PASTE_VALUES":
            values = [_computed(book, source, index, column) for column in range(taken.right)]
        block.append([(values[at], styles[at], index, at) for at in range(taken.left, taken.right)])
    if request.paste_orientation == "TRANSPOSE":
        block = [list(line) for line in zip(*block, strict=True)]

    height, width = _tiled(given.height, len(block)), _tiled(given.width, len(block[0]))
    box = Box(given.top, given.top + height, given.left, given.left + width)
    if book.switches.paste_past_grid_refused and tab.clip(box) != box:
        raise invalid(
            f"Range ({a1.name(tab, box)}) exceeds grid limits."
            f" Max rows: {tab.height}, max columns: {tab.width}"
        )
    if hidden_rows(book, source, *taken[:2]) or hidden_rows(book, tab, *box[:2]):
        raise invalid("This operation is not supported on a range with a filtered out row.")
    grow(book, tab, box.bottom, box.right)

    style_fields = _PASTED_STYLE.get(request.paste_type)
    sets_values = style_fields in (None, "*")
    rows = []
    for index in range(box.top, box.bottom):
        line = block[(index - box.top) % len(block)]
        values, styles = tab.rows[index].opened(box.right)
        for column, cell in enumerate(line * (width // len(line)), box.left):
            value, style, from_row, from_column = cell
            if isinstance(value, Formula) and not book.switches.paste_keeps_references:
                value = references.copied(value, index - from_row, column - from_column)
            if sets_values:
                values[column] = value
            if style_fields:
                styles[column] = _restyled(styles[column], style, style_fields)
        rows.append(tab.rows[index].holding(values, styles))
    book.splice(tab, box.top, height, rows)
