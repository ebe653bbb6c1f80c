"""The store beside SQLAlchemy's AsyncSession and bare sqlite3, in CPU time of the whole process.

Every side uses SQLite in WAL mode with synchronous=FULL, on a real event loop, without the oracle.
The sides take turns on the same operations, and their answers must agree.

  mix     the actors' twenty kinds of operation from the soak's planner, at 1,000 rows a table
  by id   find, update, create and delete, at 100,000 rows a table
  scans   the planner's queries at 100,000 rows, which no index serves. Bare sqlite3 runs
          hand-written SQL on the store's own file, and is timed twice: up to the raw tuples, and
          up to the rows that the soak asks for (dicts with real dates and booleans).
          `filtered` has no limit, so it times the making of tens of thousands of entities;
          `find_rows` repeats its queries without entities, and is not part of `all`.
          Each figure is the median of five rounds
  use     one fork and one table of constant size, early and late in a long run, each relative to
          a freshly opened store at the same moment
"""

import argparse
import gc
import sqlite3
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, closing, suppress
from datetime import datetime
from pathlib import Path
from statistics import median

import anyio
import anyio.lowlevel

from soakd.core.streams import Stream
from soakd.soak.judge import ask, stage
from soakd.soak.operations import Operation, Write
from soakd.soak.plan import Planner
from soakd.soak.queries import QueryPlanner
from soakd.soak.tables import TABLES
from soakd.soak.targets.loading import load_target, open_target
from soakd.soak.targets.protocol import Query, Rejected, Setup
from soakd.soak.values import Values

