"""The doctor's two hidden tabs, and the batches that it tries on them.

They are modelled on the sync's. Names and ids are new each time, so a request that arrives late
from an earlier attempt cannot touch them.
"""

import re
from typing import Any

from soakd.core.streams import unique_bits
from soakd.sheets.ranges import a1

Request = dict[str, Any]

TITLE = re.compile(r"__soakd_doctor_[0-9a-f]{8}(_receipts)?")
METADATA_KEY = "soakd-doctor"
COLUMNS = 8

HEADER = ["id", "formula", "digits", "quoted", "number", "flag", "date"]
# Each would change if it were parsed as typing, or read back as it is displayed.
TYPED: list[Any] = ["a", "=1+1", "0042", "' é\n😀 ", 0.1 + 0.2, True, 46388.520833449074]
OVERWRITTEN = ["b", "before", "", "kept"]
WRITTEN = ["b", "after", "", "kept"]
INSERTED = ["c"]
APPENDED = ["d"]
# The fenced batch ends by sorting the rows, last id first.
FINAL_ROWS: list[list[Any]] = [HEADER, APPENDED, INSERTED, WRITTEN, TYPED]
TAGGED_ROW = FINAL_ROWS.index(WRITTEN)
SENTINEL = "from a refused batch"
# The sync tells a restored version by the names that the batch before left in these two rows.
CONTROL = ["the batch before"]
STAMPED_HEADER = [*HEADER[:-1], "this batch"]
UNDER_FILTER = ["c", "under a filter"]

_VALUE_KINDS = {str: "stringValue", float: "numberValue", bool: "boolValue"}


