"""The three-way merge of one Input row with SQLite's."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from soakd.store.changes import Change
from soakd.store.fields import NO_DEFAULT, Field
from soakd.store.schema import Schema
from soakd.store.sync import edits
from soakd.store.sync.cells import Cell, alike, from_cell, is_vacant, same, to_cell
from soakd.store.sync.journal import Synced, field_bits
from soakd.store.sync.spellings import Unreadable

DELETED = "deleted"
REFUSED = "refused: "
NOT_ADDED = "not added: "
DUPLICATE_ID = "another row has this id"
# Nothing overwrites a deleted row, and =NOW() there changes with each conflict that is shown.
DELETED_CELL_CONFLICTS_MAX = 5


def is_our_status(cell: Cell) -> bool:
    return cell in ("", DELETED) or (
        isinstance(cell, str) and cell.startswith((REFUSED, NOT_ADDED))
    )


@dataclass(slots=True)
class Merged:
    """`owed` has the cells that the sheet must get, each with whether its write yields."""

    synced: Synced | None
    status: str = ""
    owed: dict[str, tuple[Cell, bool]] = field(default_factory=dict)
    accepted: bool = False


class Merger:
    """Rows are lists of cells in the schema's order, the id first."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._fields = list(schema.fields.values())[1:]
        self._names = [each.name for each in self._fields]
        self._bits = field_bits(schema)

    def live(
        self,
        db: sqlite3.Connection,
        row_id: str,
        shown: list[Cell],
        ours: list[Cell],
        synced: Synced,
        undelivered: int,
    ) -> Merged:
        """A row that SQLite has."""
        cells = dict(zip(self._names, shown[1:], strict=True))
        merged = Merged(Synced(cells))
        if not undelivered and all(map(same, shown, ours, strict=True)):
            return merged
        taken: dict[str, Any] = {}
        problems: dict[str, str] = {}
        for about, cell, our_cell in zip(self._fields, shown[1:], ours[1:], strict=True):
            name = about.name
            written = bool(undelivered & self._bits[name])
            if alike(about, cell, our_cell):
                if written:
                    merged.owed[name] = (our_cell, False)
                continue
            where = (self._schema.name, row_id, name)
            last = synced.cells.get(name, "")
            doubted = name not in synced.cells or synced.doubted & self._bits[name]
            only_default = not written and last == "" and _is_default(about, our_cell)
            if alike(about, cell, last):
                merged.owed[name] = (our_cell, only_default)
            elif written or doubted or not (only_default or alike(about, last, our_cell)):
                reason = edits.UNVERIFIED if doubted and not written else edits.BOTH_CHANGED
                edits.open_conflict(db, where, cell, our_cell, reason)
                merged.owed[name] = (our_cell, False)
            else:
                try:
                    taken[name] = from_cell(about, cell)
                except Unreadable as problem:
                    problems[name] = str(problem)
        if taken or problems:
            self._take(db, row_id, taken, problems, cells)
        # A refused cell stays as typed, and is still a change at the next review.
        cells.update({name: synced.cells[name] for name in problems})
        merged.accepted = bool(taken.keys() - problems.keys())
        if problems:
            merged.status = REFUSED + "; ".join(f"{name}: {why}" for name, why in problems.items())
        return merged

    def _take(
        self,
        db: sqlite3.Connection,
        row_id: str,
        taken: dict[str, Any],
        problems: dict[str, str],
        cells: dict[str, Cell],
    ) -> None:
        """Writes a row's readable edits together, and notes all. It may add to `problems`."""
        try:
            if taken:
                edits.apply_typed(db, Change(self._schema, row_id, "update", taken))
        except Unreadable as problem:
            problems.update(dict.fromkeys(taken, str(problem)))
        for name, cell in cells.items():
            where = (self._schema.name, row_id, name)
            if name in problems:
                edits.note_edit(db, where, cell, "refused", problems[name])
            elif name in taken:
                edits.note_edit(db, where, cell, "accepted")

    def deleted(
        self, db: sqlite3.Connection, row_id: str, shown: list[Cell], synced: Synced, reason: str
    ) -> Merged:
        """A row that SQLite no longer has."""
        for about, cell in zip(self._fields, shown[1:], strict=True):
            if not alike(about, cell, synced.cells.get(about.name, "")):
                where = (self._schema.name, row_id, about.name)
                if edits.count_open_in(db, where) < DELETED_CELL_CONFLICTS_MAX:
                    edits.open_conflict(db, where, cell, "", reason)
                else:
                    edits.note_edit(db, where, cell, "refused", "the row is deleted")
        return Merged(Synced(dict(zip(self._names, shown[1:], strict=True))), DELETED)

    def added(
        self, db: sqlite3.Connection, row_id: str, shown: list[Cell], *, rebuilding: bool
    ) -> Merged:
        """A row that SQLite has never had, or not yet all of one."""
        if not row_id and is_vacant(shown):
            return Merged(None)
        values: dict[str, Any] = {}
        problems = []
        for about, cell in zip(self._schema.fields.values(), [row_id, *shown[1:]], strict=True):
            try:
                if about.name == "id" and row_id:
                    from_cell(about, shown[0])
                has_default = cell == "" and about.default is not NO_DEFAULT and about.name != "id"
                values[about.name] = about.default if has_default else from_cell(about, cell)
            except Unreadable as problem:
                problems.append(f"{about.name}: {problem}")
        if problems:
            self._note(db, row_id, shown, Synced({}), "the row is incomplete")
            return Merged(None, NOT_ADDED + "; ".join(problems))
        if rebuilding:
            return self.deleted(db, row_id, shown, Synced({}), edits.UNVERIFIED)
        try:
            edits.apply_typed(db, Change(self._schema, row_id, "insert", values))
        except Unreadable as problem:
            self._note(db, row_id, shown, Synced({}), str(problem))
            return Merged(None, NOT_ADDED + str(problem))
        self._note(db, row_id, shown, Synced({}), "")
        cells = dict(zip(self._names, shown[1:], strict=True))
        merged = self.live(db, row_id, shown, list(map(to_cell, values.values())), Synced(cells), 0)
        merged.accepted = True
        return merged

    def duplicate(
        self, db: sqlite3.Connection, row_id: str, shown: list[Cell], synced: Synced | None
    ) -> Merged:
        """One of several rows with an id. Nothing says which is meant, so none is merged."""
        self._note(db, row_id, shown, synced or Synced({}), DUPLICATE_ID)
        return Merged(synced, REFUSED + DUPLICATE_ID)

    def _note(
        self, db: sqlite3.Connection, row_id: str, shown: list[Cell], synced: Synced, refusal: str
    ) -> None:
        for name, cell in zip(self._names, shown[1:], strict=True):
            if not same(cell, synced.cells.get(name, "")):
                where = (self._schema.name, row_id, name)
                edits.note_edit(db, where, cell, "refused" if refusal else "accepted", refusal)


def _is_default(about: Field, cell: Cell) -> bool:
    return about.default is not NO_DEFAULT and cell != "" and same(to_cell(about.default), cell)
