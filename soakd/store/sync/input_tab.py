"""The tab that people edit: merged when read, and written only with pre-images and tags."""

import sqlite3
from collections.abc import Iterable

from soakd.store.schema import Schema
from soakd.store.sync import edits, requests
from soakd.store.sync.batch import BatchBuilder
from soakd.store.sync.cells import Cell, is_vacant, same, to_text
from soakd.store.sync.grid import NO_ID
from soakd.store.sync.journal import Journal, State, Synced, doubt_entity
from soakd.store.sync.layout import STATUS_COLUMN, header_requests, input_columns
from soakd.store.sync.merge import DELETED, Merged, Merger, is_our_status
from soakd.store.sync.plan import CellWrite, InputPlan, RowWrite
from soakd.store.sync.requests import Request
from soakd.store.sync.system_tab import SystemTab
from soakd.store.sync.tab import NewRows, Tab, stored_cells, stored_ids

# With more misplaced rows than this, new rows wait: their tags could exhaust the tab's allowance.
STRAYS_MAX = 2000

# A row's position, or None for a new row, and what to write.
_Write = tuple[int | None, list[CellWrite]]


class InputTab(Tab):
    """Its grid shows what a misplaced write replaced, and `repairs` has those cells by row."""

    def __init__(self, schema: Schema, system: SystemTab, state: State) -> None:
        super().__init__(schema, "Input", input_columns(schema))
        self.repairs: dict[int, dict[int, Cell]] = {}
        # The ids that several rows have, and whether a change of the application's waits on that.
        self.duplicates: dict[str, bool] = {}
        # A filter may hide a row, and a hidden row cannot be copied.
        self.filtered = False
        self._system = system
        self._state = state
        self._merger = Merger(schema)

    def use_connection(self, db: sqlite3.Connection) -> None:
        def id_of(cell: Cell) -> str:
            """Spaces around an id are a slip, unless the application's own id has them."""
            text = to_text(cell)
            if text == text.strip():
                return text
            known = Journal(db, self.schema.name).synced(text) or stored_cells(
                db, self.schema, text
            )
            return text if known else text.strip()

        self.grid.id_of = id_of

    def expected_ids(self, db: sqlite3.Connection) -> Iterable[str]:
        return [*stored_ids(db, self.schema), *Journal(db, self.schema.name).synced_ids()]

    def needs_write(self, db: sqlite3.Connection, row_id: str) -> bool:
        return bool(self._review(db, row_id))

    def wants_planning(self) -> bool:
        return not self.is_broken() and super().wants_planning()

    def must_wait(self, row_id: str) -> bool:
        if row_id in self.grid.positions:
            return self.filtered
        return len(self.repairs) >= STRAYS_MAX

    def doubt(self, db: sqlite3.Connection) -> None:
        """The tab may have gone back in time: what differs now is recorded, and never taken."""
        doubt_entity(db, self._state, self.schema.name)
        self.changed.update(dict.fromkeys([*self.grid.positions, *self.expected_ids(db)]))

    def first_free_row(self) -> int:
        """Checkboxes, and formulas in people's own columns, often run on below the last row."""
        end = len(self.grid.rows)
        while end > 1 and self.grid.ids[end - 1] == NO_ID and is_vacant(self.grid.cells(end - 1)):
            end -= 1
        return end

    def is_broken(self) -> bool:
        """Whether only a person can put the header right."""
        if self.is_readable() or self._is_empty():
            return False
        seen = self._state.columns.get(self.schema.name, ["id"])
        return any(name in seen or name.lower() in self.grid.header for name in self.grid.missing())

    def _is_empty(self) -> bool:
        return len(self.grid.rows) <= 1 and not any(self.grid.header)

    def header_repair(self) -> list[Request]:
        """New columns are inserted, so this needs no pre-image."""
        missing = self.grid.missing()
        columns = [column for column in self.columns if column.name in missing]
        start = len(self.grid.header)
        inserted = requests.insert_columns(self.sheet.id, start, len(columns))
        return [inserted, *header_requests(self.sheet.id, start, columns)]

    def plan_rows(self, db: sqlite3.Connection, batch: BatchBuilder) -> None:
        journal = Journal(db, self.schema.name)
        new_rows = NewRows(self, batch)
        for row_id in self.some_todo(batch):
            writes = self._review(db, row_id)
            if not writes:
                del self.todo[row_id]
            for position, cells in writes:
                row = RowWrite(row_id, cells)
                if position is None:
                    if not self._plan_new(batch, new_rows, row):
                        continue
                elif not self._plan_change(batch, position, row):
                    continue
                batch.plan.inputs[self.schema.name].rows.append(row)
                journal.planned(row_id)
        new_rows.finish()

    def _copy_header(self, batch: BatchBuilder) -> None:
        if self.schema.name not in batch.plan.inputs:
            receipt, copy = batch.pre_image(self.sheet, 0, self.column_count)
            batch.add(self.name, self.sheet, [copy])
            batch.plan.inputs[self.schema.name] = InputPlan(self.grid.header, receipt)

    def _plan_new(self, batch: BatchBuilder, new_rows: NewRows, row: RowWrite) -> bool:
        self._copy_header(batch)
        row.tag, tag = batch.tag(self.sheet, new_rows.next_position)
        return new_rows.add([(each.column, each.value) for each in row.cells], [tag])

    def _plan_change(self, batch: BatchBuilder, position: int, row: RowWrite) -> bool:
        if not batch.has_room_for_pre_image():
            return False
        self._copy_header(batch)
        row.tag, tag = batch.tag(self.sheet, position)
        row.receipt, copy = batch.pre_image(self.sheet, position, self.column_count)
        cells = [(each.column, each.value) for each in row.cells]
        # The copy comes last before the write, to leave a collaborator the least time between.
        return self.overwrite(batch, position, cells, [tag, copy])

    def _review(self, db: sqlite3.Connection, row_id: str) -> list[_Write]:
        """Merges the rows with this id, and returns what they still need."""
        positions = self.grid.positions.of(row_id)
        journal = Journal(db, self.schema.name)
        self.duplicates.pop(row_id, None)
        if row_id == NO_ID or len(positions) > 1:
            synced = journal.synced(row_id)
            if row_id and not synced and self.schema.name in self._state.rebuilding:
                # The doubt must outlast the duplicate, or the survivor would count as a new row.
                journal.remember(row_id, Synced({}))
            if row_id:
                undelivered = journal.undelivered(row_id)
                is_deleted = undelivered == 0 and stored_cells(db, self.schema, row_id) is None
                self.duplicates[row_id] = bool(undelivered) or is_deleted
            return self._review_unidentified(db, row_id, positions, synced)
        ours = stored_cells(db, self.schema, row_id)
        synced = journal.synced(row_id)
        undelivered = journal.undelivered(row_id)
        writes: list[_Write] = []
        if positions:
            *shown, status = self.grid.cells(positions[0])
            merged = self._merge(db, row_id, shown, status, ours, synced, undelivered or 0)
            if merged.synced and self.predicted and synced:
                merged.synced.doubted = synced.doubted
            if merged.synced and not _is_unchanged(merged.synced, synced):
                journal.remember(row_id, merged.synced)
            if merged.accepted:
                self._system.note_news(row_id)
            writes = self._writes(db, row_id, positions[0], [*shown, status], merged)
        elif ours is not None:
            if synced:
                journal.forget(row_id)
            pairs = zip(self.grid.columns.items(), ours, strict=False)
            writes = [(None, [CellWrite(column, cell, name) for (name, column), cell in pairs])]
        elif synced and not synced.absent:
            # Kept so that a tombstone which an undo brings back is not taken for a new row.
            journal.remember(row_id, Synced(synced.cells, absent=True))
        if undelivered is not None and not writes:
            journal.dequeue(row_id)
        return writes

    def _merge(
        self,
        db: sqlite3.Connection,
        row_id: str,
        shown: list[Cell],
        status: Cell,
        ours: list[Cell] | None,
        synced: Synced | None,
        undelivered: int,
    ) -> Merged:
        if synced and synced.absent and status != DELETED:
            synced = None
        if ours is not None:
            return self._merger.live(db, row_id, shown, ours, synced or Synced({}), undelivered)
        if synced:
            return self._merger.deleted(db, row_id, shown, synced, edits.ROW_DELETED)
        rebuilding = self.schema.name in self._state.rebuilding
        return self._merger.added(db, row_id, shown, rebuilding=rebuilding)

    def _review_unidentified(
        self, db: sqlite3.Connection, row_id: str, positions: list[int], synced: Synced | None
    ) -> list[_Write]:
        writes = []
        for position in positions:
            *shown, status = self.grid.cells(position)
            if row_id == NO_ID:
                merged = self._merger.added(db, row_id, shown, rebuilding=False)
            else:
                merged = self._merger.duplicate(db, row_id, shown, synced)
            writes += self._writes(db, row_id, position, [*shown, status], merged)
        return writes

    def _writes(
        self, db: sqlite3.Connection, row_id: str, position: int, shown: list[Cell], merged: Merged
    ) -> list[_Write]:
        repairs = self.repairs.get(position, {})
        if not (merged.owed or repairs or shown[-1] != merged.status):
            return []
        cells = {column: CellWrite(column, cell) for column, cell in repairs.items()}
        for (name, column), seen in zip(self.grid.columns.items(), shown, strict=True):
            if name in merged.owed:
                cell, yields = merged.owed[name]
                cells[column] = CellWrite(column, cell, name, seen, yields)
            elif name == STATUS_COLUMN and seen != merged.status:
                self.note_status_overwritten(db, row_id, seen)
                cells[column] = CellWrite(column, merged.status)
        return [(position, list(cells.values()))]

    def note_status_overwritten(self, db: sqlite3.Connection, row_id: str, cell: Cell) -> None:
        if not is_our_status(cell):
            where = (self.schema.name, row_id, STATUS_COLUMN)
            edits.note_edit(db, where, cell, "refused", "this column is not for typing")


def _is_unchanged(new: Synced, old: Synced | None) -> bool:
    return new == old and all(same(cell, old.cells[name]) for name, cell in new.cells.items())
