"""What every target must do, as checks. Each starts with empty tables, one call at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import oracle
from soakd.soak.answers import same
from soakd.soak.tables import TABLES, Table
from soakd.soak.targets.protocol import Query, Rejected, Row, Where
from soakd.soak.targets.rig import Breach, CheckedFork, Rig, RollBack, show
from soakd.soak.values import DATES, DOUBLE_EXACT_INTEGERS, FLOATS, INTEGERS, TEXTS

Body = Callable[[Rig], Awaitable[None]]
TASKS = TABLES["soak_tasks"]
READER_WAIT_SECONDS = 0.5
MOMENT = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)


class Check(NamedTuple):
    name: str
    body: Body
    # The features without which it is skipped.
    needs: tuple[str, ...]


CHECKS: list[Check] = []


def check(name: str, *needs: str) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        CHECKS.append(Check(name, body, needs))
        return body

    return register


def expect(what: str, expected: object, actual: object) -> None:
    if not same(expected, actual):
        raise Breach("store", f"{what}: expected {show(expected)}, got {show(actual)}")


def expect_rows(what: str, expected: list[Row], actual: list[Row]) -> None:
    expect(f"{what}, the ids", [row["id"] for row in expected], [row["id"] for row in actual])
    for wanted, found in zip(expected, actual, strict=True):
        for name, value in wanted.items():
            expect(f"{what}, {name} of {wanted['id']}", value, found[name])


def task(row_id: str, **values: object) -> Row:
    plain = {"title": "plain", "priority": 1, "done": False, "due_at": MOMENT, "tag": "x"}
    return {"id": row_id} | plain | values


def rows_of(table: Table, pools: dict[type, tuple[object, ...]]) -> list[Row]:
    """As many rows as it takes to use each pool's values in each field of its type."""
    plain = {str: ("plain",), int: (7,), float: (1.5,), bool: (True, False), datetime: (MOMENT,)}
    columns = {
        field.name: (plain | pools)[field.type] + ((None,) if field.nullable else ())
        for field in table.fields[1:]
    }
    return [
        {"id": f"r{number:02}"} | {name: pool[number % len(pool)] for name, pool in columns.items()}
        for number in range(max(map(len, columns.values())))
    ]


async def filled(rig: Rig, rows: list[Row], table: Table = TASKS) -> CheckedFork:
    fork = rig.fork(table)
    # Backwards, so that the order of insertion cannot pass for the order of ids.
    await fork.insert(*reversed(rows))
    await fork.flush()
    return fork


async def stored(rig: Rig, table: Table = TASKS) -> list[Row]:
    return await rig.fork(table).all_rows()


async def round_trip(rig: Rig, pools: dict[type, tuple[object, ...]]) -> None:
    for table in rig.tables:
        rows = rows_of(table, pools)
        await filled(rig, rows, table)
        expect_rows(f"in {table.name}", rows, await stored(rig, table))


check("plain rows come back as they went in")(partial(round_trip, pools={}))
check("awkward text is kept")(partial(round_trip, pools={str: TEXTS}))
check("boundary numbers are kept")(
    partial(round_trip, pools={int: DOUBLE_EXACT_INTEGERS, float: FLOATS})
)
check("64-bit integers are kept", "int64")(partial(round_trip, pools={int: INTEGERS}))
check("dates are kept to the millisecond")(partial(round_trip, pools={datetime: DATES}))


@check("update changes the named fields and gives the old row")
async def _update(rig: Rig) -> None:
    fork = await filled(rig, [task("a"), task("b")])
    expect("what update gave", task("a"), await fork.update("a", title="new", tag=None))
    expect("an update of no row", None, await fork.update("absent", title="new"))
    await fork.flush()
    expect_rows("afterwards", [task("a", title="new", tag=None), task("b")], await stored(rig))


@check("delete removes the row and gives it")
async def _delete(rig: Rig) -> None:
    fork = await filled(rig, [task("a"), task("b")])
    expect("what delete gave", task("a"), await fork.delete("a"))
    expect("a delete of no row", None, await fork.delete("absent"))
    await fork.flush()
    expect_rows("afterwards", [task("b")], await stored(rig))


