"""Inserting, deleting, moving and sorting rows and columns, and all that follows them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from soakd.emulator import grid, masks, references, requests
from soakd.emulator.book import Book, SetMetadata, SetNamedRange
from soakd.emulator.errors import invalid
from soakd.emulator.filters import hidden_rows
from soakd.emulator.formulas import displayed, rank, result
from soakd.emulator.grid import Formula, Row, Tab
from soakd.emulator.schema import INT_MAX, DimensionProperties, DimensionRange, GridRange


@dataclass(frozen=True)
class _Shift:
    """`removed` lines at `start` give way to `added` new ones, or go to `destination`."""

    start: int
    removed: int = 0
    added: int = 0
    destination: int | None = None

    def index(self, old: int) -> int | None:
        end = self.start + self.removed
        if self.destination is None:
            return (
                old if old < self.start else None if old < end else old - self.removed + self.added
            )
        if self.start <= old < end:
            return self.destination + old - self.start
        old -= self.removed if old >= end else 0
        return old + self.removed if old >= self.destination else old

    def span(self, first: int, last: int) -> tuple[int, int] | None:
        """Both ends are inside. None if nothing is left."""
        end = self.start + self.removed
        if not (self.start <= first and last < end):
            first = end if self.start <= first < end else first
            last = self.start - 1 if self.start <= last < end else last
        new_first, new_last = self.index(first), self.index(last)
        return None if new_first is None or new_last is None else (new_first, new_last)

    def applied[T](self, items: Sequence[T], new: T) -> list[T]:
        end = self.start + self.removed
        kept = [*items[: self.start], *[new] * self.added, *items[end:]]
        if self.destination is not None:
            kept[self.destination : self.destination] = items[self.start : end]
        return kept


def _span(book: Book, lines: DimensionRange) -> tuple[Tab, bool, int, int, int]:
    """The tab, whether these are rows, their start and end, and the size of the grid."""
    tab = book.tab(lines.sheet_id)
    if lines.dimension == "DIMENSION_UNSPECIFIED":
        raise invalid("No dimension specified")
    is_rows = lines.dimension == "ROWS"
    size = tab.height if is_rows else tab.width
    start, end = lines.start_index or 0, size if lines.end_index is None else lines.end_index
    if start < 0 or (end < start and lines.end_index is not None):
        raise invalid("A DimensionRange must start at 0 or later, and not after its end.")
    return tab, is_rows, start, end, size


def _frozen(tab: Tab, is_rows: bool) -> int:
    properties = tab.setup.properties.grid_properties
    return properties.frozen_row_count if is_rows else properties.frozen_column_count


def insert_dimension(book: Book, request: requests.InsertDimension) -> None:
    tab, is_rows, start, end, size = _span(book, request.range)
    if request.range.start_index is None or request.range.end_index is None:
        raise invalid("Both the start and end indexes must be bounded.")
    if request.inherit_from_before and start == 0:
        raise invalid("range.startIndex must not be 0 if inheritFromBefore is true.")
    if start > size:
        raise invalid(f"range.startIndex is larger than current grid size ({size})")
    if start == size and not request.inherit_from_before:
        raise invalid(
            f"range.startIndex must be less than the grid size ({size})"
            " if inheritFromBefore is false."
        )
    insert(book, tab, is_rows, start, end - start, start - request.inherit_from_before)


def append_dimension(book: Book, request: requests.AppendDimension) -> None:
    tab, is_rows, _, _, size = _span(book, DimensionRange(request.sheet_id, request.dimension))
    if request.length <= 0:
        raise invalid("length must be greater than 0.")
    insert(book, tab, is_rows, size, request.length, size - 1)


def grow(book: Book, tab: Tab, height: int, width: int) -> None:
    """Makes the grid at least this large."""
    if height > tab.height:
        insert(book, tab, True, tab.height, height - tab.height, tab.height - 1)
    if width > tab.width:
        insert(book, tab, False, tab.width, width - tab.width, tab.width - 1)


def insert(book: Book, tab: Tab, is_rows: bool, start: int, count: int, model: int) -> None:
    """The new lines take their formats from the line `model`."""
    shift = _Shift(start, added=count)
    if is_rows:
        book.require_room(tab, tab.height + count, tab.width)
        styles = [grid.inherited(style) for style in tab.rows[model].styles]
        book.splice(tab, start, 0, [grid.BLANK_ROW.holding((), styles)] * count)
    else:
        book.require_room(tab, tab.height, tab.width + count)
        _shift_columns(book, tab, shift, model)
    _follow(book, tab, is_rows, shift)


def delete_dimension(book: Book, request: requests.DeleteDimension) -> None:
    tab, is_rows, start, end, size = _span(book, request.range)
    noun = "row" if is_rows else "column"
    if start >= size:
        raise invalid(
            f"Cannot delete a {noun} that doesn't exist."
            f" Tried to delete {noun} index {start} but there are only {size} {noun}s."
        )
    if end >= size and start == 0:
        raise invalid(f"You can't delete all the {noun}s on the sheet.")
    if end >= size and start <= _frozen(tab, is_rows):
        raise invalid(f"Sorry, it is not possible to delete all non-frozen {noun}s.")
    delete(book, tab, is_rows, start, min(end, size) - start)


def delete(book: Book, tab: Tab, is_rows: bool, start: int, count: int) -> None:
    shift = _Shift(start, removed=count)
    if is_rows:
        book.splice(tab, start, count, [])
    else:
        _shift_columns(book, tab, shift, start)
    _follow(book, tab, is_rows, shift)


def move_dimension(book: Book, request: requests.MoveDimension) -> None:
    tab, is_rows, start, end, size = _span(book, request.source)
    before = request.destination_index
    if start >= end or end > size or not 0 <= before <= size:
        raise invalid(f"The source and the destination must be within the grid ({size}).")
    if start <= before < end:
        raise invalid(f"destinationIndex[{before}] must be outside the requested range.")
    destination = before - (end - start) if before > start else before
    shift = _Shift(start, end - start, destination=destination)
    if is_rows:
        moved = tab.rows[start:end]
        book.splice(tab, start, end - start, [])
        book.splice(tab, destination, 0, moved)
    else:
        _shift_columns(book, tab, shift, start)
    _follow(book, tab, is_rows, shift)


def change_rows(book: Book, tab: Tab, top: int, bottom: int, change: Callable[[Row], Row]) -> None:
    """Neighbours that were one object stay one, so that blank rows cost next to nothing."""
    old = tab.rows[top:bottom]
    new: list[Row] = []
    previous = None
    for row in old:
        new.append(new[-1] if row is previous else change(row))
        previous = row
    book.splice(tab, top, len(old), new)


def _shift_columns(book: Book, tab: Tab, shift: _Shift, model: int) -> None:
    reach = max(shift.start, shift.destination or 0) + shift.removed

    def change(row: Row) -> Row:
        values, styles = row.opened(reach)
        new_style = grid.inherited(row.style(model))
        return row.holding(shift.applied(values, ""), shift.applied(styles, new_style))

    change_rows(book, tab, 0, tab.height, change)
    book.set_up(tab, columns=tuple(shift.applied(tab.setup.columns, None)))


def _follow(book: Book, tab: Tab, is_rows: bool, shift: _Shift) -> None:
    """Moves everything that points at the tab's lines."""
    first_moved = shift.start if shift.destination is None else min(shift.start, shift.destination)
    _move_metadata(book, tab, is_rows, first_moved, shift.index)
    moved = partial(_moved_range, is_rows=is_rows, shift=shift)
    for key, named in list(book.named_ranges.items()):
        old = named.range
        if old and old.sheet_id == tab.id and (new := moved(old)) != old:
            book.do(SetNamedRange(key, replace(named, range=new)))
    _move_setup(book, tab, is_rows, shift)

    def adjust(
        home: Tab, title: str | None, rows: list[references.End], columns: list[references.End]
    ) -> bool:
        ends = sorted(rows if is_rows else columns, key=lambda end: end.index)
        if not ends or (book.titled(title) if title else home) is not tab:
            return True
        if span := shift.span(ends[0].index, ends[-1].index):
            ends[0].index, ends[-1].index = span
        return span is not None

    rewrite_formulas(
        book, lambda home, formula: references.adjusted(formula, partial(adjust, home))
    )


