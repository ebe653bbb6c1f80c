"""The values calls."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import orjson

from soakd.emulator import a1, dimensions, grid
from soakd.emulator.book import Book
from soakd.emulator.display import DATE_TYPES
from soakd.emulator.entry import typed
from soakd.emulator.errors import invalid
from soakd.emulator.formulas import CellError, displayed, locale_of, result
from soakd.emulator.grid import Box, Formula, Plain, Row, Tab
from soakd.emulator.schema import DateRender, InputOption, Render, ValueRange

ANSWERS_MAX = 16

Given = Sequence[Sequence[Plain | None]]


class Rendering(NamedTuple):
    values: Render = "FORMATTED_VALUE"
    dates: DateRender = "SERIAL_NUMBER"
    by_columns: bool = False

    @property
    def shows_stored(self) -> bool:
        """Whether a cell without a formula reads as the value that it holds."""
        return self.values != "FORMATTED_VALUE" and self.dates == "SERIAL_NUMBER"


def _cell(book: Book, tab: Tab, row: int, column: int, rendering: Rendering) -> Plain:
    stored = tab.rows[row].values[column]
    if isinstance(stored, str):
        return stored
    if rendering.values == "FORMATTED_VALUE":
        return displayed(book, tab, row, column)
    if rendering.values == "FORMULA" and isinstance(stored, Formula):
        return stored.text
    value = result(book, tab, row, column)
    if isinstance(value, CellError):
        return f"{value.sign} ({value.message})"
    if rendering.dates == "FORMATTED_STRING":
        number_format = grid.number_format(tab.rows[row].style(column))
        if number_format and number_format.type in DATE_TYPES:
            return displayed(book, tab, row, column)
    return value


def _line(book: Book, tab: Tab, index: int, box: Box, rendering: Rendering) -> tuple[Any, ...]:
    row = tab.rows[index]
    if rendering.shows_stored and not row.has_formula:
        return grid.trimmed(row.values[box.left : box.right])
    columns = range(box.left, min(box.right, len(row.values)))
    return grid.trimmed([_cell(book, tab, index, column, rendering) for column in columns])


def read(book: Book, tab: Tab, box: Box, rendering: Rendering) -> list[tuple[Plain, ...]]:
    """Without the empty cells that end a line, and the empty lines at the end."""
    rows = range(box.top, tab.data_end(box.top, box.bottom))
    lines = [_line(book, tab, index, box, rendering) for index in rows]
    if rendering.by_columns:
        lines = [grid.trimmed(column) for column in zip_longest(*lines, fillvalue="")]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _encoded_rows(book: Book, tab: Tab, box: Box, rendering: Rendering) -> bytes:
    """Whole rows as stored, which is what a poll reads: only changed ones are encoded again."""
    end = tab.data_end(box.top, box.bottom)
    encoded: list[Any] = tab.encoded_rows[box.top : end]
    for at in [at for at, known in enumerate(encoded) if known is None]:
        index = box.top + at
        row = tab.rows[index]
        if row.has_formula:
            encoded[at] = orjson.dumps(_line(book, tab, index, box, rendering))
        else:
            # The copy is small; orjson's own result keeps a buffer of a kilobyte or more.
            encoded[at] = tab.encoded_rows[index] = bytes(memoryview(orjson.dumps(row.values)))
    while encoded and encoded[-1] == b"[]":
        encoded.pop()
    return b"[%b]" % b",".join(encoded)


def remember(answers: dict[object, bytes], key: object, answer: bytes) -> None:
    if len(answers) >= ANSWERS_MAX:
        del answers[next(iter(answers))]
    answers[key] = answer


def value_range(book: Book, tab: Tab, box: Box, rendering: Rendering) -> bytes:
    box = tab.clip(box)
    if answer := tab.answers.get((box, rendering)):
        return answer
    whole_rows = box.left == 0 and box.right >= min(tab.widest, tab.width)
    if whole_rows and rendering.shows_stored and not rendering.by_columns:
        values = _encoded_rows(book, tab, box, rendering)
    else:
        values = orjson.dumps(read(book, tab, box, rendering))
    dimension = "COLUMNS" if rendering.by_columns else "ROWS"
    answer = orjson.dumps({"range": a1.name(tab, box), "majorDimension": dimension})
    if values != b"[]":
        answer = b'%b,"values":%b}' % (answer[:-1], values)
    # A formula may read another tab, whose changes do not clear this one's answers.
    if not tab.formula_rows:
        remember(tab.answers, (box, rendering), answer)
    return answer


def _as_rows(body: ValueRange) -> Given:
    if body.major_dimension == "COLUMNS":
        return list(zip_longest(*body.values))
    return body.values


def write(book: Book, tab: Tab, top: int, left: int, given: Given, option: InputOption) -> Box:
    """Grows the grid to fit. None leaves a cell as it is."""
    if option == "INPUT_VALUE_OPTION_UNSPECIFIED":
        raise invalid("'valueInputOption' is required but not specified")
    box = Box(top, top + len(given), left, left + max(map(len, given), default=0))
    dimensions.grow(book, tab, box.bottom, box.right)
    locale = locale_of(book)
    rows = []
    for index, line in enumerate(given, top):
        values, styles = tab.rows[index].opened(left + len(line))
        for column, value in enumerate(line, left):
            if isinstance(value, str) and option == "USER_ENTERED":
                values[column], styles[column] = typed(value, styles[column], locale)
            elif isinstance(value, str):
                values[column] = grid.checked_text(value)
            elif value is not None:
                values[column] = value if isinstance(value, bool) else grid.number(value)
        rows.append(tab.rows[index].holding(values, styles))
    book.splice(tab, top, len(rows), rows)
    return box


class Written(NamedTuple):
    tab: Tab
    box: Box
    rows: set[int]
    columns: set[int]
    cells: int

    @classmethod
    def of(cls, tab: Tab, box: Box, given: Given) -> Written:
        rows, columns, cells = set(), set(), 0
        for index, line in enumerate(given, box.top):
            if used := [at for at, value in enumerate(line, box.left) if value is not None]:
                rows.add(index)
                columns.update(used)
                cells += len(used)
        return cls(tab, box, rows, columns, cells)

    def reply(self, book: Book, echo: Rendering | None) -> dict[str, Any]:
        reply = {
            "updatedRange": a1.name(self.tab, self.box),
            "updatedRows": len(self.rows),
            "updatedColumns": len(self.columns),
            "updatedCells": self.cells,
            "updatedData": echo and orjson.loads(value_range(book, self.tab, self.box, echo)),
        }
        return {name: part for name, part in reply.items() if part}


def update(book: Book, text: str, body: ValueRange, option: InputOption) -> Written:
    tab, box = a1.parse(book, text)
    given = _as_rows(body)
    # A single cell only says where to start, and an open end may be passed.
    if box.height * box.width > 1:
        beyond = None
        if len(given) > box.height and box.bottom != tab.height:
            beyond = f"row [{box.bottom + 1}]"
        elif max(map(len, given), default=0) > box.width and box.right != tab.width:
            beyond = f"column [{a1.column_letters(box.right)}]"
        if beyond:
            raise invalid(f"Requested writing within range [{text}], but tried writing to {beyond}")
    return Written.of(tab, write(book, tab, box.top, box.left, given, option), given)


def _table(tab: Tab, box: Box) -> Box | None:
    """The last block of touching cells that has one inside `box`."""
    for top in reversed(range(box.top, box.bottom)):
        if inside := grid.trimmed(tab.rows[top].values[box.left : box.right]):
            break
    else:
        return None
    right = box.left + len(inside)
    table, previous = Box(top, top + 1, right - 1, right), None
    while table != previous:
        previous = table
        top, bottom, left, right = table
        near = slice(max(left - 1, 0), right + 1)
        while top and grid.trimmed(tab.rows[top - 1].values[near]):
            top -= 1
        while bottom < tab.height and grid.trimmed(tab.rows[bottom].values[near]):
            bottom += 1
        rows = tab.rows[top:bottom]
        while left and any(row.value(left - 1) != "" for row in rows):
            left -= 1
        while any(row.value(right) != "" for row in rows):
            right += 1
        table = Box(top, bottom, left, right)
    return table


def append(
    book: Book, text: str, body: ValueRange, option: InputOption, *, inserts_rows: bool
) -> tuple[str | None, Written]:
    """The range of the table that was found, and what was written under it."""
    tab, box = a1.parse(book, text)
    table = _table(tab, tab.clip(box))
    top, left = (table.bottom, table.left) if table else (box.top, box.left)
    given = _as_rows(body)
    if inserts_rows:
        dimensions.insert(book, tab, True, top, len(given), max(top - 1, 0))
    written = Written.of(tab, write(book, tab, top, left, given, option), given)
    return table and a1.name(tab, table), written


def clear(book: Book, text: str) -> str:
    tab, box = a1.parse(book, text)
    box = tab.clip(box)

    def cleared(row: Row) -> Row:
        kept = (*row.values[: box.left], *[""] * box.width, *row.values[box.right :])
        return row.holding(kept, row.styles)

    dimensions.change_rows(book, tab, box.top, tab.data_end(box.top, box.bottom), cleared)
    return a1.name(tab, box)
