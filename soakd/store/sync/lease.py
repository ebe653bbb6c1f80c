"""Which of the processes that have the database open writes the sheet.

The latest to open it takes the lease. One that has lost it stands by: it leaves a knock in the
database, which a living holder removes. A holder that is alone thus writes nothing to stay one.
"""

import sqlite3
from dataclasses import dataclass

from soakd.core.clock import monotonic_seconds
from soakd.core.streams import unique_bits
from soakd.store.errors import StoreError
from soakd.store.sync import journal


@dataclass(frozen=True)
class Lease:
    database: str
    writer: str

    @classmethod
    def take(cls, db: sqlite3.Connection) -> Lease:
        journal.create_journal(db)
        database = journal.load(db, "database", str) or f"d{unique_bits(96):024x}"
        # A simulation may draw the same bits again, and the count tells such writers apart.
        opened = int(journal.load(db, "opened", str) or 0) + 1
        lease = cls(database, f"w{opened}-{unique_bits(48):012x}")
        journal.save(db, "database", database)
        journal.save(db, "opened", str(opened))
        journal.save(db, "writer", lease.writer)
        journal.save(db, "knock", None)
        # The triggers may have changed since.
        journal.forget_all(db, journal.ROLLED_BACK)
        return lease

    def is_held(self, db: sqlite3.Connection) -> bool:
        return journal.load(db, "writer", str) == self.writer

    def check(self, db: sqlite3.Connection) -> None:
        if not self.is_held(db):
            raise StoreError("writer-replaced", "another process has opened this database since")

    def release(self, db: sqlite3.Connection) -> None:
        if self.is_held(db):
            journal.save(db, "writer", None)

    def hears_knock(self, db: sqlite3.Connection) -> bool:
        return journal.load(db, "knock", str) is not None and self.is_held(db)

    def answer_knock(self, db: sqlite3.Connection) -> None:
        if self.is_held(db):
            journal.save(db, "knock", None)


class Standby:
    """Waits for the holder to close, or to leave a knock unanswered for `patience_seconds`."""

    def __init__(self, lost: Lease, cause: StoreError, patience_seconds: float) -> None:
        self.cause = cause
        self._lost = lost
        self._patience_seconds = patience_seconds
        self._knock: str | None = None
        self._knock_seconds = 0.0

    def take_back(self, db: sqlite3.Connection) -> Lease | None:
        if self._lost.is_held(db):
            # The rival is a copy of the database, and nothing here shows when that has ended.
            return None
        if journal.load(db, "writer", str) is None:
            return Lease.take(db)
        knock = journal.load(db, "knock", str)
        if knock is None:
            knock = f"{unique_bits(48):012x}"
            journal.save(db, "knock", knock)
        if knock != self._knock:
            self._knock, self._knock_seconds = knock, monotonic_seconds()
        is_overdue = monotonic_seconds() - self._knock_seconds >= self._patience_seconds
        return Lease.take(db) if is_overdue else None
