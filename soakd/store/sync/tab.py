"""What the three tabs of an entity have in common."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice

import orjson

from soakd.store.schema import Schema
from soakd.store.sync import requests
from soakd.store.sync.batch import BatchBuilder
from soakd.store.sync.cells import Cell, fits, to_cell
from soakd.store.sync.grid import Grid, Patch, patched
from soakd.store.sync.layout import Column, Sheet, header_requests, tab_name
from soakd.store.sync.requests import Request
from soakd.store.sync.snapshot import TabValues, set_cell

# No batch holds more rows of one tab, and tags for this many stay within Google's allowance.
ROWS_PER_BATCH_MAX = 5000


def stored_cells(db: sqlite3.Connection, schema: Schema, row_id: str) -> list[Cell] | None:
    """SQLite's row as cells. One whose id no cell can hold is as good as absent."""
    rows = db.execute(f"{schema.select_sql} WHERE id = ?", (row_id,)).fetchall()
    if not rows or not fits(row_id):
        return None
    return list(map(to_cell, schema.decode(rows)[0].values()))


def stored_ids(db: sqlite3.Connection, schema: Schema) -> list[str]:
    return [row_id for (row_id,) in db.execute(f"SELECT id FROM {schema.sql_table}")]


class Tab:
    """`changed` has the ids that differ in the sheet and `todo` those that may need a write.

    Both are dictionaries for their order. A review finds what a row needs from the row, SQLite and
    the journal alone, so a restart loses nothing by forgetting them.
    """

    def __init__(self, schema: Schema, kind: str, columns: Sequence[Column]) -> None:
        self.schema = schema
        self.name = tab_name(schema.name, kind)
        self.columns = columns
        self.grid = Grid([column.name for column in columns])
        self.sheet = Sheet(0, self.name, 0, False, None)
        self._values: TabValues | None = None
        self.predicted = False
        self.row_count = self.column_count = 0
        self.changed: dict[str, None] = {}
        self.todo: dict[str, None] = {}
        # Of `todo`: what was there when the engine's pass began and has not been planned yet, and
        # what has changed in SQLite only since then, or since it was planned.
        self.backlog: set[str] = set()
        self.news: set[str] = set()
        # Batches in a row that were full before this tab's turn.
        self.turns_missed = 0

    def load(
        self, db: sqlite3.Connection, values: TabValues, patches: Sequence[Patch] = ()
    ) -> None:
        """Loads the tab as it would be with these cells set."""
        self.predicted = False
        if values == self._values and not patches:
            return
        # Rows point into their buffer, and must not keep the whole answer alive.
        values = TabValues(values.range, values.values.copy())
        self._values = None if patches else values
        self.row_count, self.column_count = values.size()
        header = self.grid.header if self.grid.rows else None
        self.changed.update(dict.fromkeys(self.grid.load(patched(values.rows(), patches))))
        if header != self.grid.header:
            self.changed.update(dict.fromkeys(self.expected_ids(db)))

    def predict(self, patches: Sequence[Patch]) -> None:
        """Applies our own writes in place of a read. The next read shows what was otherwise."""
        rows = patched(self.grid.rows, patches)
        self.row_count += len(rows) - len(self.grid.rows)
        self.grid.load(rows)
        self._values, self.predicted = None, True

    def review_changed(self, db: sqlite3.Connection, rows_max: int) -> int:
        """Returns how many were reviewed."""
        ids = list(islice(self.changed, rows_max))
        for row_id in ids:
            del self.changed[row_id]
            if self.needs_write(db, row_id):
                self.todo[row_id] = None
            else:
                self.todo.pop(row_id, None)
                self.backlog.discard(row_id)
        self._release_room()
        return len(ids)

    def _release_room(self) -> None:
        """A dictionary keeps its size when its entries are deleted, but not when it is cleared."""
        for ids in (self.changed, self.todo, self.backlog, self.news):
            if not ids:
                ids.clear()

    def note_news(self, row_id: str) -> None:
        if row_id not in self.backlog and row_id not in self.news:
            # To the back, or rows that change all the time would fill every batch.
            self.todo.pop(row_id, None)
            self.news.add(row_id)
        self.todo[row_id] = None

    def begin_pass(self) -> None:
        self.backlog, self.news = set(self.todo), set()

    def has_backlog(self) -> bool:
        return not all(map(self.must_wait, self.backlog))

    def has_only_news(self) -> bool:
        waiting = filterfalse(self.must_wait, self.todo)
        return self.is_readable() and self.news.issuperset(waiting)

    def first_free_row(self) -> int:
        return len(self.grid.rows)

    def is_readable(self) -> bool:
        return bool(self.grid.rows) and not self.grid.missing()

    def wants_planning(self) -> bool:
        return not self.is_readable() or not all(map(self.must_wait, self.todo))

    def must_wait(self, row_id: str) -> bool:
        return False

    def expected_ids(self, db: sqlite3.Connection) -> Iterable[str]:
        raise NotImplementedError

    def needs_write(self, db: sqlite3.Connection, row_id: str) -> bool:
        raise NotImplementedError

    def plan_rows(self, db: sqlite3.Connection, batch: BatchBuilder) -> None:
        raise NotImplementedError

    def header_repair(self) -> list[Request]:
        """For a tab that is all ours: its rows are put right once the header is."""
        lacking = len(self.columns) - self.column_count
        extra = range(len(self.columns), len(self.grid.header))
        return [
            *([requests.insert_columns(self.sheet.id, self.column_count, lacking)] * (lacking > 0)),
            *requests.write_cells(self.sheet.id, 0, [(column, "") for column in extra]),
            *header_requests(self.sheet.id, 0, self.columns),
        ]

    def plan(self, db: sqlite3.Connection, batch: BatchBuilder) -> None:
        self.turns_missed = self.turns_missed + 1 if batch.full else 0
        if self.is_readable():
            self.plan_rows(db, batch)
            self._release_room()
        else:
            encoded = list(map(orjson.dumps, self.header_repair()))
            if batch.take_room(sum(map(len, encoded))):
                batch.restructures = True
                batch.add(self.name, self.sheet, encoded)

    def some_todo(self, batch: BatchBuilder) -> Iterable[str]:
        """The ids to plan. The caller drops those that need nothing."""
        kept = 0
        for row_id in filterfalse(self.must_wait, list(self.todo)):
            batch.full |= kept == ROWS_PER_BATCH_MAX
            if batch.full:
                return
            yield row_id
            kept += row_id in self.todo
            if not batch.full:
                self.backlog.discard(row_id)
                self.news.discard(row_id)

    def overwrite(
        self,
        batch: BatchBuilder,
        position: int,
        cells: Sequence[tuple[int, Cell]],
        before: Sequence[bytes] = (),
    ) -> bool:
        """Whether it fitted."""
        writes = requests.write_cells(self.sheet.id, position, cells)
        encoded = [*before, *map(orjson.dumps, writes)]
        if not batch.take_room(sum(map(len, encoded)) + len(encoded)):
            return False
        batch.add(self.name, self.sheet, encoded)
        patches = batch.patches.setdefault(self.name, [])
        patches.extend((position, column, cell) for column, cell in cells)
        return True


