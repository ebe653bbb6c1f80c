"""The config file, checked whole before anything starts."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta

from soakd.core.documents import Unreadable, parse_toml, read_text
from soakd.core.errors import Refusal
from soakd.core.options import Options, nearest, parse_options
from soakd.core.redaction import without_secrets
from soakd.daemon import kinds
from soakd.daemon.databases import shared_database
from soakd.daemon.kinds import Kind
lazy from soakd.soak.launch import checked_params
lazy from soakd.soak.options import RunOptions

CONFIG_BYTES_MAX = 1024 * 1024
BUDGET_HOURS = 24.0
# No dot, so that a job's directory never has the name of one of the daemon's files.
JOB_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

Text = Annotated[str, Meta(min_length=1)]
Command = Text | Annotated[list[str], Meta(min_length=1)]

_NOT_IN_A_JOB = {
    "output_dir": "a job writes to output_dir/NAME; set output_dir at the top of the file",
    "tag": "a job writes to output_dir/NAME",
    "resume": "the daemon resumes an unfinished job by itself",
    "extend_hours": "set repeat = true to go on past one run's budget",
    "overwrite": "the daemon never erases an unfinished run",
    "cleanup_only": "the daemon cleans up after a passed live run by itself",
    "update": "a job that rewrites its goldens could never fail",
    "fail_on": "any new finding fails a job; set known to accept those that you know of",
}
# These change how a job runs, but not what its verdict means.
_NOT_IN_THE_FINGERPRINT = ("jobs", "no_report", "junit", "log_file")


class DaemonKeys(Options, kw_only=True):
    output_dir: Text
    metrics_port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    metrics_host: Text = "127.0.0.1"
    min_free_mb: Annotated[int, Meta(ge=0)] = 256
    on_failure: Command | None = None
    jobs: dict[str, Any] = {}  # noqa: RUF012


class JobKeys(Options, kw_only=True):
    """The keys of a job that are the daemon's and not the command's."""

    kind: Kind
    after: str | None = None
    live: bool = False
    spreadsheet_url: Text | None = None
    repeat: bool = False
    max_runs: Annotated[int, Meta(ge=1)] | None = None
    keep_runs: Annotated[int, Meta(ge=1)] = 5
    pause_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 1.0
    budget_hours: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    nice: Annotated[int, Meta(ge=0, le=19)] | None = None
    on_failure: Command | None = None


@dataclass(frozen=True)
class Job:
    name: str
    keys: JobKeys
    values: Mapping[str, Any]

    @property
    def budget_seconds(self) -> float:
        return 3600 * float(
            self.keys.budget_hours or self.values.get("duration_hours", BUDGET_HOURS)
        )

    @property
    def niceness(self) -> int:
        """Jobs that take all the processor that they can get give way to those that keep time."""
        if self.keys.nice is not None:
            return self.keys.nice
        return 10 if self.keys.kind == "play" or self.values.get("simulate") else 0

    @property
    def fingerprint(self) -> str:
        """A hash of what the verdict means. A new password or token changes nothing."""
        values = {k: v for k, v in self.values.items() if k not in _NOT_IN_THE_FINGERPRINT}
        if target := values.get("target"):
            values["target"] = shared_database(target) or without_secrets(target)
        meaning = (self.keys.kind, self.keys.live, self.keys.repeat, values)
        return hashlib.sha256(msgspec.json.encode(meaning, order="sorted")).hexdigest()[:16]


@dataclass(frozen=True)
class Config:
    folder: Path
    output_dir: Path
    keys: DaemonKeys
    jobs: dict[str, Job]

    def predecessors(self, name: str) -> list[str]:
        """The jobs that must pass first, nearest first."""
        chain: list[str] = []
        while (after := self.jobs[name].keys.after) is not None and after not in chain:
            chain.append(name := after)
        return chain


def load_config(path: Path, output_dir: Path | None = None) -> Config:
    """Paths in the file are relative to its folder. `output_dir` replaces the file's."""
    folder = path.absolute().parent
    with _at(f"{path}: "):
        document = _read(path)
        if output_dir is not None:
            document["output_dir"] = str(output_dir.absolute())
        if misplaced := document.keys() & {"kind", "after", "live", "repeat"}:
            raise _bad(f"{min(misplaced)} belongs in a [jobs.NAME] table")
        if "output_dir" not in document:
            raise _bad('there is no output_dir; put output_dir = "results" before any table')
        keys = parse_options(DaemonKeys, document, flags=False)
        if re.search(r"[\\\0-\x1f]", keys.output_dir):
            # Between double quotes, the \r of C:\results is a carriage return.
            raise _bad("output_dir: write a path with /, and without backslashes")
        if not keys.jobs:
            raise _bad("there are no jobs; add a [jobs.NAME] table")
        jobs = {name: _job(name, table, folder) for name, table in keys.jobs.items()}
        output_dir = Path(os.path.realpath(folder / os.path.expanduser(keys.output_dir)))
        config = Config(folder, output_dir, keys, jobs)
        _check_order(config)
        _check_databases(config)
        return config


