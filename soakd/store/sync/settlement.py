"""Finds out from the receipts where each write to an Input tab went, and what it replaced."""

import sqlite3
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from soakd.store.sync import edits
from soakd.store.sync.cells import Cell, alike, is_error, same
from soakd.store.sync.grid import NO_ID, header_names
from soakd.store.sync.input_tab import InputTab
from soakd.store.sync.journal import Journal, Synced, field_bits
from soakd.store.sync.layout import STATUS_COLUMN
from soakd.store.sync.plan import CellWrite, InputPlan, RowWrite, Stray
from soakd.store.sync.snapshot import cell_at, decode_row, set_cell
from soakd.store.sync.tab import stored_cells


def _name_at(header: list[str], index: int) -> str:
    return header[index] if index < len(header) else ""


def find_stray(stray: Stray, header: list[str], cells: list[Cell]) -> int | None:
    """The column where the row still holds the stray value. People's columns may share a name."""
    for index in (stray.index, *range(max(len(header), len(cells)))):
        if _name_at(header, index) == stray.column and same(cell_at(cells, index), stray.value):
            return index
    return None


def record_replaced(
    db: sqlite3.Connection, tab: InputTab, row_id: str, column: str, cell: Cell
) -> None:
    """Keeps a value that we overwrote and cannot put back, unless it was merged before."""
    if column == STATUS_COLUMN:
        tab.note_status_overwritten(db, row_id, cell)
        return
    if not was_merged(db, tab, row_id, column, cell):
        schema, name = tab.schema, _field_name(tab, column)
        ours = dict(zip(schema.fields, stored_cells(db, schema, row_id) or (), strict=False))
        where = (schema.name, row_id, name)
        edits.open_conflict(db, where, cell, ours.get(name, ""), edits.OVERWRITTEN)


def was_merged(db: sqlite3.Connection, tab: InputTab, row_id: str, column: str, cell: Cell) -> bool:
    synced = Journal(db, tab.schema.name).synced(row_id)
    known = {**synced.cells, "id": row_id} if synced else {}
    return same(cell, known.get(_field_name(tab, column), ""))


def _field_name(tab: InputTab, column: str) -> str:
    return next((name for name in tab.schema.fields if name.lower() == column), column)


