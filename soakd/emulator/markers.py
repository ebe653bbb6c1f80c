"""Named ranges and developer metadata."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import to_builtins
from msgspec.structs import astuple, replace

from soakd.emulator import a1, masks, requests
from soakd.emulator.book import Book, SetMetadata, SetNamedRange, owner
from soakd.emulator.errors import invalid
from soakd.emulator.grid import Box, Tab
from soakd.emulator.schema import (
    DataFilter,
    DeveloperMetadata,
    DeveloperMetadataLocation,
    DeveloperMetadataLookup,
    LocationType,
    NamedRange,
)

METADATA_CHARACTERS_MAX = 30_000
_UNSPECIFIED = "DEVELOPER_METADATA_VISIBILITY_UNSPECIFIED"
_NAME = re.compile(
    r"(?!(?:true|false|[a-z]{1,3}[0-9]+|r[0-9]+c[0-9]+)\Z)[^\W\d][\w.]{0,249}", re.IGNORECASE
)


def _store_named_range(book: Book, named: NamedRange) -> None:
    if not _NAME.fullmatch(named.name):
        raise invalid("The name given to this range is invalid.")
    name, key = named.name.lower(), named.named_range_id
    if any(each.name.lower() == name and at != key for at, each in book.named_ranges.items()):
        raise invalid(
            f"Cannot add named range with name {named.name},"
            " a named range with that name already exists."
        )
    if named.range is None:
        raise invalid("A named range needs a range.")
    a1.require_start_inside(*book.locate(named.range))
    book.do(SetNamedRange(key, named))


def add_named_range(book: Book, request: requests.AddNamedRange) -> dict[str, Any]:
    named = request.named_range
    if named.named_range_id in book.named_ranges:
        raise invalid(f"A named range with id {named.named_range_id} already exists.")
    if not named.named_range_id:
        taken = {int(key) for key in book.named_ranges if re.fullmatch("[0-9]{1,10}", key)}
        named = replace(named, named_range_id=str(book.new_id(taken)))
    _store_named_range(book, named)
    return {"namedRange": to_builtins(named)}


def update_named_range(book: Book, request: requests.UpdateNamedRange) -> None:
    key = request.named_range.named_range_id
    if key not in book.named_ranges:
        raise invalid(f"No named range with id: {key}")
    mask = masks.for_update(request.fields, NamedRange)
    _store_named_range(book, masks.merged(book.named_ranges[key], request.named_range, mask))


def delete_named_range(book: Book, request: requests.DeleteNamedRange) -> None:
    if request.named_range_id in book.named_ranges:
        book.do(SetNamedRange(request.named_range_id, None))
    elif not book.switches.missing_named_range_ignored:
        raise invalid(f"No named range with id: {request.named_range_id}")


def _typed(book: Book, location: DeveloperMetadataLocation) -> DeveloperMetadataLocation:
    """The location, checked, as Google shows it."""
    lines, sheet_id = location.dimension_range, location.sheet_id
    if (lines is not None) + (sheet_id is not None) + bool(location.spreadsheet) != 1:
        raise invalid("A location must be one of spreadsheet, sheetId and dimensionRange.")
    if lines is None:
        if sheet_id is None:
            return DeveloperMetadataLocation("SPREADSHEET", spreadsheet=True)
        return DeveloperMetadataLocation("SHEET", sheet_id=book.tab(sheet_id).id)
    tab = book.tab(lines.sheet_id)
    kind: LocationType = "ROW" if lines.dimension == "ROWS" else "COLUMN"
    start = lines.start_index
    if lines.dimension == "DIMENSION_UNSPECIFIED" or start is None or lines.end_index != start + 1:
        raise invalid("DimensionRange must represent a single row or column.")
    if not 0 <= start < (tab.height if kind == "ROW" else tab.width):
        raise invalid(f"The {kind.lower()} index {start} is outside the grid.")
    return DeveloperMetadataLocation(kind, dimension_range=lines)


def store_metadata(book: Book, metadata: DeveloperMetadata) -> DeveloperMetadata:
    if not metadata.metadata_key:
        raise invalid("Developer metadata must always have a key specified.")
    if metadata.visibility == _UNSPECIFIED:
        raise invalid("Developer metadata must always have a visibility specified.")
    key = metadata.metadata_id or book.new_id(book.metadata)
    metadata = replace(metadata, metadata_id=key, location=_typed(book, metadata.location))
    book.do(SetMetadata(key, metadata))
    if book.metadata_characters[owner(metadata)] > METADATA_CHARACTERS_MAX:
        raise invalid(
            "Adding the requested developer metadata would exceed the allowed storage limit."
        )
    return metadata


def create_metadata(book: Book, request: requests.CreateDeveloperMetadata) -> dict[str, Any]:
    key = request.developer_metadata.metadata_id
    if key < 0:
        raise invalid("A developer metadata ID must be positive.")
    if key in book.metadata:
        raise invalid(
            f"Cannot add developer metadata with ID [{key}]"
            " because developer metadata with that ID already exists."
        )
    return {"developerMetadata": to_builtins(store_metadata(book, request.developer_metadata))}


def update_metadata(book: Book, request: requests.UpdateDeveloperMetadata) -> dict[str, Any]:
    mask = masks.for_update(request.fields, DeveloperMetadata)
    given = request.developer_metadata
    found = {each.metadata_id: each for f in request.data_filters for each in matching(book, f)}
    updated = []
    for key, old in found.items():
        new = masks.merged(old, given, mask)
        if new.metadata_id not in (0, key):
            raise invalid("The ID of developer metadata cannot be changed.")
        updated.append(store_metadata(book, replace(new, metadata_id=key)))
    return {"developerMetadata": to_builtins(updated)} if updated else {}


def delete_metadata(book: Book, request: requests.DeleteDeveloperMetadata) -> dict[str, Any]:
    found = matching(book, request.data_filter)
    for metadata in found:
        book.do(SetMetadata(metadata.metadata_id, None))
    return {"deletedDeveloperMetadata": to_builtins(found)} if found else {}


def search_metadata(book: Book, request: requests.SearchDeveloperMetadata) -> dict[str, Any]:
    matched: dict[int, list[DataFilter]] = {}
    for data_filter in request.data_filters:
        for metadata in matching(book, data_filter):
            matched.setdefault(metadata.metadata_id, []).append(data_filter)
    entries = [
        {"developerMetadata": book.metadata[key], "dataFilters": matched[key]}
        for key in sorted(matched)
    ]
    return {"matchedDeveloperMetadata": to_builtins(entries)} if entries else {}


def by_id(found: Iterable[DeveloperMetadata]) -> list[DeveloperMetadata]:
    """Google promises no order. This one does not depend on the spreadsheet's history."""
    return sorted(found, key=lambda metadata: metadata.metadata_id)


