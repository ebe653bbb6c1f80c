"""Each criterion of `soakd verify` rejects something."""

import json
import shutil

import pytest

from soakd.cli.main import execute
from soakd.soak.artifacts import LOG
from tests.soak.support import SMALL, criteria, soak, sql
from tests.soak.test_tampering import (
    COPY_ROW,
    CYCLES,
    OPERATIONS,
    change,
    remove,
    reorder,
    rewrite,
    run_sql,
)

COUNTS = {"total": 24, "ok": 24, "expectedErrors": 0, "failures": 0, "retries": 0}


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    path = tmp_path_factory.mktemp("passed")
    soak(path, cycles=3, interval_seconds=300, **SMALL)
    return path


def claim(**fields):
    return rewrite("summary.json", lambda data: json.dumps(json.loads(data) | fields).encode())


@pytest.mark.parametrize(
    ("tamper", "criterion"),
    [
        (claim(status="interrupted"), "status"),
        (claim(stopReason="max-consecutive-failures"), "stop reason"),
        (claim(stopReason="duration-budget-reached"), "history"),
        (claim(mode="live"), "history"),
        (claim(elapsedSeconds=86_400), "history"),
        (claim(operations=COUNTS | {"total": 25}), "operations"),
        (claim(tableRows={}), "tables"),
        (claim(digest="0" * 64), "determinism"),
        (remove("summary.md"), "artifacts"),
        (remove("soak.sqlite"), "artifacts"),
        (rewrite("summary.md", lambda data: data + b"main0000002"), "artifacts"),
        (rewrite("collected-log.txt", lambda data: data + b"a raw message\n"), "artifacts"),
        (reorder(OPERATIONS, lambda rows: rows[1:]), "history"),
        (change(CYCLES, 1, tablesTouched=[]), "history"),
        (run_sql("DELETE FROM soak_tasks WHERE id = 'main0000002'"), "rows"),
        (run_sql("UPDATE soak_tasks SET title = '!' WHERE id = 'main0000002'"), "rows"),
        (run_sql(COPY_ROW.format("zz")), "rows"),
        (run_sql("DROP TABLE soak_tasks"), "rows"),
        (rewrite("soak.sqlite", lambda _: b"x" * 5000), "rows"),
    ],
)
def test_a_doctored_directory_is_rejected(passed, tmp_path, capsys, tamper, criterion):
    path = shutil.copytree(passed, tmp_path / "run")
    tamper(path)
    assert criteria(path)[criterion] == "failed"
    assert execute(["verify", str(path)]) == 1
    assert capsys.readouterr().out.endswith("rejected\n")


def test_a_passed_run_is_accepted(passed, capsys):
    assert execute(["verify", str(passed)]) == 0
    assert "duration 0:10:00" in capsys.readouterr().out


def test_reading_the_rows_changes_no_byte(passed):
    before = {file: file.read_bytes() for file in passed.iterdir()}
    assert criteria(passed)["rows"] == "ok"
    assert {file: file.read_bytes() for file in passed.iterdir()} == before


def test_an_outside_store_s_rows_are_read_when_its_target_is_given(tmp_path, capsys):
    target = "python:tests.targets.own:open_own"
    soak(tmp_path, cycles=1, target=target, hooks={"virtual": False}, **SMALL)
    arguments = ["verify", str(tmp_path), "--target", target]
    assert (criteria(tmp_path)["rows"], execute(arguments)) == ("not run", 0)
    assert execute([*arguments[:3], "builtin"]) == 2
    assert execute([*arguments[:3], f"{target}_mistyped"]) == 2
    sql(tmp_path, "DELETE FROM soak_tasks")
    assert execute(arguments) == 1
    assert "row-missing" in capsys.readouterr().out


def test_an_outside_database_does_not_get_back_what_it_lacks(tmp_path, capsys):
    database, run = tmp_path / "soak.sqlite", tmp_path / "run"
    target = f"sqlalchemy:sqlite:///{database}"
    soak(run, cycles=1, target=target, hooks={"virtual": False}, **SMALL)
    arguments = ["verify", str(run), "--target", target]
    assert execute(arguments) == 0
    sql(tmp_path, "DROP TABLE soak_tasks")
    assert execute(arguments) == 1
    assert sql(tmp_path, "SELECT * FROM sqlite_master WHERE name = 'soak_tasks'") == []
    database.unlink()
    assert execute(arguments) == 1
    assert "database-missing" in capsys.readouterr().out and not database.exists()


def test_a_directory_without_a_verdict_is_refused(tmp_path, capsys):
    assert execute(["verify", str(tmp_path)]) == 2
    assert "not a finished store soak" in capsys.readouterr().err


def test_a_run_with_nothing_to_log_is_accepted(tmp_path):
    soak(tmp_path, cycles=1, environment={"SOAKD_LOG_LEVEL": "error"}, **SMALL)
    assert criteria(tmp_path)["artifacts"] == "ok"


def test_a_log_line_cut_by_a_power_cut_does_not_outlive_the_resume(passed, tmp_path):
    path = shutil.copytree(passed, tmp_path / "run")
    events = (path / LOG).read_bytes()
    (path / LOG).write_bytes(events + b'{"ts":"20\0\0\0')
    soak(path, resume=True)
    assert criteria(path)["artifacts"] == "ok"
    assert (path / LOG).read_bytes().startswith(events)


def test_another_job_s_directory_is_not_called_damaged(tmp_path, capsys):
    (tmp_path / "summary.json").write_text('{"version": 1, "kind": "play"}')
    assert execute(["verify", str(tmp_path)]) == 2
    assert "soakd play wrote it" in capsys.readouterr().err