@check("a long-lived fork sees what others committed")
async def _freshness(rig: Rig) -> None:
    old, other = await filled(rig, [task("a"), task("b")]), rig.fork(TASKS)
    await old.all_rows()
    await other.update("a", title="theirs")
    await other.delete("b")
    await other.flush()
    expect_rows("in the old fork", [task("a", title="theirs")], await old.all_rows())
    await other.update("a", tag="theirs")
    await other.flush()
    theirs = task("a", title="theirs", tag="theirs")
    expect("what its update gave", theirs, await old.update("a", priority=2))
    await old.flush()
    expect_rows("afterwards", [theirs | {"priority": 2}], await stored(rig))


def _sample() -> list[Row]:
    return [
        task(
            f"r{number:02}",
            title=title,
            priority=number % 4 - 1,
            done=number % 3 == 0,
            due_at=DATES[number % len(DATES)] if number % 5 else None,
            tag=(None, "x", "y")[number % 3],
        )
        for number, title in enumerate(TEXTS)
    ]


async def answers_agree(rig: Rig, queries: list[Query]) -> None:
    model = oracle.Table({field.name: field.type for field in TASKS.fields})
    model.rows = {row["id"]: row for row in _sample()}
    fork = await filled(rig, _sample())
    for query in queries:
        asked = show({name: getattr(query, name) for name in query.__slots__})
        rows = model.find(query.where, query.order_by, query.limit, query.offset)
        found = await fork.find(query)
        if not query.order_by and query.limit is None and query.offset is None:
            found.sort(key=lambda row: row["id"])
        expect_rows(f"find {asked}", rows, found)
        expect(f"count {asked}", model.count(query.where), await fork.count(query.where))
        if query.limit is not None:
            page, total = await fork.find_and_count(query)
            expect_rows(f"find_and_count {asked}", rows, page)
            expect(f"the total of find_and_count {asked}", model.count(query.where), total)
        elif query.offset is None:
            expect(f"find_one {asked}", rows[0] if rows else None, await fork.find_one(query))


def check_queries(name: str, *queries: Query | Where, needs: str | None = None) -> None:
    listed = [each if isinstance(each, Query) else Query(each) for each in queries]
    check(name, *filter(None, [needs]))(partial(answers_agree, queries=listed))


check_queries(
    "equality filters",
    {"title": "alpha"},
    {"title": {"eq": ""}},
    {"title": "absent"},
    {"done": True, "priority": {"ne": 2}},
    {"due_at": DATES[3]},
    {"priority": {"in": [-1, 2]}},
    {"title": {"nin": ["alpha", "it's"]}},
    {"due_at": {"in": [DATES[1], DATES[3]]}},
)
check_queries(
    "range filters leave nulls out",
    *({"priority": {test: 1}} for test in ("gt", "gte", "lt", "lte")),
    {"due_at": {"gte": DATES[1], "lt": DATES[3]}},
    {"due_at": {"lte": DATES[3]}},
    {"id": {"lt": "r05"}},
)
check_queries(
    "a null matches ne and nin, and otherwise only where it is named",
    {"tag": None},
    *({"tag": {test: operand}} for test in ("eq", "ne") for operand in (None, "x")),
    *({"tag": {test: listed}} for test in ("in", "nin") for listed in (["x"], ["x", None], [None])),
)
check_queries(
    "LIKE has % and _, no escape, and folds ASCII letters only",
    *(
        {"title": {"like": pattern}}
        for pattern in ("ALPHA%", "%ph_", "ä%", "back\\s%", "%\\", "two_l%", "_wave", "=1+1", "1.5")
    ),
    {"tag": {"like": "%"}},
    needs="like",
)
check_queries(
    "ties go by ascending id",
    Query(order_by={"priority": "asc"}),
    Query(order_by={"priority": "desc"}),
    Query(order_by={"done": "desc", "priority": "asc"}),
    Query(order_by={"id": "desc"}),
)
check_queries(
    "nulls sort first ascending and last descending",
    Query(order_by={"due_at": "asc"}),
    Query(order_by={"due_at": "desc"}),
    needs="null-order",
)
check_queries(
    "text compares by code point",
    Query(order_by={"title": "asc"}),
    {"title": {"gt": "ALPHABET", "lte": "～wave"}},
    needs="text-order",
)
check_queries(
    "limits and offsets",
    Query(limit=3),
    Query(limit=0),
    Query(offset=len(TEXTS) - 2),
    Query(limit=5, offset=len(TEXTS)),
    Query({"done": False}, {"priority": "desc"}, limit=4, offset=3),
)


