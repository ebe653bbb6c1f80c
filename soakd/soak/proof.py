"""Proves that a target's rows are ones that the seed and the history allow."""

from soakd.soak.answers import same
from soakd.soak.artifacts import DATABASE, DATABASE_FILES, SIMULATED_SHEET, RunDirectory, Unprovable
from soakd.soak.history import History, Rows, Unrecorded
from soakd.soak.judge import stage
from soakd.soak.operations import Operation, Write
from soakd.soak.plan import Edit
from soakd.soak.records import State
from soakd.soak.tables import TABLES
from soakd.soak.targets.protocol import Query, Target
from soakd.store import StoreError, inspect_schema

Key = tuple[str, str]


def check_database(directory: RunDirectory, state: State) -> None:
    """Before the target opens, since opening would make whatever is missing."""
    for name in DATABASE_FILES:
        path = directory.path / name
        is_their_folder = name == DATABASE and state.params.target != "builtin" and path.is_dir()
        if path.is_symlink() or (path.exists() and not (path.is_file() or is_their_folder)):
            raise Unprovable("database-not-regular", f"{name} is a link or not a plain file")
    sheet = directory.path / SIMULATED_SHEET
    if state.mode == "simulated" and (sheet.is_symlink() or not any(sheet.glob("*"))):
        raise Unprovable("sheet-missing", f"{SIMULATED_SHEET} is missing, empty or a link")
    if state.params.target != "builtin":
        return
    path = directory.path / DATABASE
    if not path.exists() or path.stat().st_size == 0:
        raise Unprovable("database-missing", f"{DATABASE} is missing or empty")
    try:
        schema = inspect_schema(path)
    except StoreError:
        raise Unprovable("database-unreadable", f"{DATABASE} is damaged") from None
    for name in state.params.tables:
        for field in TABLES[name].fields:
            if field.name not in schema.get(name, ()):
                lost = f"column {name}.{field.name}" if name in schema else f"table {name}"
                raise Unprovable("schema-drift", f"{DATABASE} has no {lost}")


async def read_rows(target: Target, tables: list[str]) -> Rows:
    fork, rows = target.fork(), {}
    try:
        for table in tables:
            found = await fork.find(table, Query())
            rows[table] = {row["id"]: row for row in found}
            if len(rows[table]) < len(found):
                raise Unprovable("row-foreign", f"{table} has an id twice")
    finally:
        await fork.close()
    return rows


class _Replay:
    """Expected rows that move forward commit by commit, and where they differ from the real."""

    def __init__(self, start: Rows, actual: Rows) -> None:
        self.rows = {table: dict(rows) for table, rows in start.items()}
        self.actual = actual
        self.wrong: set[Key] = set()
        for table, rows in self.rows.items():
            for row_id in rows.keys() | actual[table].keys():
                self._compare(table, row_id)

    def commit(self, operation: Operation) -> None:
        operation.apply(self.rows[operation.table])
        for write in operation.committed_writes:
            self._compare(operation.table, write.row_id)

    def edit(self, edit: Edit) -> None:
        edit.apply(self.rows[edit.table.name])
        self._compare(edit.table.name, edit.row_id)

    def _compare(self, table: str, row_id: str) -> None:
        if same(self.rows[table].get(row_id), self.actual[table].get(row_id)):
            self.wrong.discard((table, row_id))
        else:
            self.wrong.add((table, row_id))

    def refusal(self, edits: list[Edit]) -> Unprovable:
        wrong = sorted(self.wrong, key=str)
        for table, row_id in wrong:
            if row_id not in self.actual[table]:
                return Unprovable("row-missing", f"{table} lacks a row that the run wrote")
        for table, row_id in wrong:
            if row_id not in self.rows[table]:
                return Unprovable("row-foreign", f"{table} has a row that it should not have")
        table, row_id = wrong[0]
        for edit in edits:
            is_edited = (edit.table.name, edit.row_id) == (table, row_id)
            if is_edited and self.actual[table][row_id].get(edit.table.probe_field) != edit.value:
                return Unprovable("probe-unproven", f"{table} lacks the edit of a recorded probe")
        return Unprovable("row-changed", f"{table} has a row with other content than was written")


def prove(history: History, actual: Rows) -> Rows:
    """Gives the rows to go on from, or refuses."""
    replay = _Replay(history.rows, actual)
    unrecorded = history.unrecorded
    if unrecorded is None:
        if replay.wrong:
            raise replay.refusal(history.edits)
        return history.rows
    _find_commits_made(replay, unrecorded, history.edits)
    return replay.rows if unrecorded.probing else history.rows


def _find_commits_made(replay: _Replay, unrecorded: Unrecorded, edits: list[Edit]) -> None:
    """Some prefix of the ordered commits, then any of the burst's, then perhaps the edit."""
    plan = unrecorded.plan
    required = len(plan.prologue) + unrecorded.turns_recorded if unrecorded.turns_recorded else 0
    # The turns are recorded after the burst, and a store that loses data loses its last commits.
    is_whole = unrecorded.probing or (
        unrecorded.turns_recorded == len(plan.turns) and not unrecorded.failures
    )
    nearest: tuple[int, Unprovable] | None = None
    for made, operation in enumerate([*plan.prologue, *plan.turns]):
        if made >= required:
            if not replay.wrong:
                return
            if nearest is None or len(replay.wrong) < nearest[0]:
                nearest = (len(replay.wrong), replay.refusal(edits))
        replay.commit(operation)
    for operations in plan.burst:
        for operation in operations:
            # Each of the burst's commits inserts a row first, which tells whether it was made.
            if is_whole or operation.writes[0].row_id in replay.actual[operation.table]:
                replay.commit(operation)
    if (
        unrecorded.probing
        and plan.edit
        and (plan.edit.table.name, plan.edit.row_id) in replay.wrong
    ):
        replay.edit(plan.edit)
    if replay.wrong:
        raise nearest[1] if nearest and nearest[0] < len(replay.wrong) else replay.refusal(edits)


async def restore(target: Target, wanted: Rows, actual: Rows) -> None:
    """Takes back an interrupted cycle's commits, in one commit."""
    fork = target.fork()
    try:
        for table, row_id in sorted(_Replay(wanted, actual).wrong):
            row = wanted[table].get(row_id)
            if row is None:
                write = Write("delete", row_id, {})
            elif row_id in actual[table]:
                write = Write("update", row_id, {k: v for k, v in row.items() if k != "id"})
            else:
                write = Write("insert", row_id, row)
            await stage(fork, table, write)
        await fork.flush()
    finally:
        await fork.close()