def rewrite_formulas(book: Book, change: Callable[[Tab, Formula], Formula]) -> None:
    for tab in book.tabs.values():
        if tab.formula_rows:
            for index in [index for index, row in enumerate(tab.rows) if row.has_formula]:
                row = tab.rows[index]
                if (new := references.with_formulas(row, partial(change, tab))) != row:
                    book.splice(tab, index, 1, [new])


def _move_metadata(
    book: Book, tab: Tab, is_rows: bool, first: int, new_index: Callable[[int], int | None]
) -> None:
    dimension = "ROWS" if is_rows else "COLUMNS"
    affected = [
        (metadata, lines.start_index or 0)
        for metadata in book.metadata_by_owner.get(tab.id, {}).values()
        if (lines := metadata.location.dimension_range)
        and (lines.start_index or 0) >= first
        and lines.dimension == dimension
    ]
    for metadata, old in affected:
        if (new := new_index(old)) is None:
            book.do(SetMetadata(metadata.metadata_id, None))
        elif new != old:
            lines = DimensionRange(tab.id, "ROWS" if is_rows else "COLUMNS", new, new + 1)
            location = replace(metadata.location, dimension_range=lines)
            book.do(SetMetadata(metadata.metadata_id, replace(metadata, location=location)))


def _moved_range(old: GridRange, is_rows: bool, shift: _Shift) -> GridRange | None:
    noun = "row" if is_rows else "column"
    start, end = getattr(old, f"start_{noun}_index"), getattr(old, f"end_{noun}_index")
    if end is None and not start:
        return old
    if (span := shift.span(start or 0, (INT_MAX if end is None else end) - 1)) is None:
        return None
    # A range may reach far past the grid, and must still fit its fields.
    first, last = (min(index, INT_MAX - 1) for index in span)
    ends = {f"start_{noun}_index": first, f"end_{noun}_index": end and last + 1}
    return replace(old, **ends)


