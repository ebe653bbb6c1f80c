import copy
import enum
import pickle
from datetime import UTC, datetime, timedelta, timezone

import pytest

from soakd.core import vocabulary
from soakd.store import Entity
from tests.store.support import Task, outside, raises, saved

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "values",
    [
        {"title": 1},
        {"title": None},
        {"title": "\ud800"},
        {"points": True},
        {"points": 1.0},
        {"points": 2**63},
        {"due": datetime(2024, 1, 1)},
        {"due": datetime.min.replace(tzinfo=timezone(timedelta(hours=1)))},
        {"id": ""},
    ],
)
def test_a_value_that_does_not_fit_is_refused_at_once(values):
    with raises("invalid-value"):
        Task(**{"id": "a"} | values)
    task = Task(id="a")
    with raises("invalid-value"):
        setattr(task, *next(iter(values.items())))
    assert vars(task) == vars(Task(id="a"))


def test_a_float_must_be_finite_and_an_int_becomes_one():
    class Price(Entity, table="prices"):
        id: str
        amount: float

    assert repr(Price(id="a", amount=2)) == "Price(id='a', amount=2.0)"
    for values in ({"amount": float("nan")}, {"amount": 10**400}, {}):
        with raises("invalid-value"):
            Price(id="a", **values)


def test_a_misspelt_field_is_refused():
    with raises("unknown-field"):
        Task(id="a", titel="x")
    with raises("unknown-field"):
        Task(id="a").titel = "x"


@pytest.mark.parametrize(
    "hints", [{}, {"id": int}, {"id": str, "x": list}, {"id": str, "x": int | str}]
)
def test_an_entity_needs_a_string_id_and_plain_fields(hints):
    with raises("invalid-entity"):
        type("Bad", (Entity,), {"__annotations__": hints}, table="bad")


async def test_the_entity_holds_exactly_what_will_be_read_back(store, path):
    class Size(str, enum.Enum):  # noqa: UP042
        LARGE = "large"

    due = datetime(2024, 1, 1, 5, 45, 0, 123_999, timezone(timedelta(hours=5, minutes=45)))
    task = Task(id="a", title=Size.LARGE, due=due)
    await saved(store, task)
    assert task.due == datetime(2024, 1, 1, 0, 0, 0, 123_000, UTC)
    assert vars(await store.fork().find_one(Task, {"due": due})) == vars(task)
    assert outside(path, "SELECT * FROM tasks") == [("a", "large", 0, "2024-01-01T00:00:00.123Z")]


async def test_a_copy_belongs_to_no_fork(store):
    em = await saved(store, task := Task(id="a"))
    for twin in (copy.copy(task), pickle.loads(pickle.dumps(task))):
        twin.title = "twin"
    await em.flush()
    assert task.title == (await store.fork().get(Task, "a")).title == ""


@pytest.mark.parametrize(
    ("code", "query"),
    [
        ("unknown-field", {"where": {"1; DROP TABLE tasks": 1}}),
        ("unknown-field", {"order_by": {"nope": "asc"}}),
        ("invalid-query", {"order_by": {"title": "up"}}),
        ("invalid-query", {"order_by": "title"}),
        ("invalid-query", {"where": "a"}),
        ("invalid-query", {"where": {"points": {"like": "1%"}}}),
        ("invalid-query", {"where": {"points": {"near": 1}}}),
        ("invalid-query", {"where": {"points": "1"}}),
        ("invalid-query", {"where": {"due": {"gt": None}}}),
        ("invalid-query", {"where": {"title": {"in": "abc"}}}),
        ("invalid-query", {"where": {"points": {"in": range(1_000_001)}}}),
        ("invalid-query", {"limit": -1}),
        ("invalid-query", {"offset": -1}),
    ],
)
async def test_an_invalid_query_has_a_stable_code(store, code, query):
    assert code in vocabulary.CODES
    with raises(code):
        await store.fork().find(Task, **query)


async def test_a_foreign_object_is_refused_with_those_beside_it(store):
    em = store.fork()
    with raises("unknown-entity"):
        em.persist(Task(id="a"), object())
    await em.flush()
    assert await em.count(Task) == 0


async def test_the_dict_of_an_entitys_values_never_changes_afterwards(store):
    em = store.fork()
    em.persist(task := Task(id="a", title="first"))
    kept = [vars(task)]
    task.title = "second"
    await em.flush()
    kept.append(vars(task))
    task.title = "unflushed"
    await em.find(Task)
    kept.append(vars(task))
    with pytest.raises(ZeroDivisionError):
        async with em.transaction():
            task.title = "rolled back"
            kept.append(vars(task))
            raise ZeroDivisionError
    task.title = "last"
    assert [each["title"] for each in kept] == ["first", "second", "unflushed", "rolled back"]
