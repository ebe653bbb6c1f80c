"""A run's directory: what a fresh run erases, links, and the log."""

import itertools
import json
import os
from dataclasses import replace

import pytest

from soakd.core import files
from soakd.soak import artifacts
from tests.soak.support import SMALL, AfterCycle, criteria, fast_builtin, lines, soak

OWNED = [
    *artifacts.DOCUMENTS,
    *artifacts.STREAMS,
    *artifacts.DATABASE_FILES,
    "soakd-internal-log.txt",
    "soakd-internal-log.1.txt",
    "soakd-internal-log.5.txt",
    "state.json.tmp",
    "summary.json.tmp-12-3",
]
OPERATORS = [
    "notes.txt",
    "notes.tmp-1-2",
    "state.json.tmp-old",
    "my-state.json.tmp",
    "soakd-internal-log.0.txt",
    "soakd-internal-log.01.txt",
    "soakd-internal-log.6.txt",
    "soakd-internal-log.2.TXT",
    "SOAKD-INTERNAL-LOG.3.txt",
]
EVENT = b'{"ts":"2020-01-01T00:00:00.000Z","level":"info","component":"soak","event":"run-ended"}\n'


def test_a_fresh_run_erases_what_a_run_owns_and_nothing_else(tmp_path):
    for name in OWNED + OPERATORS:
        (tmp_path / name).write_bytes(EVENT)
    assert soak(tmp_path, cycles=1, **SMALL).status == "passed"
    assert {f.name for f in tmp_path.iterdir() if EVENT in f.read_bytes()} == set(OPERATORS)


def test_a_reused_directory_gives_the_same_run(tmp_path):
    first, second = (soak(tmp_path, cycles=2, **SMALL) for _ in range(2))
    assert (second.digest, second.run_id == first.run_id) == (first.digest, False)
    events = [line["event"] for line in lines(tmp_path / "collected-log.txt")]
    assert events == ["runtime-open", "run-started", "runtime-close", "run-ended"]


def open_in_folder(setup):
    setup.database_path.mkdir(exist_ok=True)
    return fast_builtin()(replace(setup, database_path=setup.database_path / "rows"))


def test_a_target_may_keep_a_folder_where_a_file_would_be(tmp_path):
    path, outside = tmp_path / "run", tmp_path / "outside"
    options = {"target": f"python:{__name__}:open_in_folder", "hooks": {"virtual": False}}
    first = soak(path, cycles=1, **options, **SMALL)
    assert lines(path / "resources.jsonl")[0]["dbBytes"] > 20_000
    assert soak(path, resume=True, **options).status == "passed"
    outside.mkdir()
    (outside / "kept").touch()
    (path / "soak.sqlite/link").symlink_to(outside)
    assert soak(path, cycles=1, **options, **SMALL).digest == first.digest
    assert (outside / "kept").exists()


@pytest.mark.parametrize("when", ["before the run", "during the run"])
def test_planted_links_leave_their_targets_alone(tmp_path, monkeypatch, when):
    path, outside = tmp_path / "run", tmp_path / "outside"
    path.mkdir()
    outside.write_bytes(EVENT)
    monkeypatch.setattr(files, "_staging_numbers", itertools.count())
    staging = [f"{name}.tmp-{os.getpid()}-{n}" for name in artifacts.DOCUMENTS for n in range(20)]

    def plant(names):
        for name in [*names, *staging]:
            (path / name).unlink(missing_ok=True)
            (path / name).symlink_to(outside)

    if when == "before the run":
        plant(OWNED)
        assert soak(path, cycles=2, **SMALL).status == "passed"
    else:
        names = [name for name in OWNED if name not in artifacts.DATABASE_FILES]
        soak(path, cycles=2, progress=AfterCycle(1, lambda: plant(names)), **SMALL)
    assert outside.read_bytes() == EVENT
    assert EVENT not in (path / "collected-log.txt").read_bytes()
    assert not (path / "summary.json").is_symlink()


def test_a_log_folder_that_links_out_is_neither_read_nor_cleared(tmp_path):
    path, outside = tmp_path / "run", tmp_path / "outside"
    path.mkdir()
    outside.mkdir()
    (outside / "log.txt").write_bytes(EVENT)
    (path / "logs").symlink_to(outside)
    soak(path, cycles=1, log_file=str(path / "logs/log.txt"), **SMALL)
    assert (outside / "log.txt").read_bytes() == EVENT
    assert EVENT not in (path / "collected-log.txt").read_bytes()


def test_an_operator_s_log_is_collected_without_foreign_lines_and_kept(tmp_path):
    log = tmp_path / "private-name.txt"
    log.write_bytes(b"password=hunter2\n" + EVENT + EVENT.replace(b"run-ended", b"hunter2"))
    soak(tmp_path / "run", cycles=1, log_file=f"  {tmp_path}/private-name ", **SMALL)
    collected = (tmp_path / "run/collected-log.txt").read_bytes()
    assert collected.startswith(EVENT) and b"runtime-close" in collected
    assert log.read_bytes().startswith(b"password")
    for file in (tmp_path / "run").iterdir():
        assert b"hunter2" not in file.read_bytes() and b"private-name" not in file.read_bytes()
    assert criteria(tmp_path / "run")["artifacts"] == "ok"


def test_the_retained_backups_are_collected_in_order_and_in_one_shape(tmp_path):
    def event(year):
        return EVENT.replace(b"2020", b"%d" % year)

    spaced = json.dumps(json.loads(event(2022)), sort_keys=True).encode() + b"\n"
    for name, text in {"log.3.txt": event(2019), "log.2.txt": EVENT, "log.1.txt": spaced}.items():
        (tmp_path / name).write_bytes(text)
    environment = {"SOAKD_LOG_FILE": str(tmp_path / "log"), "SOAKD_LOG_BACKUPS": "2"}
    soak(tmp_path / "run", cycles=1, environment=environment, **SMALL)
    collected = (tmp_path / "run/collected-log.txt").read_bytes()
    assert collected == EVENT + event(2022) + (tmp_path / "log.txt").read_bytes()


def test_runs_in_one_process_keep_their_logs_apart_and_the_environment_as_it_was(tmp_path):
    environment = {"SOAKD_LOG_FILE": str(tmp_path / "unused")}
    before = dict(os.environ), dict(environment)
    for name in ("a", "b", "a"):
        log_file = str(tmp_path / name / "logs/own")
        soak(tmp_path / name, cycles=1, environment=environment, log_file=log_file, **SMALL)
    assert [len(lines(tmp_path / name / "logs/own.txt")) for name in "ab"] == [4, 4]
    assert (os.environ, environment) == before and not (tmp_path / "unused.txt").exists()


def test_a_blank_log_variable_turns_the_log_off(tmp_path):
    soak(tmp_path, cycles=1, environment={"SOAKD_LOG_FILE": "  "}, **SMALL)
    assert [file.name for file in tmp_path.glob("*.txt")] == ["collected-log.txt"]
    assert (tmp_path / "collected-log.txt").read_bytes() == b""