def _move_setup(book: Book, tab: Tab, is_rows: bool, shift: _Shift) -> None:
    setup = tab.setup
    if shift.start < (frozen := _frozen(tab, is_rows)) and shift.destination is None:
        frozen += shift.added - min(shift.removed, frozen - shift.start)
        name = "frozen_row_count" if is_rows else "frozen_column_count"
        grid_properties = replace(setup.properties.grid_properties, **{name: frozen})
        book.set_up(tab, properties=replace(setup.properties, grid_properties=grid_properties))
    if old := setup.basic_filter:
        specs = tuple(
            replace(spec, column_index=index)
            for spec in old.filter_specs
            if (index := spec.column_index if is_rows else shift.index(spec.column_index))
            is not None
        )
        cells = _moved_range(old.range, is_rows, shift)
        book.set_up(tab, basic_filter=cells and replace(old, range=cells, filter_specs=specs))
    protected = tuple(
        replace(each, range=cells)
        for each in setup.protected_ranges
        if each.range and (cells := _moved_range(each.range, is_rows, shift))
    )
    if protected != setup.protected_ranges:
        book.set_up(tab, protected_ranges=protected)


def sort_range(book: Book, request: requests.SortRange) -> None:
    """Stable, with blanks last either way. Rows that a filter hides stay where they are."""
    tab, box = book.locate(request.range)
    box = tab.clip(box)
    if not request.sort_specs:
        raise invalid("At least one sort spec must be given.")
    bottom = tab.data_end(box.top, box.bottom) if box.height > 0 else box.top
    hidden = hidden_rows(book, tab, box.top, bottom)
    places = [row for row in range(box.top, bottom) if row not in hidden]
    order = places
    for spec in reversed(request.sort_specs):
        if spec.sort_order is None or not box.left <= spec.dimension_index < box.right:
            raise invalid("A sort spec needs a sort order, and a column inside the range.")
        values = {row: result(book, tab, row, spec.dimension_index) for row in order}
        filled = [row for row in order if values[row] != ""]
        ranks = {row: rank(values[row]) for row in filled}
        filled.sort(key=ranks.__getitem__, reverse=spec.sort_order == "DESCENDING")
        order = filled + [row for row in order if values[row] == ""]

    rows = tab.rows[box.top : bottom]
    is_whole = box.left == 0 and all(len(row.values) <= box.right for row in rows)
    for source, place in zip(order, places, strict=True):
        carried = partial(references.copied, down=place - source, right=0)
        row = references.with_formulas(tab.rows[source], carried)
        if not is_whole:
            kept, styles = tab.rows[place].opened(box.right)
            new_values, new_styles = row.opened(box.right)
            kept[box.left : box.right] = new_values[box.left : box.right]
            styles[box.left : box.right] = new_styles[box.left : box.right]
            row = tab.rows[place].holding(kept, styles)
        rows[place - box.top] = row
    book.splice(tab, box.top, len(rows), rows)
    if is_whole:
        destinations = dict(zip(order, places, strict=True))
        _move_metadata(book, tab, True, box.top, lambda old: destinations.get(old, old))


def update_dimension_properties(book: Book, request: requests.UpdateDimensionProperties) -> None:
    tab, is_rows, start, end, size = _span(book, request.range)
    mask = masks.for_update(request.fields, DimensionProperties)
    if start >= size:
        raise invalid(f"Cannot update a row or column that doesn't exist. There are only {size}.")
    given = replace(request.properties, hidden_by_filter=False, developer_metadata=())

    def updated(look: DimensionProperties | None) -> DimensionProperties:
        return masks.merged(look or DimensionProperties(), given, mask)

    if is_rows:
        change_rows(book, tab, start, end, lambda row: replace(row, look=updated(row.look)))
    else:
        columns = list(tab.setup.columns)
        columns[start:end] = map(updated, columns[start:end])
        book.set_up(tab, columns=tuple(columns))


def auto_resize_dimensions(book: Book, request: requests.AutoResizeDimensions) -> None:
    """There are no fonts here: a character is taken to be seven pixels wide."""
    tab, is_rows, start, end, size = _span(book, request.dimensions)
    if is_rows:
        reset = requests.UpdateDimensionProperties(request.dimensions, fields="pixelSize")
        update_dimension_properties(book, reset)
        return
    columns = list(tab.setup.columns)
    rows = range(tab.data_end(0, tab.height))
    for column in range(start, min(end, size, tab.widest)):
        if longest := max((len(displayed(book, tab, row, column)) for row in rows), default=0):
            look = columns[column] or DimensionProperties()
            columns[column] = replace(look, pixel_size=7 * longest + 6)
    book.set_up(tab, columns=tuple(columns))
