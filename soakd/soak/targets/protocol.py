"""What the soak needs from a store. docs/store-targets.md is the guide."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from soakd.core.errors import SoakdError
from soakd.core.eventlog import EventLog
from soakd.soak.tables import Table

# Values are str, int, float, bool, None, or a datetime in UTC to the millisecond.
Row = dict[str, Any]
# {field: value} or {field: {operator: operand, ...}}; every condition must hold.
Where = Mapping[str, Any]

# What a target may declare in `lacks`. The workload then leaves it out, and the verdict says so.
FEATURES = {
    "like": "LIKE with % and _, ignoring ASCII case",
    "null-order": "nulls first ascending and last descending",
    "text-order": "strings compare by code point",
    "transactions": "transactions that commit or roll back",
    "read-committed": "other forks see nothing of a transaction until it commits",
    "fork-isolation": "unflushed changes are private to their fork",
    "validation": "invalid queries and foreign objects are refused",
    "int64": "integers beyond 2^53",
}


@dataclass(frozen=True, slots=True)
class Query:
    """Ties, and every limit or offset without an order, go by ascending id."""

    where: Where = field(default_factory=dict)
    order_by: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    offset: int | None = None


class Rejected(SoakdError):
    """The store refused an invalid request, as it should. Any other exception is a failure."""

    def __init__(self, code: str = "unknown", message: str = "the request was refused") -> None:
        super().__init__(code, message)


class TargetLost(SoakdError):
    """The target died, hung or broke the protocol, so no retry can help. The run fails."""


class Fork(Protocol):
    """A unit of work. Changes stay in it until `flush`, which commits all of them or none."""

    async def insert(self, table: str, row: Row) -> None: ...

    async def update(self, table: str, row_id: str, changes: Row) -> Row | None:
        """Loads the row and changes it. Returns it as it was before, or None if it is absent."""

    async def delete(self, table: str, row_id: str) -> Row | None:
        """Loads the row and removes it. Returns it, or None if it is absent."""

    async def flush(self) -> None: ...

    def transaction(self) -> AbstractAsyncContextManager[object]:
        """Flushes and commits on leaving; an exception rolls everything back and passes on."""

    async def find(self, table: str, query: Query) -> list[Row]: ...

    async def find_one(self, table: str, query: Query) -> Row | None: ...

    async def count(self, table: str, where: Where) -> int: ...

    async def find_and_count(self, table: str, query: Query) -> tuple[list[Row], int]:
        """The page, and the number of matches without limit and offset."""

    async def insert_foreign(self) -> None:
        """Hands the store an object that is none of its entities."""

    async def close(self) -> None:
        """Forgets what was not flushed."""


class Target(Protocol):
    """An open store. It may also have these attributes:

    lacks       names from FEATURES
    process_id  the process to measure, if it is not soakd's own
    sheets      a SheetLayout, if it syncs with the spreadsheet that the environment names
    """

    def fork(self) -> Fork: ...

    async def close(self) -> None:
        """If this raises, it is called once more."""


@dataclass(frozen=True)
class SheetLayout:
    """Where a syncing target keeps its rows. `{entity}` and `{table}` are filled in."""

    system_tab: str = "{entity}_System"
    input_tab: str = "{entity}_Input"
    tombstone_column: str = "__typed_sheets_deleted"
    # By field name, where the header differs from it.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Says "deleted" in the tombstones of an Input tab. Without it, those tabs are not compared.
    status_column: str | None = None
    # More tabs that the target makes, for `--cleanup-only` to remove.
    other_tabs: Sequence[str] = ()


@dataclass(frozen=True)
class Setup:
    """What a factory is given, at the start and again at each reopen."""

    tables: Sequence[Table]
    # A name in the run's directory for the target's file or folder; a fresh run removes it.
    database_path: Path
    log: EventLog = field(default_factory=EventLog)
    # False in local mode and while a resume proves the rows: the target must not sync then.
    live: bool = False
    # True when `soakd verify` opens the target, which should then not make what is missing.
    read_only: bool = False


# Creates the tables that are missing, and keeps the rows that are there.
Factory = Callable[[Setup], Target | Awaitable[Target]]
