"""Request bodies, and decoding them as strictly and as loosely as Google does."""

import re
from typing import Any, Literal

import msgspec

from soakd.emulator import schema
from soakd.emulator.errors import ApiError, invalid, unimplemented
from soakd.emulator.schema import (
    CellData,
    DataFilter,
    DimensionRange,
    GridCoordinate,
    GridRange,
    Int,
    Message,
    RowData,
)

PasteType = Literal[
    "PASTE_NORMAL",
    "PASTE_VALUES",
    "PASTE_FORMAT",
    "PASTE_NO_BORDERS",
    "PASTE_FORMULA",
    "PASTE_DATA_VALIDATION",
]

# Names that Google knows and the emulator has no behaviour for. A mask may name them: they
# are absent from every spreadsheet here.
UNIMPLEMENTED_NAMES = frozenset(
    re.findall(
        r"\w+",
        """
        addBanding addChart addCommentReply addConditionalFormatRule addDataSource
        addDimensionGroup addFilterView addSlicer addTable autoFill cancelDataSourceRefresh cutPaste
        deleteBanding deleteComment deleteCommentReply deleteConditionalFormatRule deleteDataSource
        deleteDimensionGroup deleteDuplicates deleteEmbeddedObject deleteFilterView deleteRange
        deleteTable duplicateFilterView findReplace insertComment insertRange mergeCells pasteData
        randomizeRange refreshDataSource textToColumns trimWhitespace unmergeCells updateBanding
        updateBorders updateChartSpec updateCommentPost updateConditionalFormatRule updateDataSource
        updateDimensionGroup updateEmbeddedObjectBorder updateEmbeddedObjectPosition
        updateFilterView updateProtectedRange updateSlicerSpec updateTable

        bandedRanges borders charts chipRuns columnGroups commentAnchors commentUpdateState comments
        commentsViewMode conditionalFormats dataSourceColumnReference dataSourceFormula
        dataSourceSchedules dataSourceSheetDimensions dataSourceSheetProperties dataSourceSheetRange
        dataSourceTable dataSources defaultFormat drawings embeddedImages filterViews
        excludeTablesInBandedRanges importFunctionsExternalUrlAccessAllowed
        iterativeCalculationSettings link merges pivotTable relativeDate rowGroups slicers
        spreadsheetTheme tableId tables textFormatRuns textRotation visibleBackgroundColor
        visibleBackgroundColorStyle visibleForegroundColor visibleForegroundColorStyle
        """,
    )
)


class AddSheet(Message, frozen=True):
    properties: schema.SheetProperties = schema.SheetProperties()


class OnSheet(Message, frozen=True):
    sheet_id: Int = 0


class DuplicateSheet(Message, frozen=True):
    source_sheet_id: Int = 0
    insert_sheet_index: Int = 0
    new_sheet_id: Int | None = None
    new_sheet_name: str = ""


class UpdateSheetProperties(Message, frozen=True):
    properties: schema.SheetProperties
    fields: str = ""


class UpdateSpreadsheetProperties(Message, frozen=True):
    properties: schema.SpreadsheetProperties
    fields: str = ""


class UpdateCells(Message, frozen=True):
    rows: tuple[RowData, ...] = ()
    fields: str = ""
    start: GridCoordinate | None = None
    range: GridRange | None = None


class AppendCells(Message, frozen=True):
    sheet_id: Int = 0
    rows: tuple[RowData, ...] = ()
    fields: str = ""


class RepeatCell(Message, frozen=True):
    range: GridRange
    cell: CellData = CellData()
    fields: str = ""


class SetDataValidation(Message, frozen=True):
    range: GridRange
    rule: schema.DataValidationRule | None = None
    filtered_rows_included: bool = False


class CopyPaste(Message, frozen=True):
    source: GridRange
    destination: GridRange
    paste_type: PasteType = "PASTE_NORMAL"
    paste_orientation: Literal["NORMAL", "TRANSPOSE"] = "NORMAL"


class SortRange(Message, frozen=True):
    range: GridRange
    sort_specs: tuple[schema.SortSpec, ...] = ()


class InsertDimension(Message, frozen=True):
    range: DimensionRange
    inherit_from_before: bool = False


