"""Shows conflicts, and takes the resolutions that people type beside them."""

import sqlite3
from collections.abc import Iterable
from datetime import datetime

import orjson

from soakd.store.errors import StoreError
from soakd.store.schema import Schema
from soakd.store.sync import edits, requests
from soakd.store.sync.batch import BatchBuilder
from soakd.store.sync.cells import Cell, same, to_cell, to_text, value_or_cell
from soakd.store.sync.edits import StoredConflict
from soakd.store.sync.grid import stamp_in
from soakd.store.sync.layout import CONFLICT_COLUMNS, STAMP_COLUMN
from soakd.store.sync.records import Side
from soakd.store.sync.snapshot import decode_row
from soakd.store.sync.tab import NewRows, Tab

_SIDES: dict[str, Side] = {
    "sheet": "sheet",
    "sheet_value": "sheet",
    "store": "store",
    "store_value": "store",
}

# A row's position, or None for a new row, and the cells to write by column.
_Write = tuple[int | None, list[tuple[int, Cell]]]


class ConflictsTab(Tab):
    """An id is never written over an existing row: it could land beside another's resolution."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, "Conflicts", CONFLICT_COLUMNS)

    def expected_ids(self, db: sqlite3.Connection) -> Iterable[str]:
        found = edits.stored_conflicts(db, "entity = ? AND kept IS NULL", self.schema.name)
        return [conflict.token for conflict in found]

    def needs_write(self, db: sqlite3.Connection, row_id: str) -> bool:
        return bool(self._review(db, row_id))

    def plan_rows(self, db: sqlite3.Connection, batch: BatchBuilder) -> None:
        new_rows = NewRows(self, batch)
        for token in self.some_todo(batch):
            writes = self._review(db, token)
            if not writes:
                del self.todo[token]
            for position, cells in writes:
                if position is None:
                    new_rows.add(cells)
                else:
                    self.overwrite(batch, position, cells)
        new_rows.finish()

    def stamp(self) -> str:
        return stamp_in(decode_row(self.grid.rows[0]))

    def plan_stamp(self, batch: BatchBuilder) -> None:
        """Nobody has verified that restoring a version takes hidden tabs back with the rest."""
        batch.plan.stamp_receipt, copy = batch.pre_image(self.sheet, 0, self.column_count)
        batch.plan.stamp_tab = self.name
        cell = (self.grid.columns[STAMP_COLUMN], f"{STAMP_COLUMN} {batch.plan.nonce}")
        write = requests.write_cells(self.sheet.id, 0, [cell])
        batch.add(self.name, self.sheet, [copy, *map(orjson.dumps, write)])
        batch.patches.setdefault(self.name, []).append((0, *cell))

    def _review(self, db: sqlite3.Connection, token: str) -> list[_Write]:
        found = edits.stored_conflicts(db, "token = ? AND entity = ?", token, self.schema.name)
        if not found:
            return []
        conflict = found[0]
        # The last two columns are the resolution and the stamp.
        columns = list(self.grid.columns.values())[:-2]
        rows = {each: self.grid.cells(each)[:-1] for each in self.grid.positions.of(token)}
        status = self._resolve(db, conflict, [cells[-1] for cells in rows.values()])
        wanted = list(zip(columns, self._cells(conflict, status), strict=True))
        if not rows:
            return [] if conflict.kept else [(None, wanted)]
        writes: list[_Write] = []
        for position, shown in rows.items():
            pairs = zip(wanted, shown[:-1], strict=True)
            if cells := [each for each, cell in pairs if not same(each[1], cell)]:
                writes.append((position, cells))
        return writes

    def _resolve(self, db: sqlite3.Connection, conflict: StoredConflict, typed: list[Cell]) -> str:
        """Acts on what was typed, and returns the status to show."""
        if conflict.kept:
            return f"resolved: {conflict.kept}"
        words = {to_text(cell).strip().lower() for cell in typed} - {""}
        if not words:
            return "open"
        sides = {_SIDES.get(word) for word in words}
        if len(sides) > 1 or (side := sides.pop()) is None:
            return "open: the resolution must be sheet or store"
        try:
            edits.resolve(db, {self.schema.name: self.schema}, conflict.token, side)
        except StoreError as error:
            gone = error.code == "row-missing"
            return f"open: {'the row has been deleted' if gone else error.message}"
        return f"resolved: {side}"

    def _cells(self, conflict: StoredConflict, status: str) -> list[Cell]:
        field = self.schema.fields.get(conflict.field)
        values: list[Cell] = []
        for cell in (conflict.cell, conflict.store_cell):
            # These columns hold every type, so they have no date format.
            value = value_or_cell(field, cell)
            is_date = isinstance(value, datetime)
            values.append(value.isoformat(" ", "milliseconds")[:-6] if is_date else cell)
        about = [conflict.token, conflict.id, conflict.field]
        return [*about, *values, conflict.reason, to_cell(conflict.at), status]