@check("invalid requests are rejected", "validation")
async def _validation(rig: Rig) -> None:
    fork = rig.fork(TASKS)

    async def persist_foreign() -> None:
        await fork.call("insert_foreign")
        await fork.flush()

    requests: dict[str, Callable[[], Awaitable[object]]] = {
        "an unknown field": partial(fork.find, Query({"no_such_field": 1})),
        "LIKE on a number": partial(fork.find, Query({"priority": {"like": "1%"}})),
        "a negative offset": partial(fork.find, Query(offset=-1)),
        "a foreign object": persist_foreign,
    }
    for what, request in requests.items():
        try:
            await request()
        except Rejected:
            continue
        except Breach as breach:
            raise Breach("adapter", f"{what} must be Rejected, but {breach}") from breach
        raise Breach("store", f"{what} was accepted")
    await fork.insert(task("a"))
    await fork.flush()
    expect_rows("after the rejections", [task("a")], await stored(rig))


async def _change(fork: CheckedFork) -> list[Row]:
    """One write of each kind to rows a and b. Gives the rows that should result."""
    await fork.insert(task("c"))
    await fork.update("a", title="new")
    await fork.delete("b")
    return [task("a", title="new"), task("c")]


@check("unflushed changes stay in their fork, and end with it", "fork-isolation")
async def _isolation(rig: Rig) -> None:
    before = [task("a"), task("b")]
    fork, other = await filled(rig, before), rig.fork(TASKS)
    await _change(fork)
    await other.flush()
    expect_rows("in another fork", before, await other.all_rows())
    await rig.close_forks()
    expect_rows("after closing the fork", before, await stored(rig))


@check("a transaction commits on leaving", "transactions")
async def _commit(rig: Rig) -> None:
    fork = await filled(rig, [task("a"), task("b")])
    async with fork.transaction():
        await fork.insert(task("d"))
        await fork.flush()
        after = await _change(fork)
    expect_rows("afterwards", [*after, task("d")], await stored(rig))


@check("a transaction can change and delete a row that it has flushed", "transactions")
async def _own_row(rig: Rig) -> None:
    fork = await filled(rig, [task("a")])
    async with fork.transaction():
        await fork.insert(task("b"))
        await fork.flush()
        expect("what update gave", task("b"), await fork.update("b", title="new"))
        await fork.flush()
        expect("what delete gave", task("b", title="new"), await fork.delete("b"))
    expect_rows("afterwards", [task("a")], await stored(rig))


@check("an exception rolls a transaction back, flushes included", "transactions")
async def _rollback(rig: Rig) -> None:
    before = [task("a"), task("b")]
    fork = await filled(rig, before)
    try:
        async with fork.transaction():
            inside = await _change(fork)
            await fork.flush()
            expect_rows("inside the transaction", inside, await fork.all_rows())
            await fork.insert(task("d"))
            raise RollBack
    except RollBack:
        await fork.flush()
    else:
        raise Breach("adapter", "transaction must pass the exception on")
    expect_rows("in the same fork afterwards", before, await fork.all_rows())
    expect_rows("in another fork afterwards", before, await stored(rig))


@check("other forks see nothing of an open transaction", "transactions", "read-committed")
async def _read_committed(rig: Rig) -> None:
    before = [task("a"), task("b")]
    fork, other = await filled(rig, before), rig.fork(TASKS)
    with suppress(RollBack):
        async with fork.transaction():
            await _change(fork)
            await fork.flush()
            # A store may make the reader wait for the transaction.
            reading = asyncio.create_task(other.all_rows())
            await asyncio.wait([reading], timeout=READER_WAIT_SECONDS)
            raise RollBack
    expect_rows("in another fork meanwhile", before, await reading)


@check("rows outlast a close and a reopen")
async def _reopen(rig: Rig) -> None:
    fork = await filled(rig, [task("a"), task("b")])
    after = await _change(fork)
    await fork.flush()
    await rig.close_forks()
    await rig.close()
    await rig.open()
    expect_rows("after the reopen", after, await stored(rig))
