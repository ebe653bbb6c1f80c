"""The batchUpdate kinds that add, change and remove whole tabs."""

from itertools import count
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from soakd.emulator import a1, dimensions, masks, references, requests
from soakd.emulator.book import Book, SetMetadata, SetNamedRange, SetOrder, SetProperties, SetTab
from soakd.emulator.errors import invalid, unimplemented
from soakd.emulator.filters import check_condition, hidden_rows
from soakd.emulator.grid import BLANK_ROW, Row, Setup, Tab
from soakd.emulator.locales import LOCALES
from soakd.emulator.markers import by_id, store_metadata
from soakd.emulator.schema import FilterSpec, SheetProperties, SpreadsheetProperties

TITLE_CHARACTERS_MAX = 100
DEFAULT_ROWS = 1000
DEFAULT_COLUMNS = 26


def properties_of(book: Book, tab: Tab) -> SheetProperties:
    kept = tab.setup.properties
    return replace(
        kept,
        sheet_id=tab.id,
        index=list(book.tabs).index(tab.id),
        sheet_type="GRID",
        grid_properties=replace(kept.grid_properties, row_count=tab.height, column_count=tab.width),
    )


def _check_title(book: Book, title: str, tab: Tab | None) -> None:
    if not title.strip():
        raise invalid("The sheet name cannot be empty.")
    if len(title) > TITLE_CHARACTERS_MAX:
        raise invalid(f"The sheet name cannot be greater than {TITLE_CHARACTERS_MAX} characters.")
    if book.titled(title) not in (None, tab):
        raise invalid(f'A sheet with the name "{title}" already exists. Please enter another name.')


def _check_grid(book: Book, tab: Tab | None, properties: SheetProperties) -> None:
    size = properties.grid_properties
    for noun, lines, frozen in (
        ("rows", size.row_count, size.frozen_row_count),
        ("columns", size.column_count, size.frozen_column_count),
    ):
        if lines < 1:
            raise invalid(f"You can't delete all the {noun} on the sheet.")
        if not 0 <= frozen < lines:
            raise invalid(f"You can't freeze all visible {noun} on the sheet.")
    book.require_room(tab, size.row_count, size.column_count)


def _place(book: Book, tab: Tab, before: int) -> None:
    """`before` counts the tabs as they are before the move."""
    order = list(book.tabs)
    if not 0 <= before <= len(order):
        raise invalid(f"The new sheet index is too high. It must be between 0 and {len(order)}.")
    head, tail = ([n for n in part if n != tab.id] for part in (order[:before], order[before:]))
    book.do(SetOrder([*head, tab.id, *tail]))


def _add(book: Book, setup: Setup, rows: list[Row]) -> Tab:
    properties = setup.properties
    sheet_id = book.new_id(book.tabs) if properties.sheet_id is None else properties.sheet_id
    if sheet_id < 0:
        raise invalid("Sheet id must be non-negative.")
    if sheet_id in book.tabs:
        raise invalid(f"Sheet with id {sheet_id} already exists.")
    _check_title(book, properties.title, None)
    book.do(SetTab(sheet_id, setup))
    tab = book.tabs[sheet_id]
    book.splice(tab, 0, 0, rows)
    if properties.index is not None:
        _place(book, tab, properties.index)
    return tab


def add_sheet(book: Book, request: requests.AddSheet) -> dict[str, Any]:
    given = request.properties
    height = given.grid_properties.row_count or DEFAULT_ROWS
    width = given.grid_properties.column_count or DEFAULT_COLUMNS
    free_titles = (f"Sheet{n}" for n in count(len(book.tabs) + 1) if not book.titled(f"Sheet{n}"))
    properties = replace(
        given,
        title=given.title or next(free_titles),
        grid_properties=replace(given.grid_properties, row_count=height, column_count=width),
    )
    _check_grid(book, None, properties)
    tab = _add(book, Setup(properties, (None,) * width), [BLANK_ROW] * height)
    return {"properties": to_builtins(properties_of(book, tab))}


def duplicate_sheet(book: Book, request: requests.DuplicateSheet) -> dict[str, Any]:
    source = book.tab(request.source_sheet_id)
    if book.switches.duplicate_refused_under_filter and hidden_rows(book, source, 0, source.height):
        raise invalid("This operation is not supported on a range with a filtered out row.")
    book.require_room(None, source.height, source.width)
    titles = (f"Copy of {source.title}" + (f" {n}" if n else "") for n in count())
    properties = replace(
        source.setup.properties,
        sheet_id=request.new_sheet_id,
        title=request.new_sheet_name or next(title for title in titles if not book.titled(title)),
        index=request.insert_sheet_index,
    )
    tab = _add(book, Setup(properties, source.setup.columns), source.rows.copy())
    if old := source.setup.basic_filter:
        book.set_up(tab, basic_filter=replace(old, range=replace(old.range, sheet_id=tab.id)))
    if book.switches.duplicate_copies_metadata:
        for metadata in by_id(book.metadata_by_owner.get(source.id, {}).values()):
            location = metadata.location
            if lines := location.dimension_range:
                location = replace(location, dimension_range=replace(lines, sheet_id=tab.id))
            else:
                location = replace(location, sheet_id=tab.id)
            store_metadata(book, replace(metadata, metadata_id=0, location=location))
    return {"properties": to_builtins(properties_of(book, tab))}


