"""`soakd run` as a real process."""

import json
import os
import pty
import re
import resource
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from soakd.cli.main import execute
from tests.soak.support import fast_builtin, intercepting, interrupt, lines

ROOT = Path(__file__).parents[2]


def command(path, *arguments):
    run = [sys.executable, "-m", "soakd", "run", "--no-report"]
    return [*run, "--output-dir", str(path), *arguments]


def test_the_digest_ignores_hash_seed_time_zone_and_locale(tmp_path):
    def digest(seed, **environment):
        arguments = command(tmp_path, "--cycles", "3", "--interval-seconds", "0", "--seed", seed)
        done = subprocess.run(arguments, env=os.environ | environment, capture_output=True)
        assert done.stdout == (tmp_path / "summary.json").read_bytes()
        assert (done.returncode, done.stderr.count(b"cycle ")) == (0, 3)
        return json.loads(done.stdout)["digest"]

    first = digest("16", PYTHONHASHSEED="1", TZ="UTC", LC_ALL="C.UTF-8")
    assert first == digest("0x10", PYTHONHASHSEED="2", TZ="IST-5:30", LC_ALL="C", PYTHONUTF8="0")
    assert first != digest("17")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_running_directory_is_locked_until_a_signal_ends_the_run(tmp_path, capsys, number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(tmp_path, "--cycles", "2"), **pipes) as process:
        try:
            assert b"cycle 1" in process.stderr.readline()
            for flag in ("--resume", "--overwrite"):
                assert execute(["run", "--output-dir", str(tmp_path), flag]) == 2
                assert "directory-in-use" in capsys.readouterr().err
        finally:
            process.send_signal(number)
        output, _ = process.communicate(timeout=60)
    if number != signal.SIGKILL:
        assert (process.returncode, json.loads(output)["status"]) == (128 + number, "interrupted")
    assert execute(["run", "--output-dir", str(tmp_path), "--resume", "--no-report"]) == 0


@pytest.mark.parametrize("redirection", ["| true", ">&-", "1< /dev/null"])
def test_a_passed_run_exits_0_though_nobody_can_read_its_summary(tmp_path, redirection):
    line = f"set -o pipefail; {shlex.join(command(tmp_path, '--cycles', '1'))} {redirection}"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert (done.returncode, "Error" in done.stderr) == (0, False)


