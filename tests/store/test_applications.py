"""What applications and their neighbours do to a store, meaning no harm."""

import asyncio
import dataclasses
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import pytest

from soakd.store import Entity
from tests.store.support import Task, opened, outside, raises, saved, titles

pytestmark = pytest.mark.anyio


class Undo(Exception):
    pass


async def test_a_rollback_cannot_take_back_another_tasks_flush(store, path):
    em = await saved(store, old := Task(id="old"))
    staged, flushing = asyncio.Event(), asyncio.Event()

    async def roll_back():
        with suppress(Undo):
            async with em.transaction():
                await em.flush()
                staged.set()
                await flushing.wait()
                raise Undo

    em.persist(Task(id="mine"))
    other = asyncio.create_task(roll_back())
    await staged.wait()
    flushing.set()
    with raises("transaction-open"):
        em.persist(Task(id="late"))
    with raises("transaction-open"):
        em.remove(old)
    with raises("transaction-open"):
        old.title = "late"
    await em.flush()
    assert titles(path) == {"old": "", "mine": ""}
    await other


async def test_a_call_from_another_loop_is_refused_and_writes_nothing(store, path):
    async def elsewhere():
        em = store.fork()
        em.persist(Task(id="a"))
        for call in (em.flush(), em.get(Task, "b"), em.count(Task), store.close()):
            with raises("wrong-loop"):
                await call

    await asyncio.to_thread(asyncio.run, elsewhere())
    await saved(store, Task(id="b"))
    assert titles(path) == {"b": ""}


async def test_opening_waits_for_a_process_that_is_creating_the_file(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        finishing = threading.Timer(0.1, rival.commit)
        finishing.start()
        try:
            async with opened(path) as store:
                assert await store.fork().count(Task) == 0
        finally:
            finishing.join()


async def test_a_column_that_was_renamed_meanwhile_is_not_read_as_its_name(store, path):
    await saved(store, Task(id="a", title="real"))
    outside(path, "ALTER TABLE tasks RENAME title TO name")
    with raises("database-error"):
        await store.fork().find(Task)
    with raises("database-error"):
        await store.fork().count(Task, {"title": "real"})


@pytest.mark.parametrize(
    "change", ["points = 'x'", "points = 1.5", "title = x'00'", "due = datetime('now')"]
)
async def test_another_program_cannot_store_a_value_that_would_be_misread(store, path, change):
    await saved(store, Task(id="a"))
    with pytest.raises(sqlite3.IntegrityError):
        outside(path, f"UPDATE tasks SET {change}")


async def test_a_list_may_be_longer_than_sqlites_limit_on_parameters(store):
    em = await saved(store, Task(id="a", points=39_999), Task(id="b", points=-1))
    assert [task.id for task in await em.find(Task, {"points": {"in": range(40_000)}})] == ["a"]
    assert await em.count(Task, {"id": {"in": {"b": 1}.keys()}}) == 1


MOMENT = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("wanted", "near", "padding"),
    [
        ('"\\\n\x1f\U0001f600', '"', "x"),
        ("1", "1.0", "x"),
        ("a\0b", "a", "x"),
        (2**63 - 1, 2**63 - 2, 0),
        (-(2**63), 1 - 2**63, 0),
        (0.1 + 0.2, 0.3, 5e-324),
        (True, False, True),
        (MOMENT, MOMENT + timedelta(milliseconds=1), MOMENT),
    ],
)
async def test_a_long_list_matches_exactly(path, wanted, near, padding):
    hints = {"id": str, "value": type(wanted) | None}
    kind = type("Row", (Entity,), {"__annotations__": hints}, table="rows")
    async with opened(path, [kind]) as store:
        rows = kind(id="a", value=wanted), kind(id="b", value=near), kind(id="c")
        em = await saved(store, *rows)
        for operator, ids in (("in", "a"), ("nin", "bc")):
            found = await em.find(kind, {"value": {operator: [wanted] + [padding] * 200}})
            assert "".join(row.id for row in found) == ids


async def test_hints_may_be_text_and_any_name_a_field(path):
    class Odd(Entity, table='a`"b', indexes="order"):
        known: "ClassVar[Odd | None]" = None
        id: "str"
        mro: "str"
        order: "int | None"
        datetime: "datetime | None" = None

    async with opened(path, [Odd]) as store:
        await saved(store, odd := Odd(id="a", mro="m", datetime=MOMENT))
        assert vars(await store.fork().get(Odd, "a")) == vars(odd)


async def test_hints_may_be_aliases_or_name_what_comes_later(path):
    type Note = str | None

    class Early(Entity, table="early"):
        known: ClassVar[Early | Later | None] = None
        id: str
        note: Note

    class Later: ...

    async with opened(path, [Early]) as store:
        await saved(store, Early(id="a"))
        assert vars(await store.fork().get(Early, "a")) == {"id": "a", "note": None}


def test_an_alias_that_leads_nowhere_is_refused():
    type Loop = Loop
    type Unknown = Nope  # noqa: F821
    for hint, cause in ((Loop, "must be str"), (Unknown, "names Nope")):
        with raises("invalid-entity") as caught:
            type("Bad", (Entity,), {"__annotations__": {"id": str, "at": hint}}, table="bad")
        assert cause in caught.value.message


def test_a_member_that_hides_a_type_is_named():
    with raises("invalid-entity") as caught:

        class Bad(Entity, table="bad"):
            id: str
            at: datetime

            def datetime(self): ...

    assert "own datetime hides" in caught.value.message


def test_a_hint_that_cannot_be_resolved_is_named():
    with raises("invalid-entity") as caught:
        type("Bad", (Entity,), {"__annotations__": {"id": str, "at": "dt.datetime"}}, table="bad")
    assert "names dt" in caught.value.message


def test_a_dataclass_decorator_is_named_as_the_mistake():
    @dataclasses.dataclass
    class Note(Entity, table="notes"):
        id: str

    with raises("invalid-entity"):
        Note(id="a")


@pytest.mark.parametrize("sync", [False, True, "a url"])
def test_a_sync_that_is_no_settings_is_refused(path, sync):
    with raises("invalid-setting"):
        opened(path, sync=sync)


async def test_a_missing_folder_is_named(tmp_path):
    with raises("database-inaccessible") as caught:
        await opened(tmp_path / "data" / "app.sqlite")
    assert caught.value.message.endswith("data/app.sqlite: no such folder")