SEED = 1
ACTORS = 4
VALUES = Values(())
SIDES = {"soakd": "builtin", "SQLAlchemy": "sqlalchemy:sqlite://"}
SCAN_ROUNDS = 5
SCAN_KINDS = ("count", "find_one", "paged", "find_and_count", "filtered")
SQL_OPERATORS = {"eq": "IS", "ne": "IS NOT", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class RollBack(Exception):
    pass


async def perform(fork, operation):
    if operation.query is not None:
        try:
            return await ask(fork, operation)
        except Rejected:
            return "rejected"
    if not operation.kind.startswith("transaction"):
        loaded = [await stage(fork, operation.table, write) for write in operation.writes]
        await fork.flush()
        return loaded
    with suppress(RollBack):
        async with fork.transaction():
            loaded = [await stage(fork, operation.table, write) for write in operation.writes]
            if operation.kind == "transaction_rollback":
                await fork.flush()
                raise RollBack
    return loaded


@asynccontextmanager
async def filled(side, rows):
    """Gives a fork for each actor and one for the harness, and the database's path."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bench.sqlite")
        setup = Setup([TABLES[name] for name in rows], path)
        target = await open_target(load_target(SIDES[side]), setup)
        forks = [target.fork() for _ in range(ACTORS + 1)]
        for name, table_rows in rows.items():
            for row in table_rows.values():
                await forks[0].insert(name, row)
            await forks[0].flush()
        if side == "SQLAlchemy":
            async with target.engine.connect() as connection:
                for pragma, wanted in (("journal_mode", "wal"), ("synchronous", 2)):
                    assert (await connection.exec_driver_sql(f"PRAGMA {pragma}")).scalar() == wanted
        try:
            yield forks, path
        finally:
            await target.close()


async def race(sides, operations, seconds):
    """Adds each side's CPU time to `seconds`."""
    answers = []
    for side, forks in sides.items():
        started = time.process_time()
        answers.append([await perform(forks[each.actor], each) for each in operations])
        seconds[side] += time.process_time() - started
    assert answers[0] == answers[1], "the two sides disagree"


def print_race(label, seconds, count):
    ours, theirs = (seconds[side] / count * 1e6 for side in SIDES)
    figures = f"soakd {ours:7.0f} µs   SQLAlchemy {theirs:7.0f} µs   {theirs / ours:5.1f}x"
    print(f"{label:<36}{figures} (target: 4x or more)", flush=True)


async def mix(cycles):
    planner = Planner(SEED, list(TABLES.values()), ACTORS, 20)
    while sum(map(len, planner.rows.values())) < 950 * len(TABLES):
        planner.next_cycle(with_queries=False)
    async with (
        filled("soakd", planner.rows) as (ours, _),
        filled("SQLAlchemy", planner.rows) as (theirs, _),
    ):
        sides, seconds, count = dict(zip(SIDES, (ours, theirs), strict=True)), Counter(), 0
        for _ in range(cycles):
            plan = planner.next_cycle()
            await race(sides, plan.prologue, Counter())
            await race(sides, plan.turns, seconds)
            await race(sides, [each for actor in plan.burst for each in actor], Counter())
            count += len(plan.turns)
    print_race("mix, 1,000 rows", seconds, count)


def draw_row(stream, table, row_id):
    return {"id": row_id} | {field.name: VALUES.draw(stream, field) for field in table.fields[1:]}


def draw_rows(stream, table, count):
    return {f"r{n:07}": draw_row(stream, table, f"r{n:07}") for n in range(count)}


def by_id_operations(stream, table, ids, rounds):
    """They leave the table with the ids that it had."""
    for _ in range(rounds):
        row_id, field = stream.choice(ids), stream.choice(table.fields[1:]).name
        row = draw_row(stream, table, f"{row_id}-{stream.below(10**9)}")
        yield Operation("find_one", table.name, 0, 0, query=Query({"id": stream.choice(ids)}))
        for kind, write in (
            ("update", Write("update", row_id, {field: row[field]})),
            ("create", Write("insert", row["id"], row)),
            ("delete", Write("delete", row["id"], {})),
        ):
            yield Operation(kind, table.name, 0, 0, (write,))


def bare_where(where):
    terms, values = ["1"], []
    for name, tests in where.items():
        for test, operand in (tests if isinstance(tests, dict) else {"eq": tests}).items():
            if test in ("in", "nin"):
                listed = [value for value in operand if value is not None]
                term = f"{name} IN ({', '.join('?' * len(listed))})"
                null = f"{name} IS NULL"
                term = f"({term} OR {null})" if None in operand else f"({term}) IS TRUE"
                terms.append(term if test == "in" else f"NOT {term}")
                values += listed
            else:
                terms.append(f"{name} {SQL_OPERATORS.get(test, 'LIKE')} ?")
                values.append(operand)
    texts = {
        each: each.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        for each in values
        if isinstance(each, datetime)
    }
    return " AND ".join(terms), [texts.get(each, each) for each in values]


def bare_tuples(connection, kind, table, query):
    condition, values = bare_where(query.where)
    source, rows, total = f"FROM {table.name} WHERE {condition}", [], None
    if kind != "count":
        order = "".join(f"{name} {direction}, " for name, direction in query.order_by.items())
        page = [1 if kind == "find_one" else query.limit or -1, query.offset or 0]
        sql = f"SELECT * {source} ORDER BY {order}id LIMIT ? OFFSET ?"
        rows = connection.execute(sql, values + page).fetchall()
    if kind.endswith("count"):
        (total,) = connection.execute(f"SELECT count(*) {source}", values).fetchone()
    return rows, total


def bare_answer(kind, table, tuples, total):
    names = [field.name for field in table.fields]
    rows = [dict(zip(names, cells, strict=False)) for cells in tuples]
    for field in table.fields:
        if decode := {bool: bool, datetime: datetime.fromisoformat}.get(field.type):
            name = field.name
            for row in rows:
                if (cell := row[name]) is not None:
                    row[name] = decode(cell)
    first = rows[0] if rows else None
    return {"count": total, "find_one": first, "find_and_count": (rows, total)}.get(kind, rows)


async def time_scans(fork, connection, kind, table, queries):
    """Each side answers them all in a row, so that it pays for its own garbage alone."""

    async def ours(query):
        return await ask(fork, Operation(kind, table.name, 0, 0, query=query))

    async def tuples(query):
        return bare_tuples(connection, kind, table, query)

    async def rows(query):
        return bare_answer(kind, table, *await tuples(query))

    async def untracked(query):
        entity = fork.entities[table.name]
        return await fork.em.find_rows(entity, query.where, order_by=query.order_by)

    for query in queries:
        assert await ours(query) == await rows(query), "the two sides disagree"
    seconds = defaultdict(list)
    sides = (ours, tuples, rows, untracked) if kind == "filtered" else (ours, tuples, rows)
    for side in sides * SCAN_ROUNDS:
        gc.collect()
        gc.freeze()
        started = time.process_time()
        for query in queries:
            await side(query)
            await anyio.lowlevel.checkpoint()
        seconds[side.__name__].append(time.process_time() - started)
    return {side: median(rounds) for side, rounds in seconds.items()}


async def scans(fork, path, table, rows, repeats):
    stream, planner = Stream(SEED, "scans"), QueryPlanner(())
    queries, seconds = defaultdict(list), defaultdict(Counter)
    for kind in SCAN_KINDS * repeats:
        query = planner.plan(stream, kind, table, rows)
        # This keeps the soak's answers free of its probes, and here would exclude every row.
        query.where.pop("id", None)
        queries[kind].append(query)
    with closing(sqlite3.connect(path)) as connection:
        for kind in SCAN_KINDS:
            seconds[kind] = await time_scans(fork, connection, kind, table, queries[kind])
            seconds["all"].update(seconds[kind])
    seconds["find_rows"] = {**seconds["filtered"], "ours": seconds["filtered"]["untracked"]}
    for label in (*SCAN_KINDS, "all", "find_rows"):
        count = repeats * (len(SCAN_KINDS) if label == "all" else 1)
        ours, tuples, bare = (seconds[label][k] / count * 1e3 for k in ("ours", "tuples", "rows"))
        print(
            f"{f'scan {label}, {len(rows):,} rows':<36}soakd {ours:7.1f} ms   "
            f"bare sqlite3 {bare:5.1f} ms   {ours / bare:5.2f}x (target: 1.2x or less)   "
            f"{ours / tuples:.2f}x raw tuples",
            flush=True,
        )


async def large(row_count, rounds, repeats):
    stream, table = Stream(SEED, "large"), TABLES["soak_tasks"]
    rows = {table.name: draw_rows(stream, table, row_count)}
    ids = list(rows[table.name])
    async with filled("soakd", rows) as (ours, path), filled("SQLAlchemy", rows) as (theirs, _):
        sides, seconds = dict(zip(SIDES, (ours, theirs), strict=True)), Counter()
        # Collections stay on, but need not walk the benchmark's own copy of the table.
        gc.freeze()
        for _ in range(rounds):
            await race(sides, list(by_id_operations(stream, table, ids, 25)), seconds)
        print_race(f"by id, {row_count:,} rows", seconds, rounds * 100)
        await scans(ours[0], path, table, rows[table.name], repeats)


async def use(operation_count):
    stream, table = Stream(SEED, "use"), TABLES["soak_tasks"]
    rows = {table.name: draw_rows(stream, table, 1000)}
    ids = list(rows[table.name])

    async def spend(fork, rounds):
        operations = list(by_id_operations(stream, table, ids, rounds))
        started = time.process_time()
        for operation in operations:
            await perform(fork, operation)
        return time.process_time() - started

    async def against_fresh(fork):
        async with filled("soakd", rows) as (fresh, _):
            pairs = [(await spend(fork, 25), await spend(fresh[0], 25)) for _ in range(20)]
        return sum(old for old, _ in pairs) / sum(new for _, new in pairs)

    async with filled("soakd", rows) as (forks, _):
        early = await against_fresh(forks[0])
        await spend(forks[0], operation_count // 4)
        late = await against_fresh(forks[0])
    label = f"use, {operation_count:,} operations"
    print(f"{label:<36}{early:.2f}x a fresh store before, {late:.2f}x after (target: no growth)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="mix|large|use")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of operations")
    options = parser.parse_args()
    scale = options.scale
    parts = {
        "mix": (mix, 40 * scale),
        "large": (large, 100_000, 20 * scale, 20 * scale),
        "use": (use, 30_000 * scale),
    }
    for name in options.parts or parts:
        anyio.run(*parts[name])


if __name__ == "__main__":
    main()
