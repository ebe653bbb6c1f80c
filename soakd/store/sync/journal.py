"""The sync's own tables: outbox, last synced cells, edits and protocol state."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from soakd.store.changes import Change
from soakd.store.schema import Schema
from soakd.store.sync.cells import Cell
from soakd.store.sync.plan import Plan, Stray

# Sets of fields are bit masks. In a very wide table the last fields share one bit.
_BIT_MAX = 61
EVERY_FIELD = (2 << _BIT_MAX) - 1

# Starts the names that stand for typed changes which a trigger answers with a rollback.
ROLLED_BACK = "rolled back"

_TABLES = (
    """_soakd_sync (name TEXT PRIMARY KEY, value BLOB NOT NULL)""",
    # `fields` are undelivered; `fresh` are those written again since the last batch was planned.
    """_soakd_outbox (
        version INTEGER PRIMARY KEY AUTOINCREMENT, entity TEXT NOT NULL, id TEXT NOT NULL,
        fields INTEGER NOT NULL, fresh INTEGER NOT NULL, since REAL NOT NULL,
        UNIQUE (entity, id))""",
    """_soakd_synced (
        entity TEXT, id TEXT, cells BLOB NOT NULL, doubted INTEGER NOT NULL,
        absent INTEGER NOT NULL, PRIMARY KEY (entity, id)) WITHOUT ROWID""",
    """_soakd_conflicts (
        number INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE, entity TEXT NOT NULL,
        id TEXT NOT NULL, field TEXT NOT NULL, cell BLOB NOT NULL, store_cell BLOB NOT NULL,
        reason TEXT NOT NULL, at REAL NOT NULL, kept TEXT)""",
    """_soakd_edits (
        number INTEGER PRIMARY KEY, entity TEXT NOT NULL, id TEXT NOT NULL, field TEXT NOT NULL,
        cell BLOB NOT NULL, outcome TEXT NOT NULL, reason TEXT NOT NULL, at REAL NOT NULL)""",
)
_INDEXES = (
    "INDEX IF NOT EXISTS _soakd_open ON _soakd_conflicts (entity, id) WHERE kept IS NULL",
    """UNIQUE INDEX IF NOT EXISTS _soakd_refused ON _soakd_edits (entity, id, field, cell, reason)
        WHERE outcome = 'refused'""",
)
# REPLACE gives the row a new version, by which the sync finds what is new to it.
_ENQUEUE = """
    REPLACE INTO _soakd_outbox (entity, id, fields, fresh, since)
    SELECT ?1, ?2, ?3 | coalesce(max(fields), 0), ?3 | coalesce(max(fresh), 0),
        coalesce(max(since), ?4)
    FROM _soakd_outbox WHERE entity = ?1 AND id = ?2"""

_decode_cells = msgspec.json.Decoder(dict[str, Cell]).decode


class State(msgspec.Struct):
    """What we know of one spreadsheet. Its control rows should show `nonce` and `nonce_before`."""

    spreadsheet: str = ""
    number: int = 0
    nonce: str = ""
    nonce_before: str | None = None
    stamps: dict[str, str] = {}
    sheet_ids: dict[str, int] = {}
    # By entity: fields whose column has been seen, and values of ours that are out of place.
    columns: dict[str, list[str]] = {}
    strays: dict[str, list[Stray]] = {}
    # Entities in whose Input tab an unknown row may be an old one come back.
    rebuilding: list[str] = []
    loose_tags: list[int] = []
    # A restore may have taken the latest markers, which the next batch then puts back.
    markers_in_doubt: bool = False


@dataclass(slots=True)
class Synced:
    """An Input row as last merged. A change in a `doubted` field may not be a person's."""

    cells: dict[str, Cell]
    doubted: int = 0
    absent: bool = False


def field_bits(schema: Schema) -> dict[str, int]:
    return {name: 1 << min(index, _BIT_MAX) for index, name in enumerate(schema.fields)}