def _others_are_hidden(book: Book, tab: Tab) -> bool:
    return all(each.setup.properties.hidden for each in book.tabs.values() if each is not tab)


def delete_sheet(book: Book, request: requests.OnSheet) -> None:
    if (tab := book.tabs.get(request.sheet_id)) is None:
        raise invalid(f"No sheet with id: {request.sheet_id}")
    if _others_are_hidden(book, tab):
        sheets = "visible sheets" if len(book.tabs) > 1 else "sheets"
        raise invalid(f"You can't remove all the {sheets} in a document.")
    for key, named in list(book.named_ranges.items()):
        if named.range and named.range.sheet_id == tab.id:
            book.do(SetNamedRange(key, replace(named, range=None)))
    for metadata_id in list(book.metadata_by_owner.get(tab.id, ())):
        book.do(SetMetadata(metadata_id, None))
    remove(book, tab)


def remove(book: Book, tab: Tab) -> None:
    # Moved to the end first, since that is where undoing the removal puts it.
    _place(book, tab, len(book.tabs))
    book.splice(tab, 0, tab.height, [])
    book.do(SetTab(tab.id, None))


def update_sheet_properties(book: Book, request: requests.UpdateSheetProperties) -> None:
    tab = book.tab(request.properties.sheet_id or 0)
    mask = masks.for_update(request.fields, SheetProperties)
    old = properties_of(book, tab)
    new = masks.merged(old, request.properties, mask)
    _check_title(book, new.title, tab)
    _check_grid(book, tab, new)
    if new.hidden and _others_are_hidden(book, tab):
        raise invalid("You can't hide all the sheets in a document.")
    height, width = new.grid_properties.row_count, new.grid_properties.column_count
    if height < tab.height:
        dimensions.delete(book, tab, True, height, tab.height - height)
    if width < tab.width:
        dimensions.delete(book, tab, False, width, tab.width - width)
    dimensions.grow(book, tab, height, width)
    book.set_up(tab, properties=new)
    if new.index != old.index:
        _place(book, tab, len(book.tabs) if new.index is None else new.index)
    if new.title != old.title:
        dimensions.rewrite_formulas(
            book, lambda _, formula: references.retitled(formula, old.title, new.title)
        )


def update_spreadsheet_properties(
    book: Book, request: requests.UpdateSpreadsheetProperties
) -> None:
    mask = masks.for_update(request.fields, SpreadsheetProperties)
    properties = masks.merged(book.properties, request.properties, mask)
    if properties.locale not in LOCALES:
        raise unimplemented(f"the locale {properties.locale!r}; it has {', '.join(LOCALES)}")
    book.do(SetProperties(properties))


def set_basic_filter(book: Book, request: requests.SetBasicFilter) -> None:
    given = request.filter
    tab, box = book.locate(given.range)
    a1.require_start_inside(tab, box)
    specs = given.filter_specs or tuple(
        FilterSpec(*item) for item in (given.criteria or {}).items()
    )
    for spec in specs:
        if not box.left <= spec.column_index < box.right:
            raise invalid("A filter's criteria must be for columns inside its range.")
        if spec.filter_criteria.condition:
            check_condition(spec.filter_criteria.condition)
    if given.sort_specs:
        book.set_up(tab, basic_filter=None)
        below_header = replace(given.range, start_row_index=box.top + 1)
        dimensions.sort_range(book, requests.SortRange(below_header, given.sort_specs))
    book.set_up(tab, basic_filter=replace(given, criteria=None, filter_specs=specs))


def clear_basic_filter(book: Book, request: requests.OnSheet) -> None:
    book.set_up(book.tab(request.sheet_id), basic_filter=None)


def _protected_tabs(book: Book) -> dict[int, Tab]:
    return {
        each.protected_range_id or 0: tab
        for tab in book.tabs.values()
        for each in tab.setup.protected_ranges
    }


def add_protected_range(book: Book, request: requests.AddProtectedRange) -> dict[str, Any]:
    """Protection is kept and shown but stops nobody: everyone here may edit everything."""
    given, taken = request.protected_range, _protected_tabs(book)
    if given.range is None:
        raise invalid("A protected range needs a range.")
    if given.warning_only and given.editors:
        raise invalid("ProtectedRange is warningOnly. Editors cannot be set on it.")
    if given.protected_range_id in taken:
        raise invalid(f"A protected range with id {given.protected_range_id} already exists.")
    tab, _ = book.locate(given.range)
    key = book.new_id(taken) if given.protected_range_id is None else given.protected_range_id
    added = replace(given, protected_range_id=key, requesting_user_can_edit=True)
    book.set_up(tab, protected_ranges=(*tab.setup.protected_ranges, added))
    return {"protectedRange": to_builtins(added)}


def delete_protected_range(book: Book, request: requests.DeleteProtectedRange) -> None:
    key = request.protected_range_id
    if (tab := _protected_tabs(book).get(key)) is None:
        raise invalid(f"No protected range with id: {key}")
    kept = tuple(each for each in tab.setup.protected_ranges if each.protected_range_id != key)
    book.set_up(tab, protected_ranges=kept)
