"""Builds one fenced batch, within a size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from soakd.core.streams import unique_bits
from soakd.sheets import a1
from soakd.store.sync import requests
from soakd.store.sync.cells import Cell, to_text
from soakd.store.sync.grid import Patch
from soakd.store.sync.layout import FORMAT_VERSION, MARKER_KEY, TAG_KEY, Sheet
from soakd.store.sync.plan import Plan
from soakd.store.sync.requests import Request
from soakd.store.sync.snapshot import cell_at

BODY_BYTES_MAX = 2_000_000
BODY_BYTES_MIN = 10_000
# For the fence, and for what each tab adds after its last row.
BYTES_RESERVED = 100_000
PRE_IMAGES_MAX = 1000
# At the fastest pacing this many batches take 17 minutes; Google gives up on one after 3.
MARKERS_KEPT = 512
# At the fastest pacing, those 3 minutes. They take a third of the bytes reserved.
MARKERS_RENEWED = 96
# The receipts start with this batch's control row and copies of the two before.
CONTROL_ROWS = 3
# For columns that a person inserts between our read and our write.
SPARE_COLUMNS = 8

_MARKER_FIRST = 1_900_000_000
_MARKER_IDS = 1_000_000
_TAG_FIRST = 1_000_000_000


def marker_id(number: int) -> int:
    return _MARKER_FIRST + number % _MARKER_IDS


def _marker(number: int) -> Request:
    return requests.mark_spreadsheet(marker_id(number), MARKER_KEY, str(number))


class Control(NamedTuple):
    """Names the last batch that landed."""

    database: str
    number: int
    nonce: str

    @classmethod
    def read(cls, receipts: Sequence[list[Cell]], row: int) -> Control:
        cells = receipts[row] if row < len(receipts) else []
        number = cell_at(cells, 2)
        known = int(number) if isinstance(number, float) and 0 < number < 1e12 else 0
        return cls(to_text(cell_at(cells, 1)), known, to_text(cell_at(cells, 3)))

    def request(self, receipts_id: int) -> Request:
        cells: list[Cell] = [
            f"soakd {FORMAT_VERSION}",
            self.database,
            float(self.number),
            self.nonce,
        ]
        return requests.write_rows(receipts_id, 0, 0, [requests.row_data(cells)])


@dataclass
class Batch:
    """`blame` names the tab of each request. `patches` are the cells that it sets, by tab."""

    body: bytes
    blame: list[str | None] = field(default_factory=list)
    patches: dict[str, list[Patch]] = field(default_factory=dict)
    # More is waiting, and the next batch can be planned without reading the tabs again.
    continued: bool = False
    restructures: bool = False


class BatchBuilder:
    def __init__(
        self,
        plan: Plan,
        receipts: Sheet,
        stale_metadata: Sequence[int | str],
        bytes_max: int = BODY_BYTES_MAX,
    ) -> None:
        self.plan = plan
        self.full = False
        self.restructures = False
        self.patches: dict[str, list[Patch]] = {}
        self._receipts = receipts
        self._receipt_rows = CONTROL_ROWS
        self._receipt_columns = 0
        self._encoded: list[bytes] = []
        self._blame: list[str | None] = []
        self._titles: dict[str, None] = {}
        self._pruning = [orjson.dumps(requests.remove_metadata(each)) for each in stale_metadata]
        self._room_bytes = min(
            bytes_max, BODY_BYTES_MAX - BYTES_RESERVED - len(b",".join(self._pruning))
        )
        self._has_rows = False
        self._next_tag = _TAG_FIRST + unique_bits(29)

    def renew_markers(self) -> None:
        """Refuses again every earlier batch of which a copy may still be under way."""
        number = self.plan.number
        for earlier in range(max(1, number - MARKERS_RENEWED), number):
            renewal = (requests.remove_metadata(marker_id(earlier)), _marker(earlier))
            self._pruning += map(orjson.dumps, renewal)

    def is_empty(self) -> bool:
        return not self._encoded

    def take_room(self, size_bytes: int) -> bool:
        """A first row always fits, since it cannot be split."""
        if self._has_rows and size_bytes > self._room_bytes:
            self.full = True
            return False
        self._has_rows = True
        self._room_bytes -= size_bytes
        return True

    def has_room_for_pre_image(self) -> bool:
        self.full |= self._receipt_rows >= PRE_IMAGES_MAX
        return not self.full

    def add(self, name: str, sheet: Sheet, encoded: Sequence[bytes]) -> None:
        self._encoded += encoded
        self._blame += [name] * len(encoded)
        self._titles[sheet.title] = None

    def pre_image(self, sheet: Sheet, row: int, width: int) -> tuple[int, bytes]:
        """The receipts row, and the request that fills it."""
        receipt = self._receipt_rows
        self._receipt_rows += 1
        self._receipt_columns = max(self._receipt_columns, width)
        return receipt, orjson.dumps(requests.copy_row(sheet.id, row, self._receipts.id, receipt))

    def tag(self, sheet: Sheet, row: int) -> tuple[int, bytes]:
        self._next_tag += 1
        request = requests.tag_row(self._next_tag, TAG_KEY, sheet.id, row)
        return self._next_tag, orjson.dumps(request)

    def finish(self, control: Control) -> Batch:
        receipts_id = self._receipts.id
        fence = [
            _marker(control.number),
            requests.remove_metadata(marker_id(control.number - MARKERS_KEPT)),
            requests.resize(receipts_id, self._receipt_rows, self._receipt_columns + SPARE_COLUMNS),
            requests.clear_from(receipts_id, 2),
            # Without these copies, this batch would cover up a version restored just before it,
            # and so would a second copy of the last one.
            requests.copy_row(receipts_id, 1, receipts_id, 2),
            requests.copy_row(receipts_id, 0, receipts_id, 1),
            control.request(receipts_id),
        ]
        # One cell of each tab tells us whether its title still names the tab that we wrote.
        ranges = [a1(self._receipts.title), *(a1(title, "A1") for title in self._titles)]
        body = b'{"requests":[%b],"includeSpreadsheetInResponse":true,"responseRanges":%b}' % (
            b",".join([*map(orjson.dumps, fence), *self._pruning, *self._encoded]),
            orjson.dumps(ranges),
        )
        blame = [None] * (len(fence) + len(self._pruning)) + self._blame
        continued = self.full and not self.restructures
        return Batch(body, blame, self.patches, continued, self.restructures)


class BatchLimit:
    """Google's time for a batch depends on the spreadsheet, and the upload's on the line.

    A batch that keeps failing is therefore halved, and each success wins a little back.
    """

    def __init__(self) -> None:
        self.bytes_max = BODY_BYTES_MAX
        self._failed_last = False

    def halve(self, size_bytes: int) -> bool:
        """Whether the next batch will be smaller than one of this size."""
        size_bytes = min(size_bytes, self.bytes_max)
        if size_bytes > BODY_BYTES_MIN:
            self.bytes_max = max(BODY_BYTES_MIN, size_bytes // 2)
        return size_bytes > BODY_BYTES_MIN

    def failed(self, size_bytes: int) -> None:
        if self._failed_last:
            self.halve(size_bytes)
        self._failed_last = True

    def landed(self) -> None:
        self.bytes_max = min(BODY_BYTES_MAX, self.bytes_max * 11 // 10)
        self._failed_last = False