def test_a_local_run_loads_nothing_of_live_mode(tmp_path):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    arguments = command(tmp_path, "--cycles", "1")
    report = subprocess.run(arguments, env=environment, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", report.stderr))
    assert "soakd.soak.cycle" in loaded
    assert not loaded & {"httpx", "cryptography", "rich", "soakd.emulator"}


def test_a_pass_says_what_it_does_not_vouch_for(tmp_path, capsys):
    arguments = command(tmp_path, "--cycles", "1")[3:]
    assert execute([*arguments, "--target", "python:examples.stores.plain_sqlite:Database"]) == 0
    errors = capsys.readouterr().err
    assert "as the target lacks them: " in errors and "drift: memory, files" in errors


def chatty_factory(setup):
    print("connecting")
    return fast_builtin()(setup)


def test_what_a_target_prints_stays_out_of_the_summary(tmp_path, capsys):
    arguments = command(tmp_path, "--cycles", "1")[3:]
    assert execute([*arguments, "--target", f"python:{__name__}:chatty_factory"]) == 0
    output, errors = capsys.readouterr()
    assert (json.loads(output)["status"], "connecting" in errors) == ("passed", True)


def test_the_defaults(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "absent.json")
    assert execute(["run", "--cycles", "1", "--no-report"]) == 0
    (path,) = tmp_path.glob(".local/soak/run-2*/state.json")
    state = json.loads(path.read_bytes())
    assert (state["seed"], state["mode"]) == (0x50414B53, "local")
    assert re.fullmatch("soak-[0-9a-z]{4,32}", state["runId"])
    assert (
        state["params"].items()
        >= {
            "durationHours": 24,
            "intervalSeconds": 300,
            "actors": 4,
            "operationsPerActor": 20,
            "maxConsecutiveFailures": 5,
        }.items()
    )
    entities = "Customer Order InventoryItem Task AuditEvent FeatureFlag"
    tables = "customers orders inventory_items tasks audit_events feature_flags"
    assert set(lines(path.with_name("cycles.jsonl"))[0]["tablesTouched"]) == {
        *(f"Soak{name}" for name in entities.split()),
        *(f"soak_{name}" for name in tables.split()),
    }


async def interrupted_factory(_):
    await interrupt()


def test_a_run_stopped_before_it_began_is_not_said_to_be_resumable(tmp_path, capsys):
    target = f"python:{__name__}:interrupted_factory"
    assert execute(["run", "--output-dir", str(tmp_path), "--target", target]) == 143
    assert "was interrupted before it began" in capsys.readouterr().err


async def miscount(*_):
    return [], -1


miscounting_factory = intercepting("find_and_count", miscount)["builtin"]()


def test_the_last_line_of_a_failed_run_names_the_failure_not_the_budget(tmp_path, capsys):
    arguments = command(tmp_path, "--cycles", "1", "--max-consecutive-failures", "99")[3:]
    assert execute([*arguments, "--target", f"python:{__name__}:miscounting_factory"]) == 1
    assert "first in cycle 1: turn failed with query" in capsys.readouterr().err.splitlines()[-1]


def test_a_terminal_shows_the_time_left(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    arguments = command(tmp_path, "--duration-hours", "6")
    with subprocess.Popen(arguments, env=environment, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while b" left" not in screen:
                screen += os.read(ours, 4096)
            process.terminate()
            while os.read(ours, 4096):
                pass
    os.close(ours)
    assert b"5:59:" in screen


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--duration-hours 25", "--duration-hours"),
        ("--duration-hours 0", "--duration-hours"),
        ("--duration-hours nan", "--duration-hours"),
        ("--interval-seconds -1", "--interval-seconds"),
        ("--actors 65", "--actors"),
        ("--actors 0", "--actors"),
        ("--operations-per-actor 0", "--operations-per-actor"),
        ("--max-consecutive-failures 1001", "--max-consecutive-failures"),
        ("--seed -1", "--seed"),
        ("--actors 1.5", "--actors"),
        ("--operations-per-actor 1001", "--operations-per-actor"),
        ("--max-consecutive-failures 0", "--max-consecutive-failures"),
        ("--seed 0x100000000", "--seed"),
        ("--seed twelve", "--seed"),
        ("--tables soak_task", "did you mean soak_tasks"),
        ("--tables ,", "--tables"),
        ("--actor 2", "--actors"),
        ("--resume", "--output-dir"),
        ("--extend-hours 1", "--resume"),
        ("--target mysql://u:hunter2@db", "target"),
        ("--target python:no_such_module:make", "no_such_module"),
        ("--target python:lib/mine.py:make", "write python:mine:make"),
        ("--simulate --target exec:true", "real time"),
        ("--faults all", "--simulate"),
        ("--simulate --faults netwrok", "did you mean network"),
        ("--cleanup-only", "SOAKD_SYNC_SPREADSHEET_URL"),
        ("--log-file /proc/hunter2/log", "cannot write the log"),
        ("--log-file hunter2/", "a file's name"),
        ("--switches random", "--simulate"),
        ("--output-dir /proc/soakd", "cannot write"),
    ],
)
def test_a_bad_option_gets_one_line(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert execute(["run", *arguments.split()]) == 2
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert cause in errors and "hunter2" not in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bytes_max", [100, 300_000])
def test_files_that_cannot_grow_give_no_pass_and_no_traceback(tmp_path, bytes_max):
    done = subprocess.run(
        command(tmp_path, "--cycles", "50", "--interval-seconds", "0"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (bytes_max, bytes_max)),
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2)
    assert "passed" not in done.stdout and "Traceback" not in done.stderr


def test_real_kills_are_survived():
    script = [sys.executable, ROOT / "scripts/crashtest.py", "--kills", "24"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert "24 kills, 24 good resumes" in done.stdout, done.stdout + done.stderr