class AppendDimension(Message, frozen=True):
    sheet_id: Int = 0
    dimension: schema.Dimension = "DIMENSION_UNSPECIFIED"
    length: Int = 0


class DeleteDimension(Message, frozen=True):
    range: DimensionRange


class MoveDimension(Message, frozen=True):
    source: DimensionRange
    destination_index: Int = 0


class UpdateDimensionProperties(Message, frozen=True):
    range: DimensionRange
    properties: schema.DimensionProperties = schema.DimensionProperties()
    fields: str = ""


class AutoResizeDimensions(Message, frozen=True):
    dimensions: DimensionRange


class SetBasicFilter(Message, frozen=True):
    filter: schema.BasicFilter


class AddNamedRange(Message, frozen=True):
    named_range: schema.NamedRange


class UpdateNamedRange(Message, frozen=True):
    named_range: schema.NamedRange
    fields: str = ""


class DeleteNamedRange(Message, frozen=True):
    named_range_id: str = ""


class AddProtectedRange(Message, frozen=True):
    protected_range: schema.ProtectedRange


class DeleteProtectedRange(Message, frozen=True):
    protected_range_id: Int = 0


class CreateDeveloperMetadata(Message, frozen=True):
    developer_metadata: schema.DeveloperMetadata


class UpdateDeveloperMetadata(Message, frozen=True):
    developer_metadata: schema.DeveloperMetadata
    data_filters: tuple[DataFilter, ...] = ()
    fields: str = ""


class DeleteDeveloperMetadata(Message, frozen=True):
    data_filter: DataFilter


class BatchUpdate(Message, frozen=True):
    requests: tuple[dict[str, msgspec.Raw], ...] = ()
    include_spreadsheet_in_response: bool = False
    response_ranges: tuple[str, ...] = ()
    response_include_grid_data: bool = False
    # The Docs API's precondition. Sheets is reported to take it and do nothing with it.
    write_control: Any = None


class BatchUpdateValues(Message, frozen=True):
    value_input_option: schema.InputOption = "INPUT_VALUE_OPTION_UNSPECIFIED"
    data: tuple[schema.ValueRange, ...] = ()
    include_values_in_response: bool = False
    response_value_render_option: schema.Render = "FORMATTED_VALUE"
    response_date_time_render_option: schema.DateRender = "SERIAL_NUMBER"


class BatchGetValuesByDataFilter(Message, frozen=True):
    data_filters: tuple[DataFilter, ...] = ()
    major_dimension: schema.Dimension = "ROWS"
    value_render_option: schema.Render = "FORMATTED_VALUE"
    date_time_render_option: schema.DateRender = "SERIAL_NUMBER"


class BatchClearValues(Message, frozen=True):
    ranges: tuple[str, ...] = ()


class SearchDeveloperMetadata(Message, frozen=True):
    data_filters: tuple[DataFilter, ...] = ()


def camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name) if "_" in name else name


def unknown_name(name: str, place: str = "") -> ApiError:
    if name in UNIMPLEMENTED_NAMES:
        return unimplemented(name)
    at = f" at '{place}'" if place else ""
    return invalid(f'Invalid JSON payload received. Unknown name "{name}"{at}: Cannot find field.')


def decode[M: Message](body: bytes | msgspec.Raw, kind: type[M], place: str = "") -> M:
    try:
        try:
            return msgspec.json.decode(body or b"{}", type=kind)
        except msgspec.ValidationError:
            plain = msgspec.json.encode(_canonical(msgspec.json.decode(body)))
            return msgspec.json.decode(plain, type=kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        place = (place + path.rstrip("`")).lstrip(".")
        if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            raise unknown_name(found[1], place) from None
        raise invalid(f"Invalid value at '{place}' ({problem})") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise invalid(f"Invalid JSON payload received. {error}") from None


def _canonical(value: Any) -> Any:
    """Protocol buffers' JSON also allows null for an absent field, and snake_case names."""
    if isinstance(value, dict):
        return {camel_case(k): _canonical(v) for k, v in value.items() if v is not None}
    return [_canonical(item) for item in value] if isinstance(value, list) else value