def has_journal(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = '_soakd_sync'").fetchone())


def create_journal(db: sqlite3.Connection) -> None:
    for table in _TABLES:
        db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    for index in _INDEXES:
        db.execute(f"CREATE {index}")


def load[T](db: sqlite3.Connection, name: str, kind: type[T]) -> T | None:
    row = db.execute("SELECT value FROM _soakd_sync WHERE name = ?", (name,)).fetchone()
    return msgspec.json.decode(row[0], type=kind) if row else None


def save(db: sqlite3.Connection, name: str, value: State | Plan | str | None) -> None:
    if value is None:
        db.execute("DELETE FROM _soakd_sync WHERE name = ?", (name,))
    else:
        db.execute("REPLACE INTO _soakd_sync VALUES (?, ?)", (name, msgspec.json.encode(value)))


def forget_all(db: sqlite3.Connection, prefix: str) -> None:
    db.execute("DELETE FROM _soakd_sync WHERE name GLOB ?", (f"{prefix}*",))


def enqueue(db: sqlite3.Connection, changes: Sequence[Change], now_seconds: float) -> None:
    bits = {schema: field_bits(schema) for schema in {change.schema for change in changes}}
    entries = []
    for schema, row_id, _, values in changes:
        mask = 0
        for name in values:
            mask |= bits[schema][name]
        entries.append((schema.name, row_id, mask, now_seconds))
    db.executemany(_ENQUEUE, entries)


def queued_after(db: sqlite3.Connection, version: int) -> list[tuple[int, str, str]]:
    sql = "SELECT version, entity, id FROM _soakd_outbox WHERE version > ? ORDER BY version"
    return db.execute(sql, (version,)).fetchall()


class Journal:
    """One entity's part of the outbox and of the synced cells."""

    _ROW = "WHERE entity = ? AND id = ?"

    def __init__(self, db: sqlite3.Connection, entity: str) -> None:
        self._db = db
        self._entity = entity

    def _run(self, sql: str, row_id: str, *first: Any) -> sqlite3.Cursor:
        return self._db.execute(f"{sql} {self._ROW}", (*first, self._entity, row_id))

    def undelivered(self, row_id: str) -> int | None:
        """None if the row is not in the outbox."""
        row = self._run("SELECT fields FROM _soakd_outbox", row_id).fetchone()
        return row[0] if row else None

    def planned(self, row_id: str) -> None:
        self._run("UPDATE _soakd_outbox SET fresh = 0", row_id)

    def delivered(self, row_id: str, fields: int) -> None:
        self._run("UPDATE _soakd_outbox SET fields = fields & ~? | fresh", row_id, fields)

    def dequeue(self, row_id: str) -> None:
        self._run("DELETE FROM _soakd_outbox", row_id)

    def queued(self) -> dict[str, float]:
        """Since when each row has waited."""
        sql = "SELECT id, since FROM _soakd_outbox WHERE entity = ?"
        return dict(self._db.execute(sql, (self._entity,)))

    def synced(self, row_id: str) -> Synced | None:
        row = self._run("SELECT cells, doubted, absent FROM _soakd_synced", row_id).fetchone()
        return Synced(_decode_cells(row[0]), row[1], bool(row[2])) if row else None

    def synced_ids(self) -> list[str]:
        sql = "SELECT id FROM _soakd_synced WHERE entity = ? AND NOT absent"
        return [row_id for (row_id,) in self._db.execute(sql, (self._entity,))]

    def remember(self, row_id: str, synced: Synced) -> None:
        cells = msgspec.json.encode(synced.cells)
        self._db.execute(
            "REPLACE INTO _soakd_synced VALUES (?, ?, ?, ?, ?)",
            (self._entity, row_id, cells, synced.doubted, synced.absent),
        )

    def forget(self, row_id: str) -> None:
        self._run("DELETE FROM _soakd_synced", row_id)

    def forget_field(self, name: str) -> None:
        """A field without a synced cell counts as blank and doubted."""
        self._db.execute(
            "UPDATE _soakd_synced SET cells = json_remove(CAST(cells AS TEXT), ?) WHERE entity = ?",
            (f'$."{name}"', self._entity),
        )


def doubt_entity(db: sqlite3.Connection, state: State, entity: str) -> None:
    db.execute("UPDATE _soakd_synced SET doubted = ? WHERE entity = ?", (EVERY_FIELD, entity))
    if entity not in state.rebuilding:
        state.rebuilding.append(entity)


def forget_spreadsheet(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM _soakd_synced")
    forget_all(db, "plan")
