"""The record of what people typed: accepted, refused, or kept in a conflict."""

import sqlite3
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from soakd.core.clock import epoch_seconds
from soakd.core.streams import unique_bits
from soakd.store.changes import Change, apply_changes
from soakd.store.errors import StoreError
from soakd.store.schema import Schema
from soakd.store.sync import journal
from soakd.store.sync.cells import Cell, from_cell, value_or_cell
from soakd.store.sync.records import Conflict, Edit, Outcome, Side
from soakd.store.sync.spellings import Unreadable

# Of accepted and refused values. Conflicts are never dropped.
EDITS_KEPT = 100_000

BOTH_CHANGED = "both-changed"
ROW_DELETED = "row-deleted"
UNVERIFIED = "unverified"
OVERWRITTEN = "overwritten"

_BREAKS_A_RULE = "it breaks a rule of the database"
_encode = msgspec.json.encode
_decode = msgspec.json.Decoder(Cell).decode
_CONFLICTS = (
    "SELECT token, entity, id, field, cell, store_cell, reason, at, kept FROM _soakd_conflicts"
)


class StoredConflict(NamedTuple):
    token: str
    entity: str
    id: str
    field: str
    cell: Cell
    store_cell: Cell
    reason: str
    at: datetime
    kept: Side | None


class RolledBack(Exception):
    """A typed value made SQLite end the whole transaction. A second attempt will refuse it."""


def apply_typed(db: sqlite3.Connection, change: Change) -> None:
    """The application may have given its table a unique index or a trigger."""
    name = f"{journal.ROLLED_BACK} {change.schema.name} {change.id!r} {change.values!r}"
    if journal.load(db, name, str) is not None:
        raise Unreadable(_BREAKS_A_RULE)
    # A trigger's RAISE(FAIL) leaves the row changed.
    db.execute("SAVEPOINT typed")
    try:
        if not _apply_unless_ignored(db, change):
            raise Unreadable(_BREAKS_A_RULE)
    except sqlite3.IntegrityError:
        if not db.in_transaction:
            journal.save(db, name, "")
            raise RolledBack from None
        db.execute("ROLLBACK TO typed")
        raise Unreadable(_BREAKS_A_RULE) from None
    finally:
        if db.in_transaction:
            db.execute("RELEASE typed")


def _apply_unless_ignored(db: sqlite3.Connection, change: Change) -> bool:
    """After a trigger's RAISE(IGNORE), an update looks like one of a row that is gone."""
    try:
        apply_changes(db, [change])
    except StoreError:
        sql = f"SELECT 1 FROM {change.schema.sql_table} WHERE id = ?"
        if not db.execute(sql, (change.id,)).fetchone():
            raise
    return bool(db.execute("SELECT changes()").fetchone()[0])


def note_edit(
    db: sqlite3.Connection,
    where: tuple[str, str, str],
    cell: Cell,
    outcome: Outcome,
    reason: str = "",
) -> None:
    """`where` is the entity, id and field. A refusal is noted once, however often it is read."""
    cursor = db.execute(
        "INSERT OR IGNORE INTO _soakd_edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (*where, _encode(cell), outcome, reason, epoch_seconds()),
    )
    if cursor.rowcount and cursor.lastrowid and cursor.lastrowid > EDITS_KEPT:
        db.execute("DELETE FROM _soakd_edits WHERE number <= ?", (cursor.lastrowid - EDITS_KEPT,))


def open_conflict(
    db: sqlite3.Connection, where: tuple[str, str, str], cell: Cell, store_cell: Cell, reason: str
) -> None:
    known = f"{_CONFLICTS} WHERE entity = ? AND id = ? AND field = ? AND cell = ? AND kept IS NULL"
    if db.execute(known, (*where, _encode(cell))).fetchone():
        return
    # Not the row's number: a database restored from a backup would give that out twice.
    token = f"c-{unique_bits(56):014x}"
    db.execute(
        "INSERT INTO _soakd_conflicts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
        (token, *where, _encode(cell), _encode(store_cell), reason, epoch_seconds()),
    )


def stored_conflicts(db: sqlite3.Connection, where: str, *values: Any) -> list[StoredConflict]:
    rows = db.execute(f"{_CONFLICTS} WHERE {where} ORDER BY number", values)
    return [
        StoredConflict(
            token, entity, row_id, field, _decode(cell), _decode(ours), reason, _moment(at), kept
        )
        for token, entity, row_id, field, cell, ours, reason, at, kept in rows
    ]


def opened_after(db: sqlite3.Connection, number: int) -> list[tuple[int, str, str]]:
    sql = "SELECT number, entity, token FROM _soakd_conflicts WHERE number > ? ORDER BY number"
    return db.execute(sql, (number,)).fetchall()


def count_open(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM _soakd_conflicts WHERE kept IS NULL").fetchone()[0])


def count_open_in(db: sqlite3.Connection, where: tuple[str, str, str]) -> int:
    known = f"{_CONFLICTS} WHERE entity = ? AND id = ? AND field = ? AND kept IS NULL"
    return len(db.execute(known, where).fetchall())


def list_conflicts(db: sqlite3.Connection, schemas: Mapping[str, Schema]) -> list[Conflict]:
    return [
        Conflict(
            each.token,
            each.entity,
            each.id,
            each.field,
            _value(schemas, each.entity, each.field, each.cell),
            _value(schemas, each.entity, each.field, each.store_cell),
            each.reason,
            each.at,
        )
        for each in stored_conflicts(db, "kept IS NULL")
    ]


def list_edits(db: sqlite3.Connection, schemas: Mapping[str, Schema]) -> list[Edit]:
    rows = db.execute(
        "SELECT entity, id, field, cell, outcome, reason, at, number FROM _soakd_edits UNION ALL"
        " SELECT entity, id, field, cell, 'conflict', reason, at, number FROM _soakd_conflicts"
        " ORDER BY at, outcome, number"
    )
    return [
        Edit(
            entity,
            row_id,
            field,
            _value(schemas, entity, field, _decode(cell)),
            outcome,
            reason,
            _moment(at),
        )
        for entity, row_id, field, cell, outcome, reason, at, _ in rows
    ]


def resolve(db: sqlite3.Connection, schemas: Mapping[str, Schema], token: str, keep: Side) -> str:
    """Closes an open conflict and returns its entity. The sheet's value goes in like a flush."""
    found = stored_conflicts(db, "token = ? AND kept IS NULL", token)
    if not found:
        raise StoreError("conflict-missing", "there is no such open conflict")
    conflict = found[0]
    if keep == "sheet":
        schema = schemas.get(conflict.entity)
        if schema is None or conflict.field == "id" or conflict.field not in schema.fields:
            raise StoreError("invalid-value", "the value is not in a field that can be changed")
        try:
            value = from_cell(schema.fields[conflict.field], conflict.cell)
            change = Change(schema, conflict.id, "update", {conflict.field: value})
            apply_typed(db, change)
        except Unreadable as reason:
            raise StoreError("invalid-value", f"the sheet's value is refused: {reason}") from None
        journal.enqueue(db, [change], epoch_seconds())
    db.execute("UPDATE _soakd_conflicts SET kept = ? WHERE token = ?", (keep, token))
    return conflict.entity


def _value(schemas: Mapping[str, Schema], entity: str, field: str, cell: Cell) -> Any:
    schema = schemas.get(entity)
    return value_or_cell(schema.fields.get(field) if schema else None, cell)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
