"""The spreadsheet. Every edit is one of a few changes, which serve as undo log and as journal."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from soakd.core.streams import Stream
from soakd.emulator.errors import invalid
from soakd.emulator.grid import Box, Row, Setup, Tab
from soakd.emulator.schema import DeveloperMetadata, GridRange, NamedRange, SpreadsheetProperties
from soakd.emulator.switches import Switches

CELLS_MAX = 20_000_000
COLUMNS_MAX = 18_278


class _Change(msgspec.Struct, frozen=True, array_like=True, tag=str.lower):
    pass


class Splice(_Change, frozen=True):
    sheet_id: int
    start: int
    count: int
    rows: list[Row]


class SetTab(_Change, frozen=True):
    """Adds a tab at the end, changes it, or with None removes one that has no rows."""

    sheet_id: int
    setup: Setup | None


class SetOrder(_Change, frozen=True):
    sheet_ids: list[int]


class SetNamedRange(_Change, frozen=True):
    key: str
    value: NamedRange | None


class SetMetadata(_Change, frozen=True):
    key: int
    value: DeveloperMetadata | None


class SetProperties(_Change, frozen=True):
    value: SpreadsheetProperties


type Change = Splice | SetTab | SetOrder | SetNamedRange | SetMetadata | SetProperties


def owner(metadata: DeveloperMetadata) -> int | None:
    """The tab that holds this metadata; None for the spreadsheet."""
    location = metadata.location
    return location.dimension_range.sheet_id if location.dimension_range else location.sheet_id


class Book:
    def __init__(self, switches: Switches, seed: int, cells_max: int) -> None:
        self.cells_max = cells_max
        self.switches = switches
        self.properties = SpreadsheetProperties()
        self.tabs: dict[int, Tab] = {}
        # One whose cells were deleted has no range: it is not shown, but its name stays taken.
        self.named_ranges: dict[str, NamedRange] = {}
        self.metadata: dict[int, DeveloperMetadata] = {}
        self.metadata_by_owner: dict[int | None, dict[int, DeveloperMetadata]] = {}
        self.metadata_characters: Counter[int | None] = Counter()
        # Encoded answers, and the results of formulas, that hold until anything changes.
        self.answers: dict[object, bytes] = {}
        self.results: dict[tuple[int, int, int], Any] = {}
        self.on_commit: Callable[[list[Change]], None] | None = None
        self._ids = Stream(seed, "emulator", "ids")
        self._done: list[Change] = []
        self._undo: list[Change] = []
        self._depth = 0

    def tab(self, sheet_id: int) -> Tab:
        if (tab := self.tabs.get(sheet_id)) is None:
            raise invalid(f"No grid with id: {sheet_id}")
        return tab

    def titled(self, title: str) -> Tab | None:
        title = title.lower()
        return next((tab for tab in self.tabs.values() if tab.title.lower() == title), None)

    def locate(self, grid_range: GridRange) -> tuple[Tab, Box]:
        """An open end becomes the end of the grid. A given one may lie past it."""
        tab = self.tab(grid_range.sheet_id)
        top, bottom = grid_range.start_row_index or 0, grid_range.end_row_index
        left, right = grid_range.start_column_index or 0, grid_range.end_column_index
        bottom = max(top, tab.height) if bottom is None else bottom
        right = max(left, tab.width) if right is None else right
        if min(top, left) < 0:
            raise invalid("GridRange indexes must be >= 0")
        if bottom < top or right < left:
            raise invalid("A GridRange's end index cannot be before its start index.")
        return tab, Box(top, bottom, left, right)

    def new_id(self, taken: Container[int]) -> int:
        while (candidate := self._ids.between(1, 2**31 - 1)) in taken:
            pass
        return candidate

    def require_room(self, tab: Tab | None, height: int, width: int) -> None:
        """Refuses to let `tab`, or a new one, reach this size if that passes a limit."""
        if width > COLUMNS_MAX:
            raise invalid(
                "This action would increase the number of columns in the sheet above the limit"
                f" of {COLUMNS_MAX} columns."
            )
        others = sum(each.height * each.width for each in self.tabs.values() if each is not tab)
        if others + height * width > self.cells_max:
            raise invalid(
                "This action would increase the number of cells in the workbook above the limit"
                f" of {self.cells_max} cells."
            )

    def splice(self, tab: Tab, start: int, count: int, rows: list[Row]) -> None:
        self.do(Splice(tab.id, start, count, rows))

    def set_up(self, tab: Tab, **parts: Any) -> None:
        self.do(SetTab(tab.id, msgspec.structs.replace(tab.setup, **parts)))

    def do(self, change: Change) -> None:
        assert self._depth, "changes are made in a transaction"
        self._done.append(change)
        self._undo.append(self.apply(change))

    @contextmanager
    def transaction(self, *, keep: bool = True) -> Iterator[None]:
        """All or nothing. Transactions nest, and the outermost one commits."""
        mark = len(self._undo)
        self._depth += 1
        finished = False
        try:
            yield
            if keep and self._depth == 1 and self._done and self.on_commit:
                self.on_commit(self._done)
            finished = True
        finally:
            self._depth -= 1
            while not (keep and finished) and len(self._undo) > mark:
                self._done.pop()
                self.apply(self._undo.pop())
            if not self._depth:
                self._done, self._undo = [], []

    def contents(self) -> list[Change]:
        """The changes that make this spreadsheet from nothing."""
        changes: list[Change] = [SetProperties(self.properties)]
        for tab in self.tabs.values():
            changes += [SetTab(tab.id, tab.setup), Splice(tab.id, 0, 0, tab.rows.copy())]
        changes += [SetNamedRange(*item) for item in self.named_ranges.items()]
        return changes + [SetMetadata(*item) for item in self.metadata.items()]

    def apply(self, change: Change) -> Change:
        """Makes the change, and returns the one that takes it back."""
        self.answers.clear()
        self.results.clear()
        match change:
            case Splice(sheet_id, start, count, rows):
                tab = self.tabs[sheet_id]
                tab.answers.clear()
                return Splice(sheet_id, start, len(rows), tab.splice(start, count, rows))
            case SetMetadata(metadata_id, metadata):
                return SetMetadata(metadata_id, self._swap_metadata(metadata_id, metadata))
            case SetNamedRange(key, named_range):
                inverse = SetNamedRange(key, self.named_ranges.pop(key, None))
                if named_range:
                    self.named_ranges[key] = named_range
                return inverse
            case SetTab(sheet_id, setup):
                return SetTab(sheet_id, self._swap_setup(sheet_id, setup))
            case SetOrder(sheet_ids):
                order = list(self.tabs)
                self.tabs = {sheet_id: self.tabs[sheet_id] for sheet_id in sheet_ids}
                return SetOrder(order)
            case SetProperties(properties):
                previous, self.properties = self.properties, properties
                for tab in self.tabs.values():
                    tab.answers.clear()
                return SetProperties(previous)

    def _swap_setup(self, sheet_id: int, setup: Setup | None) -> Setup | None:
        if setup is None:
            return self.tabs.pop(sheet_id).setup
        if (tab := self.tabs.get(sheet_id)) is None:
            self.tabs[sheet_id] = Tab(sheet_id, setup)
            return None
        previous, tab.setup = tab.setup, setup
        tab.answers.clear()
        return previous

    def _swap_metadata(self, key: int, new: DeveloperMetadata | None) -> DeveloperMetadata | None:
        if old := self.metadata.pop(key, None):
            holder = owner(old)
            self.metadata_characters[holder] -= len(old.metadata_key) + len(old.metadata_value)
            del self.metadata_by_owner[holder][key]
            if not self.metadata_by_owner[holder]:
                del self.metadata_by_owner[holder], self.metadata_characters[holder]
        if new:
            holder = owner(new)
            self.metadata[key] = self.metadata_by_owner.setdefault(holder, {})[key] = new
            self.metadata_characters[holder] += len(new.metadata_key) + len(new.metadata_value)
        return old
