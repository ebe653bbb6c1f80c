"""Runs the soak in process, in virtual time and without waiting for the disk."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio
import msgspec

from soakd.core.files import UnsyncedDisk
from soakd.core.progress import Progress
from soakd.soak.artifacts import RunDirectory
from soakd.soak.launch import run_soak
from soakd.soak.options import RunOptions
from soakd.soak.targets.builtin import builtin_factory
from soakd.soak.verify import read_summary, verify
from soakd.soak.wiring import Hooks

SMALL = {"actors": 2, "operations_per_actor": 4, "tables": "soak_orders,soak_tasks"}


class AfterCycle(Progress):
    def __init__(self, cycle, act):
        self.left, self.act = cycle, act

    def step(self, *_):
        self.left -= 1
        if self.left == 0:
            self.act()


async def interrupt():
    os.kill(os.getpid(), signal.SIGTERM)
    while True:
        await anyio.sleep(0)


def fast_builtin(**arguments):
    return builtin_factory(**arguments | {"synchronous": "off"})


def soak(path, *, environment=None, progress=None, hooks=None, **options):
    hooks = Hooks(
        **{"disk": UnsyncedDisk(), "virtual": True, "builtin": fast_builtin, **(hooks or {})}
    )
    # Each wait has its durable steps, which only the tests of time need.
    if not {"duration_hours", "resume"} & options.keys() and not environment:
        options.setdefault("interval_seconds", 1)
    options = RunOptions(output_dir=str(path), **options)
    return run_soak(options, environment or {}, progress, hooks)


def wrapping(wrap):
    """Hooks under which each opened target goes through `await wrap(target, opening)`."""
    openings = []

    def builtin(**arguments):
        async def factory(setup):
            openings.append(setup)
            return await wrap(await fast_builtin(**arguments)(setup), len(openings))

        return factory

    return {"builtin": builtin}


def intercepting(method, replacement):
    """Hooks under which a fork's `method` is `await replacement(original, *arguments)`."""

    async def wrap(target, _):
        make_fork = target.fork

        def fork():
            made = make_fork()
            setattr(made, method, partial(replacement, getattr(made, method)))
            return made

        target.fork = fork
        return target

    return wrapping(wrap)


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def criteria(path):
    directory = RunDirectory(Path(path))
    return {each.name: each.result for each in verify(directory, read_summary(directory))}


def sql(path, statement):
    with closing(sqlite3.connect(Path(path) / "soak.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


def contents(path):
    """Every file's bytes, and for the database its content."""
    found = {}
    database = Path(path) / "soak.sqlite"
    for file in sorted(Path(path).iterdir()):
        if file.is_symlink():
            found[file.name] = file.readlink()
        elif file.is_file() and not file.name.startswith("soak.sqlite"):
            found[file.name] = file.read_bytes()
    if database.is_file() and not any(each.is_symlink() for each in Path(path).iterdir()):
        try:
            with closing(sqlite3.connect(database)) as connection:
                found["database"] = list(connection.iterdump())
        except sqlite3.DatabaseError:
            found["database"] = database.read_bytes()
    return found


def resealed(fields, kind):
    """As a forger would write it, with a right checksum where the schema allows one."""
    try:
        return msgspec.json.encode(msgspec.convert(fields, kind).sealed())
    except msgspec.ValidationError:
        return json.dumps(fields).encode()