def check_faults(config: Config) -> None:
    """Apart from `load_config`, because it imports the emulator, which the daemon would keep."""
    for name, job in config.jobs.items():
        if job.values.keys() & {"faults", "switches"}:
            with _at(f"[jobs.{name}] "):
                checked_params(msgspec.convert(job.values, RunOptions), is_live=job.keys.live)


def _bad(problem: str) -> Refusal:
    return Refusal("bad-config", problem)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise _bad(place + refusal.message) from None


def _read(path: Path) -> dict[str, Any]:
    try:
        document = parse_toml(read_text(path, CONFIG_BYTES_MAX))
        if _has_nul(document):
            raise _bad("a string has a NUL character in it")
    except Unreadable as error:
        raise _bad(str(error)) from None
    except RecursionError:
        raise _bad("the file is nested too deeply") from None
    return document


def _has_nul(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_nul, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\0" in value


def _job(name: str, table: object, folder: Path) -> Job:
    with _at(f"[jobs.{name}] "):
        if not JOB_NAME.fullmatch(name):
            raise _bad("a job's name is up to 64 letters, digits, dashes and underscores")
        if not isinstance(table, dict):
            raise _bad("must be a table")
        kind = _kind(table)
        own_names = JobKeys.__struct_fields__
        known = {*own_names, *kinds.options_type(kind).__struct_fields__}
        for key in table:
            if key in _NOT_IN_A_JOB:
                raise _bad(f"{key} cannot be set here: {_NOT_IN_A_JOB[key]}")
            if key not in known and key != "jobs" and key in DaemonKeys.__struct_fields__:
                raise _bad(f"{key} belongs at the top of the file, before any table")
            if key not in known:
                raise _bad(f"a {kind} job has no key {key}{nearest(key, sorted(known))}")
        keys = parse_options(JobKeys, {k: table[k] for k in table if k in own_names}, flags=False)
        values = kinds.as_flags_take_them(kind, {k: table[k] for k in table if k not in own_names})
        parse_options(kinds.options_type(kind), values, flags=False)
        job = Job(name, keys, values)
        _check_job(job, folder)
        return job


def _kind(table: dict[str, Any]) -> Kind:
    kind = table.get("kind")
    if kind not in get_args(Kind):
        hint = nearest(str(kind).lower(), get_args(Kind)) if kind else ""
        raise _bad(f"kind must be run, play or scenario{hint}")
    return kind  # type: ignore[return-value]


def _check_job(job: Job, folder: Path) -> None:
    keys = job.keys
    if keys.live and (keys.kind != "run" or job.values.get("simulate")):
        raise _bad('live needs kind = "run", without simulate')
    if keys.spreadsheet_url and not keys.live:
        raise _bad("spreadsheet_url needs live = true")
    if keys.max_runs and not keys.repeat:
        raise _bad("max_runs needs repeat = true")
    if keys.budget_hours and keys.kind == "run" and not job.values.get("simulate"):
        raise _bad("budget_hours: the budget of a run job is its duration_hours")
    if "target" in job.values:
        with _at("target: "):
            kinds.check_target(keys.kind, job.values["target"])
            shared_database(job.values["target"])
    for name, patterns in kinds.input_patterns(keys.kind, job.values).items():
        for pattern in patterns:
            if not kinds.matching_files(pattern, folder):
                raise _bad(f"{name}: there is no {pattern} in {folder}")


def _check_databases(config: Config) -> None:
    """The second run would be refused, but only once the first had taken its hours."""
    problem = "a soak needs empty tables, and leaves its rows in this database"
    users: dict[str, str] = {}
    for name, job in config.jobs.items():
        if not (database := shared_database(job.values.get("target", ""))):
            continue
        if job.keys.repeat and job.keys.max_runs != 1:
            raise _bad(f"[jobs.{name}] repeat: {problem}, so it cannot run there twice")
        if (first := users.setdefault(database, name)) != name:
            raise _bad(f"[jobs.{name}] target: {problem}, so it cannot share one with {first}")


def _check_order(config: Config) -> None:
    if len({name.lower() for name in config.jobs}) < len(config.jobs):
        raise _bad("two jobs' names differ only in letter case")
    for name, job in config.jobs.items():
        if (after := job.keys.after) is None:
            continue
        if after not in config.jobs:
            raise _bad(f"[jobs.{name}] after: there is no job {after}{nearest(after, config.jobs)}")
        if config.jobs[after].keys.repeat and not config.jobs[after].keys.max_runs:
            raise _bad(f"[jobs.{name}] after: {after} repeats for ever; give it max_runs")
    for name in config.jobs:
        if name in config.predecessors(name):
            raise _bad(f"[jobs.{name}] after: this job would wait for itself")