def _lookup(data_filter: DataFilter) -> DeveloperMetadataLookup | None:
    if astuple(data_filter).count(None) != 2:
        raise invalid("dataFilter.filter must be specified.")
    return data_filter.developer_metadata_lookup


def areas(book: Book, data_filter: DataFilter) -> list[a1.Area]:
    """The cells that a filter selects. The spreadsheet's own metadata has none."""
    if lookup := _lookup(data_filter):
        found = []
        for metadata in _looked_up(book, lookup):
            if (sheet_id := owner(metadata)) is not None:
                tab = book.tabs[sheet_id]
                box = tab.box
                if lines := metadata.location.dimension_range:
                    ends = ("top", "bottom") if lines.dimension == "ROWS" else ("left", "right")
                    start = lines.start_index or 0
                    box = box._replace(**{ends[0]: start, ends[1]: start + 1})
                found.append(a1.Area(tab, box))
        return found
    if data_filter.grid_range is None:
        return [a1.parse(book, data_filter.a1_range or "")]
    area = a1.Area(*book.locate(data_filter.grid_range))
    a1.require_start_inside(*area)
    return [area]


def matching(book: Book, data_filter: DataFilter) -> list[DeveloperMetadata]:
    if lookup := _lookup(data_filter):
        return by_id(_looked_up(book, lookup))
    ((tab, box),) = areas(book, data_filter)
    held = book.metadata_by_owner.get(tab.id, {}).values()
    return by_id(each for each in held if _lies_within(each.location, tab, box))


def _lies_within(location: DeveloperMetadataLocation, tab: Tab, box: Box) -> bool:
    all_rows = box.top == 0 and box.bottom >= tab.height
    all_columns = box.left == 0 and box.right >= tab.width
    if (lines := location.dimension_range) is None:
        return all_rows and all_columns
    if lines.dimension == "ROWS":
        return all_columns and box.top <= (lines.start_index or 0) < box.bottom
    return all_rows and box.left <= (lines.start_index or 0) < box.right


def _looked_up(book: Book, lookup: DeveloperMetadataLookup) -> list[DeveloperMetadata]:
    place, strategy = lookup.metadata_location, lookup.location_matching_strategy
    if strategy and place is None:
        raise invalid("A locationMatchingStrategy needs a metadataLocation.")
    if strategy == "EXACT_LOCATION" and lookup.location_type:
        raise invalid("locationType must be unspecified when matching an exact location.")
    place = place and _typed(book, place)
    candidates: Iterable[DeveloperMetadata] = book.metadata.values()
    if lookup.metadata_id is not None:
        candidates = filter(None, [book.metadata.get(lookup.metadata_id)])
    return [
        each
        for each in candidates
        if lookup.metadata_key in (None, each.metadata_key)
        and lookup.metadata_value in (None, each.metadata_value)
        and lookup.visibility in (_UNSPECIFIED, each.visibility)
        and lookup.location_type in (None, each.location.location_type)
        and (
            place in (None, each.location)
            or (place and strategy != "EXACT_LOCATION" and _intersects(each, place))
        )
    ]


def _intersects(metadata: DeveloperMetadata, place: DeveloperMetadataLocation) -> bool:
    """For two different locations: on one tab, only two rows or two columns do not meet."""
    sheet_id = place.dimension_range.sheet_id if place.dimension_range else place.sheet_id
    return owner(metadata) == sheet_id and metadata.location.location_type != place.location_type