class NewRows:
    """Rows inserted below the last one. Unlike a write there, an insertion can clobber nothing."""

    def __init__(self, tab: Tab, batch: BatchBuilder) -> None:
        self._tab = tab
        self._batch = batch
        self._first = tab.first_free_row()
        self._rows: list[orjson.Fragment] = []
        self._after: list[bytes] = []

    @property
    def next_position(self) -> int:
        return self._first + len(self._rows)

    def add(self, cells: Sequence[tuple[int, Cell]], after: Sequence[bytes] = ()) -> bool:
        """Whether it fitted."""
        row: list[Cell] = []
        for column, cell in cells:
            set_cell(row, column, cell)
        encoded = orjson.dumps(requests.row_data(row))
        if not self._batch.take_room(len(encoded) + sum(map(len, after)) + 1 + len(after)):
            return False
        position = self.next_position
        patches = self._batch.patches.setdefault(self._tab.name, [])
        patches.extend((position, column, cell) for column, cell in cells)
        self._rows.append(orjson.Fragment(encoded))
        self._after += after
        return True

    def finish(self) -> None:
        if not self._rows:
            return
        tab, first = self._tab, self._first
        made = [
            requests.insert_rows(
                tab.sheet.id, first, len(self._rows), at_end=first >= tab.row_count
            ),
            requests.write_rows(tab.sheet.id, first, 0, self._rows),
        ]
        self._batch.add(tab.name, tab.sheet, [*map(orjson.dumps, made), *self._after])