class Scratch:
    def __init__(self) -> None:
        self.title = f"__soakd_doctor_{unique_bits(32):08x}"
        self.receipts_title = f"{self.title}_receipts"
        self.sheet_id = 1 + unique_bits(30)
        self.receipts_id = self.sheet_id + 1
        # Below the ids that the sync uses.
        first = 900_000_000 + unique_bits(26)
        self.old_marker, self.marker, self.unused_marker, self.tag = range(first, first + 4)

    def creation(self) -> list[Request]:
        grid = {"rowCount": 3, "columnCount": COLUMNS, "frozenRowCount": 1}
        date_format = {"type": "DATE_TIME", "pattern": "yyyy-mm-dd hh:mm:ss.000"}
        date_column = {"startColumnIndex": len(HEADER) - 1, "endColumnIndex": len(HEADER)}
        return [
            _add_hidden_tab(self.sheet_id, self.title, grid),
            _add_hidden_tab(
                self.receipts_id, self.receipts_title, {"rowCount": 2, "columnCount": 2}
            ),
            {
                "addProtectedRange": {
                    "protectedRange": {"range": {"sheetId": self.receipts_id}, "warningOnly": True}
                }
            },
            {
                "repeatCell": {
                    "range": {"sheetId": self.sheet_id, **date_column},
                    "cell": {"userEnteredFormat": {"numberFormat": date_format}},
                    "fields": "userEnteredFormat.numberFormat",
                }
            },
            _write(self.sheet_id, 0, 0, HEADER, TYPED, OVERWRITTEN),
            _write(self.receipts_id, 0, 0, CONTROL, ["an old receipt"]),
            _mark(self.old_marker, {"spreadsheet": True}),
        ]

    def fenced_batch(self) -> Request:
        size = {"rowCount": 5, "columnCount": COLUMNS + 1}
        old_receipts = {"sheetId": self.receipts_id, "startRowIndex": 1}
        order = [{"dimensionIndex": 0, "sortOrder": "DESCENDING"}]
        return self._with_snapshot(
            _mark(self.marker, {"spreadsheet": True}),
            remove_metadata(metadataId=self.old_marker),
            remove_metadata(metadataId=self.unused_marker),
            {
                "updateSheetProperties": {
                    "properties": {"sheetId": self.receipts_id, "gridProperties": size},
                    "fields": "gridProperties.rowCount,gridProperties.columnCount",
                }
            },
            {"updateCells": {"range": old_receipts, "fields": "userEnteredValue"}},
            self._copy_row(0, 3, within_receipts=True),
            self._copy_row(0, 4),
            _write(self.sheet_id, 0, len(HEADER) - 1, STAMPED_HEADER[-1:]),
            self._copy_row(1, 0),
            self._copy_row(2, 2),
            _mark(self.tag, {"dimensionRange": self._row(2)}),
            _write(self.sheet_id, 2, 1, WRITTEN[1:2]),
            {"insertDimension": {"range": self._row(1), "inheritFromBefore": False}},
            _write(self.sheet_id, 1, 0, INSERTED),
            {"insertDimension": {"range": self._row(4), "inheritFromBefore": True}},
            _write(self.sheet_id, 4, 0, APPENDED),
            # What a person might do next.
            {"sortRange": {"range": self._area(1, len(FINAL_ROWS)), "sortSpecs": order}},
        )

    def repeated_batch(self) -> Request:
        """The fence comes second, so that the write before it has to be undone."""
        write = _write(self.sheet_id, 0, COLUMNS - 1, [SENTINEL])
        return {"requests": [write, _mark(self.marker, {"spreadsheet": True})]}

    def filtered_batch(self) -> Request:
        row = FINAL_ROWS.index(INSERTED)
        hidden = {"columnIndex": 0, "filterCriteria": {"hiddenValues": INSERTED}}
        basic_filter = {"range": self._area(0, len(FINAL_ROWS)), "filterSpecs": [hidden]}
        return self._with_snapshot(
            {"setBasicFilter": {"filter": basic_filter}},
            self._copy_row(row, 1),
            _write(self.sheet_id, row, 1, UNDER_FILTER[1:]),
        )

    def removal(self) -> Request:
        tabs = [remove_tab(self.sheet_id), remove_tab(self.receipts_id)]
        return {"requests": [*tabs, remove_metadata(metadataKey=METADATA_KEY)]}

    def _with_snapshot(self, *requests: Request) -> Request:
        ranges = [a1(self.title), a1(self.receipts_title)]
        return {
            "requests": requests,
            "includeSpreadsheetInResponse": True,
            "responseRanges": ranges,
        }

    def _row(self, row: int) -> Request:
        return {
            "sheetId": self.sheet_id,
            "dimension": "ROWS",
            "startIndex": row,
            "endIndex": row + 1,
        }

    def _area(self, start: int, end: int) -> Request:
        return {"sheetId": self.sheet_id, "startRowIndex": start, "endRowIndex": end}

    def _copy_row(self, row: int, to_row: int, *, within_receipts: bool = False) -> Request:
        corner = {"startRowIndex": to_row, "endRowIndex": to_row + 1}
        corner |= {"sheetId": self.receipts_id, "startColumnIndex": 0, "endColumnIndex": 1}
        source = self._area(row, row + 1)
        if within_receipts:
            source["sheetId"] = self.receipts_id
        return {"copyPaste": {"source": source, "destination": corner, "pasteType": "PASTE_VALUES"}}


def remove_tab(sheet_id: int) -> Request:
    return {"deleteSheet": {"sheetId": sheet_id}}


def remove_metadata(**lookup: int | str) -> Request:
    return {"deleteDeveloperMetadata": {"dataFilter": {"developerMetadataLookup": lookup}}}


def _add_hidden_tab(sheet_id: int, title: str, grid: Request) -> Request:
    properties = {"sheetId": sheet_id, "title": title, "hidden": True, "gridProperties": grid}
    return {"addSheet": {"properties": properties}}


def _mark(metadata_id: int, location: Request) -> Request:
    metadata = {
        "metadataId": metadata_id,
        "metadataKey": METADATA_KEY,
        "location": location,
        "visibility": "DOCUMENT",
    }
    return {"createDeveloperMetadata": {"developerMetadata": metadata}}


def _write(sheet_id: int, row: int, column: int, *rows: list[Any]) -> Request:
    def cell(value: Any) -> Request:
        return {} if value == "" else {"userEnteredValue": {_VALUE_KINDS[type(value)]: value}}

    return {
        "updateCells": {
            "start": {"sheetId": sheet_id, "rowIndex": row, "columnIndex": column},
            "rows": [{"values": list(map(cell, each))} for each in rows],
            "fields": "userEnteredValue",
        }
    }