class Settlement:
    """One tab's part of a batch that landed."""

    def __init__(
        self, db: sqlite3.Connection, tab: InputTab, plan: InputPlan, receipts: list[list[Cell]]
    ) -> None:
        tab.use_connection(db)
        self._db = db
        self._tab = tab
        self._plan = plan
        self._receipts = receipts
        self._journal = Journal(db, tab.schema.name)
        self._bits = field_bits(tab.schema)
        self._header = header_names(self._receipt(plan.receipt))
        while self._header and not self._header[-1]:
            self._header.pop()
        self._same_header = self._header == plan.header

    def _receipt(self, row: int | None) -> list[Cell]:
        return list(self._receipts[row]) if row is not None and row < len(self._receipts) else []

    def _id_in(self, cells: list[Cell]) -> str:
        with suppress(ValueError):
            return self._tab.grid.id_of(cell_at(cells, self._header.index("id")))
        return NO_ID

    def is_readable(self) -> bool:
        """Whether the header that the batch met says what its cells were."""
        return all(self._header.count(name.lower()) == 1 for name in self._tab.schema.fields)

    def tags_needed(self) -> list[int]:
        """A new row has clobbered nothing, so it needs finding only if the columns had moved."""
        rows = self._plan.rows
        return [row.tag for row in rows if row.receipt is not None or not self._same_header]

    def met_what_was_planned(self) -> bool:
        """By the receipts alone, which cannot tell a row from a copy of it."""
        if not self._same_header:
            return False
        status_column = self._plan.header.index(STATUS_COLUMN)
        for row in self._plan.rows:
            if row.receipt is not None:
                before = self._receipt(row.receipt)
                if self._id_in(before) != row.id:
                    return False
                for write in row.cells:
                    replaced = cell_at(before, write.column)
                    is_expected = write.field and same(replaced, write.seen)
                    if not is_expected and write.column != status_column:
                        return False
        return True

    def shows_in_grid(self) -> bool:
        """Whether each changed row is the only one with its id, and holds what we wrote."""
        grid = self._tab.grid
        for row in self._plan.rows:
            fields = [write for write in row.cells if write.field]
            if row.receipt is not None and fields:
                positions = grid.positions.of(row.id)
                if len(positions) != 1 or grid.header != self._plan.header:
                    return False
                cells = decode_row(grid.rows[positions[0]])
                if not all(same(cell_at(cells, each.column), each.value) for each in fields):
                    return False
        return True

    def settle_as_planned(self, *, doubted: bool) -> None:
        for row in self._plan.rows:
            before = self._receipt(row.receipt)
            for write in row.cells:
                if not write.field:
                    replaced = cell_at(before, write.column)
                    self._tab.note_status_overwritten(self._db, row.id, replaced)
            self._deliver(row, [write for write in row.cells if write.field], doubted=doubted)
            if row.receipt is not None or not doubted:
                self._tab.changed[row.id] = None

    def settle(self, earlier: list[Stray], tags: Mapping[int, int]) -> list[Stray]:
        """Returns the earlier strays that were not written over, and the new ones."""
        strays: dict[int, list[Stray]] = {}
        for stray in earlier:
            strays.setdefault(tags.get(stray.tag, -stray.tag), []).append(stray)
        pre_images = []
        for row in self._plan.rows:
            before = self._receipt(row.receipt)
            in_row = strays.get(tags.get(row.tag, -row.tag), [])
            for stray, column in [
                (each, find_stray(each, self._header, before)) for each in in_row
            ]:
                if column is not None:
                    set_cell(before, column, stray.replaced)
                    if any(write.column == column for write in row.cells):
                        in_row.remove(stray)
                else:
                    # It was typed over, and this write may put the same value there again.
                    in_row.remove(stray)
                    if not stray.replaced_is_merged:
                        record_replaced(self._db, self._tab, stray.id, stray.column, stray.replaced)
            pre_images.append(before)
        met = Counter(map(self._id_in, pre_images))
        remaining = [stray for in_row in strays.values() for stray in in_row]
        for row, before in zip(self._plan.rows, pre_images, strict=True):
            if row.receipt is None:
                on_target = self._header.index("id") == self._plan.header.index("id")
            else:
                holders = self._tab.grid.positions.of(row.id)
                is_alone = met[row.id] == 1 and holders in ([], [tags.get(row.tag)])
                on_target = is_alone and self._id_in(before) == row.id
            remaining += self._settle_row(row, before, on_target=on_target)
            self._tab.changed[row.id] = None
        return remaining

    def _settle_row(self, row: RowWrite, before: list[Cell], *, on_target: bool) -> list[Stray]:
        schema = self._tab.schema
        met_id = self._id_in(before)
        delivered = []
        strays = []
        for write in row.cells:
            column = _name_at(self._header, write.column)
            replaced = cell_at(before, write.column)
            about = schema.fields.get(write.field or "")
            if on_target and about and about.name.lower() == column:
                typed = not any(alike(about, replaced, each) for each in (write.seen, write.value))
                # The copy of a formula's error is not worded as a read words it.
                typed &= not (is_error(replaced) and is_error(write.seen))
                if not (typed and write.yields):
                    delivered.append(write)
                    if typed:
                        where = (schema.name, row.id, about.name)
                        edits.open_conflict(
                            self._db, where, replaced, write.value, edits.BOTH_CHANGED
                        )
                    continue
            if column == STATUS_COLUMN == _name_at(self._plan.header, write.column):
                self._tab.note_status_overwritten(self._db, met_id, replaced)
            elif not same(replaced, write.value):
                merged = was_merged(self._db, self._tab, met_id, column, replaced)
                stray = Stray(row.tag, met_id, column, write.column, write.value, replaced, merged)
                strays.append(stray)
        if on_target:
            self._deliver(row, delivered, doubted=False)
        return strays

    def _deliver(self, row: RowWrite, writes: list[CellWrite], *, doubted: bool) -> None:
        if row.receipt is None:
            synced: Synced | None = Synced(dict.fromkeys(list(self._bits)[1:], ""))
        else:
            synced = self._journal.synced(row.id) if writes else None
        if synced is None:
            return
        fields = self._bits["id"]
        for write in writes:
            # The plan may be that of a release which had more fields.
            if write.field and write.field != "id" and write.field in self._bits:
                synced.cells[write.field] = write.value
                fields |= self._bits[write.field]
        if doubted and row.receipt is not None:
            synced.doubted |= fields
        self._journal.remember(row.id, synced)
        self._journal.delivered(row.id, fields)

    def give_up(self) -> None:
        """Where the rows cannot be found again, all that they held and we had not seen is kept."""
        header = self._header if "id" in self._header else self._plan.header
        for row in self._plan.rows:
            before = self._receipt(row.receipt)
            row_id = self._tab.grid.id_of(cell_at(before, header.index("id")))
            for write in row.cells:
                if (replaced := cell_at(before, write.column)) != "" or write.seen != "":
                    column = _name_at(header, write.column)
                    record_replaced(self._db, self._tab, row_id, column, replaced)
