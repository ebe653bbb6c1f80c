"""The same work through each interface, at a usual size and at ten times that.

    scripts/bench interfaces [api|store|play|scenario|commands ...]

Each figure is CPU time, of all processes and with start-up, and then its ratio to the first row,
which is the peer or the limit. `growth` is the large case's time over ten times the small one's.

  api       bulk work in one flush through soakd.store, against SQLAlchemy's synchronous Session
  store     a store soak of each kind of target, against the builtin one from the command line
  play      the cheapest game of each kind, against a loop that only steps it
  scenario  a suite from the command line, pytest and the daemon, against tui-test
  commands  what reads a finished run, against that run
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import anyio
import sqlalchemy
import tomli_w
from sqlalchemy import orm

from benchmarks import scenario as scenarios
from soakd.store import Entity, open_store

ROOT = Path(__file__).parents[1]
SOAKD = [sys.executable, "-m", "soakd"]
MOMENT = datetime(2024, 1, 1, tzinfo=UTC)
STORES = {
    "sqlalchemy:": "sqlalchemy:sqlite://",
    "python:": "python:plain_sqlite:Database",
    "exec:": "exec:node node-target.js",
}
SEEDS = 4
GAMES = {
    "python": "python:counter:Counter",
    "exec": "exec:node counter.js",
    "gym": "gym:counter_env:Counter-v0",
    "pygame": "pygame:counter_pygame.py",
}


def show(title, reference, measure, small):
    """`measure(size)` gives seconds by name, `reference` among them."""
    few, many = measure(small), measure(10 * small)
    print(f"{title:<34}{small:>16,}{10 * small:>16,}   growth")
    for name in few:
        cells = "".join(
            f"{each[name]:8.2f} s{each[name] / each[reference]:5.2f}x" for each in (few, many)
        )
        print(f"  {name:<32}{cells}{many[name] / few[name] / 10:9.2f}", flush=True)


@contextmanager
def workspace(source=None):
    with tempfile.TemporaryDirectory() as name:
        if source:
            shutil.copytree(source, name, dirs_exist_ok=True)
        yield Path(name)


def cpu(folder, *command):
    return scenarios.measure([*map(str, command)], Path(folder))[0]


def warm_cpu(folder, *command):
    """The first of the two rounds also compiles the bytecode."""
    return min(cpu(folder, *command) for _ in range(2))


def served(folder, **job):
    (folder / "soakd.toml").write_text(tomli_w.dumps({"output_dir": "served", "jobs": {"a": job}}))
    seconds = []
    for _ in range(2):
        shutil.rmtree(folder / "served", ignore_errors=True)
        seconds.append(cpu(folder, *SOAKD, "serve", "soakd.toml"))
    return min(seconds)


class Task(Entity, table="tasks"):
    id: str
    title: str
    points: int
    due: datetime | None


class Base(orm.DeclarativeBase):
    pass


class MappedTask(Base):
    __tablename__ = "tasks"
    id: orm.Mapped[str] = orm.mapped_column(primary_key=True)
    title: orm.Mapped[str]
    points: orm.Mapped[int]
    due: orm.Mapped[datetime | None]


def tasks(kind, count):
    return [kind(id=f"t{n:07}", title=f"Task {n}", points=n, due=MOMENT) for n in range(count)]


async def our_bulk(path, count):
    async with open_store(path, [Task], sync=None) as store:
        em = store.fork()
        yield
        em.persist(*tasks(Task, count))
        yield await em.flush()
        for task in await em.find(Task):
            task.points += 1
        yield await em.flush()
        em.remove(*await em.find(Task))
        yield await em.flush()


async def their_bulk(path, count):
    engine = sqlalchemy.create_engine(f"sqlite:///{path}")
    with orm.Session(engine) as session:
        session.execute(sqlalchemy.text("PRAGMA journal_mode = WAL"))
        Base.metadata.create_all(session.connection())
        yield
        session.add_all(tasks(MappedTask, count))
        yield session.commit()
        for task in session.scalars(sqlalchemy.select(MappedTask)).all():
            task.points += 1
        yield session.commit()
        for task in session.scalars(sqlalchemy.select(MappedTask)).all():
            session.delete(task)
        yield session.commit()
    engine.dispose()


def api():
    async def steps(side, count):
        with tempfile.TemporaryDirectory() as folder:
            marks = [time.process_time() async for _ in side(Path(folder, "a.sqlite"), count)]
        return [after - before for before, after in pairwise(marks)]

    sides = {"SQLAlchemy": their_bulk, "soakd.store": our_bulk}
    spent = {
        count: {name: anyio.run(steps, side, count) for name, side in sides.items()}
        for count in (10_000, 100_000)
    }
    for index, verb in enumerate(("inserted", "updated", "deleted")):

        def measure(count, index=index):
            return {name: seconds[index] for name, seconds in spent[count].items()}

        show(f"rows {verb}", "SQLAlchemy", measure, 10_000)


def soak_command(cycles, output):
    return [*SOAKD, "run", "--cycles", cycles, "--interval-seconds", 0, "--output-dir", output]


def store():
    def measure(cycles):
        command = soak_command(cycles, "out")
        return {
            "builtin": warm_cpu(folder, *command),
            "builtin, daemon": served(folder, kind="run", cycles=cycles, interval_seconds=0),
            **{name: warm_cpu(folder, *command, "--target", t) for name, t in STORES.items()},
        }

    with workspace(ROOT / "examples/stores") as folder:
        show("cycles", "builtin", measure, 12)


def play():
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    with workspace(ROOT / "benchmarks/games") as folder:
        for form, target in GAMES.items():

            def measure(frames, form=form, target=target):
                job = {"seeds": SEEDS, "frames": frames // SEEDS, "jobs": 1}
                flags = [part for name, value in job.items() for part in (f"--{name}", value)]
                command = [*SOAKD, "play", target, "--strict", "--output-dir", "out", *flags]
                return {
                    "bare loop": warm_cpu(folder, sys.executable, "counter.py", form, frames),
                    "soakd play": warm_cpu(folder, *command),
                    "daemon": served(folder, kind="play", target=target, **job),
                }

            show(f"{form}: frames", "bare loop", measure, 9_600 if form == "pygame" else 96_000)


def scenario():
    def measure(count):
        with workspace() as folder:
            scenarios.prepare(folder, count, 80, 24)
            files = [f"s{number}.scenario" for number in range(count)]
            cpu(folder, *SOAKD, "scenario", "--update", *files)
            peer = [sys.executable, "-c", scenarios.PEER, count, 80, 24]
            return {
                "tui-test": warm_cpu(folder, *peer),
                "soakd scenario": warm_cpu(folder, *SOAKD, "scenario", *files),
                "pytest": warm_cpu(folder, sys.executable, "-m", "pytest", "-q", *files),
                "daemon": served(folder, kind="scenario", files=files),
            }

    show("scenarios of 10 captures", "tui-test", measure, 4)


def commands():
    def measure(cycles):
        command = soak_command(cycles, "out")
        return {
            "run": warm_cpu(folder, *command),
            "run --resume": warm_cpu(folder, *command, "--resume"),
            **{n: warm_cpu(folder, *SOAKD, n, "out") for n in ("verify", "report", "status")},
        }

    with workspace() as folder:
        show("cycles", "run", measure, 12)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("api", "store", "play", "scenario", "commands"):
        globals()[part]()
