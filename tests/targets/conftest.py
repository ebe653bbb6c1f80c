from pathlib import Path

import pytest

from tests.node import has_node
from tests.targets.postgres import find_programs, running_server

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def postgres():
    if (programs := find_programs()) is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with running_server(programs) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/theirs.sqlite"
    server = request.getfixturevalue("postgres")
    return server.url(server.new_database())


@pytest.fixture
def spec(request, monkeypatch):
    """The --target for the name that a test is parametrized with."""
    monkeypatch.syspath_prepend(ROOT)
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        return f"sqlalchemy:{server.url(server.new_database())}"
    if request.param == "node" and not has_node():
        pytest.skip("needs a recent Node.js")
    return {
        "builtin": "builtin",
        "sqlite": "sqlalchemy:sqlite://",
        "node": f"exec:node '{ROOT}/examples/stores/node-target.js'",
        "python": "python:tests.targets.own:open_own",
        "plain": "python:examples.stores.plain_sqlite:Database",
    }[request.param]
