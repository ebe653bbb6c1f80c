import pytest
import sqlalchemy as sa

from soakd.core.errors import Refusal
from soakd.soak.tables import TABLES
from soakd.soak.targets.loading import load_target, open_target
from soakd.soak.targets.protocol import Query, Setup
from tests.targets.postgres import PASSWORD

pytestmark = pytest.mark.anyio


def opening(url, tmp_path, names=("soak_tasks",)):
    setup = Setup([TABLES[name] for name in names], tmp_path / "soak.sqlite")
    return open_target(load_target(f"sqlalchemy:{url}"), setup)


async def test_a_second_run_is_refused_until_the_first_has_closed(database_url, tmp_path):
    first = await opening(database_url, tmp_path)
    with pytest.raises(Refusal, match="database-in-use"):
        await opening(database_url, tmp_path)
    await first.close()
    await (await opening(database_url, tmp_path)).close()


@pytest.mark.parametrize("columns", ["id TEXT PRIMARY KEY", "id INTEGER, title TEXT"])
async def test_a_soak_table_of_another_shape_is_refused_and_nothing_is_made(
    database_url, tmp_path, columns
):
    target = await opening(database_url, tmp_path, names=())
    async with target.engine.begin() as connection:
        await connection.exec_driver_sql(f"CREATE TABLE soak_tasks ({columns})")
    await target.close()
    with pytest.raises(Refusal, match="soak_tasks that soakd did not make"):
        await opening(database_url, tmp_path, names=TABLES)
    target = await opening(database_url, tmp_path, names=())
    async with target.engine.connect() as connection:
        names = await connection.run_sync(lambda each: sa.inspect(each).get_table_names())
    await target.close()
    assert names == ["soak_tasks"]


async def test_idle_forks_hold_no_connection(database_url, tmp_path):
    target = await opening(database_url, tmp_path)
    idle, forks = target.engine.pool.checkedout(), [target.fork() for _ in range(3)]
    await forks[0].find("soak_tasks", Query())
    await forks[1].count("soak_tasks", {})
    await forks[2].update("soak_tasks", "absent", {"title": "x"})
    assert target.engine.pool.checkedout() == idle
    await target.close()


async def test_a_wrong_password_is_refused_without_showing_it(postgres, tmp_path):
    url = postgres.url("postgres").replace(PASSWORD, "wrong-s3cret")
    with pytest.raises(Refusal, match="authentication failed") as refusal:
        await opening(url, tmp_path)
    assert "s3cret" not in str(refusal.value)


async def test_a_database_that_cannot_hold_unicode_is_refused(postgres, tmp_path):
    name = postgres.new_database("TEMPLATE template0 LOCALE_PROVIDER libc ENCODING SQL_ASCII")
    with pytest.raises(Refusal, match="UTF8"):
        await opening(postgres.url(name), tmp_path)


async def test_libpq_parameters_take_effect(postgres, tmp_path):
    name = postgres.new_database()
    postgres.sql("CREATE SCHEMA apart", name)
    query = "connect_timeout=30&application_name=a%20b&options=-c%20search_path%3Dapart"
    url = postgres.url(name).replace("postgresql", "postgresql+psycopg", 1)
    target = await opening(f'"{url}?{query}&channel_binding=prefer"', tmp_path)
    async with target.engine.connect() as connection:
        assert await connection.scalar(sa.text("SHOW application_name")) == "a b"
    await target.close()
    assert postgres.sql("SELECT count(*) FROM apart.soak_tasks", name) == "0"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sslmode=require", "rejected SSL"),
        ("channel_binding=require", "has no channel_binding"),
        ("schema=public", 'parameter "schema"'),
    ],
)
async def test_a_parameter_that_cannot_be_met_is_not_dropped(postgres, tmp_path, query, cause):
    with pytest.raises(Refusal, match=cause):
        await opening(f"{postgres.url('postgres')}?{query}", tmp_path)


@pytest.mark.parametrize(
    ("url", "cause"),
    [("sqlite://app.sqlite", "three slashes"), ("postgresql://me:p@ss/word@localhost/db", "%40")],
)
def test_a_url_that_would_be_misread_is_refused_before_connecting(url, cause):
    with pytest.raises(Refusal, match=cause):
        load_target(f"sqlalchemy:{url}")


async def test_a_sqlite_uri_names_the_same_database_as_its_path(tmp_path):
    target = await opening(f"sqlite:///file:{tmp_path}/app.db?uri=true&timeout=3", tmp_path)
    with pytest.raises(Refusal, match="database-in-use"):
        await opening(f"sqlite:///{tmp_path}/app.db", tmp_path)
    async with target.engine.connect() as connection:
        assert await connection.scalar(sa.text("PRAGMA journal_mode")) == "wal"
        assert await connection.scalar(sa.text("PRAGMA busy_timeout")) == 3000
    await target.close()


@pytest.mark.parametrize("name", [":memory:", "file::memory:?uri=true", "file:x?mode=memory&uri=1"])
async def test_a_database_in_memory_becomes_the_run_s_file(tmp_path, name):
    await (await opening(f"sqlite:///{name}", tmp_path)).close()
    assert (tmp_path / "soak.sqlite").stat().st_size


async def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(Refusal, match=r"no folder .*absent"):
        await opening(f"sqlite:///{tmp_path}/absent/app.sqlite", tmp_path)


async def test_the_url_of_a_blocking_application_works_as_it_is(postgres, tmp_path):
    url = postgres.url(postgres.new_database()).replace("postgresql", "postgresql+psycopg2", 1)
    await (await opening(f"{url}?sslmode=disable", tmp_path)).close()
