"""The projection: whatever differs from SQLite is written again."""

import sqlite3
from collections.abc import Iterable

from soakd.store.schema import Schema
from soakd.store.sync.batch import BatchBuilder
from soakd.store.sync.cells import TOO_LONG, Cell, fits, same
from soakd.store.sync.grid import NO_ID
from soakd.store.sync.layout import system_columns
from soakd.store.sync.tab import NewRows, Tab, stored_cells, stored_ids

# A row's position, or None for a new row, and all its cells.
_Write = tuple[int | None, list[Cell]]


class SystemTab(Tab):
    """Rows are written whole, id included: one that lands on its neighbour is then a duplicate."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, "System", system_columns(schema))
        self.too_long: set[str] = set()

    def expected_ids(self, db: sqlite3.Connection) -> Iterable[str]:
        return stored_ids(db, self.schema)

    def needs_write(self, db: sqlite3.Connection, row_id: str) -> bool:
        return bool(self._review(db, row_id))

    def plan_rows(self, db: sqlite3.Connection, batch: BatchBuilder) -> None:
        new_rows = NewRows(self, batch)
        holes = [each for each in self.grid.positions.of(NO_ID) if not self._is_used(each)]
        holes.reverse()
        for row_id in self.some_todo(batch):
            writes = self._review(db, row_id)
            if not writes:
                del self.todo[row_id]
            for position, row in writes:
                cells = list(zip(self.grid.columns.values(), row, strict=True))
                if position is None and not holes:
                    new_rows.add(cells)
                else:
                    self.overwrite(batch, position or holes.pop(), cells)
        new_rows.finish()

    def _is_used(self, position: int) -> bool:
        return any(cell != "" for cell in self.grid.cells(position))

    def _review(self, db: sqlite3.Connection, row_id: str) -> list[_Write]:
        positions = self.grid.positions.of(row_id)
        blank: list[Cell] = [""] * len(self.columns)
        if row_id == NO_ID:
            return [(position, blank) for position in positions if self._is_used(position)]
        ours = stored_cells(db, self.schema, row_id)
        if TOO_LONG in (ours or ()) or not fits(row_id):
            self.too_long.add(row_id)
        else:
            self.too_long.discard(row_id)
        if not positions:
            return [] if ours is None else [(None, [*ours, False])]
        shown = self.grid.cells(positions[0])
        wanted = [*shown[:-1], True] if ours is None else [*ours, False]
        writes: list[_Write] = [(position, blank) for position in positions[1:]]
        return (
            writes
            if all(map(same, shown, wanted, strict=False))
            else [(positions[0], wanted), *writes]
        )
