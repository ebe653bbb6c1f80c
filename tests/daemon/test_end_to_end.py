"""Real daemons with real jobs."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from soakd.cli.main import execute
from soakd.daemon.status import read_status
from tests.daemon.fakes import live_environment, write_config
from tests.daemon.waiting import is_gone, wait_until

CONFIGS = Path(__file__).parents[2] / "config"
SOAKD = [sys.executable, "-m", "soakd"]


@contextmanager
def running(*arguments, variables=None, **more):
    with subprocess.Popen([*SOAKD, *arguments], env=os.environ | (variables or {}), **more) as it:
        try:
            yield it
        finally:
            it.kill()


def shortened(name, folder, changes):
    text = (CONFIGS / name).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / name).write_text(text)
    shutil.copytree(CONFIGS / "scenarios", folder / "scenarios")
    return ["serve", folder / name, "--output-dir", folder / "out"]


def read(path):
    return json.loads(path.read_text()) if path.exists() else {}


def stop_when(serve, variables, folder, cycles, number):
    with running(*serve, variables=variables) as daemon:

        def is_far_enough():
            assert daemon.poll() is None
            return read(folder / "state.json").get("lastCompletedCycle", 0) >= cycles

        wait_until(is_far_enough, 300)
        family = psutil.Process(daemon.pid).children(recursive=True)
        daemon.send_signal(number)
        assert daemon.wait() == (143 if number == signal.SIGTERM else -number)
    wait_until(lambda: all(is_gone(process.pid) for process in family))
    assert read_status(folder).state == "interrupted"


@contextmanager
def emulator_in(folder):
    with running("emulator", "--dir", folder):
        wait_until((folder / "env").exists)
        yield dict(line.split("=", 1) for line in (folder / "env").read_text().splitlines())


def test_the_demo_passes_with_all_three_kinds(tmp_path):
    changes = {
        "duration_hours = 0.0125": "cycles = 1\nno_report = true",
        "seeds = 2": "seeds = 1\nframes = 100\nno_report = true",
        "max_runs = 5": "max_runs = 1",
    }
    with running(*shortened("demo.toml", tmp_path, changes)) as daemon:
        assert daemon.wait() == 0
    jobs = read_status(tmp_path / "out").jobs
    assert [(job.kind, job.state, job.done > 0) for job in jobs] == [
        (kind, "passed", True) for kind in ("run", "play", "scenario")
    ]


def test_a_finding_fails_its_job_and_on_failure_is_run(tmp_path):
    text = """
        on_failure = 'echo "$SOAKD_JOB $SOAKD_JOB_REASON" >told'
        [jobs.first]
        kind = "play"
        target = "demo:value"
        seeds = 1
        jobs = 1
        no_confirm = true
        no_report = true
        [jobs.live]
        kind = "run"
        live = true
        after = "first"
    """
    config = write_config(tmp_path, text)
    with running("serve", config, variables=live_environment(tmp_path)) as daemon:
        assert daemon.wait() == 1
    assert (tmp_path / "told").read_text() == "first findings\n"
    assert read_status(tmp_path / "out").jobs[0].findings > 0
    assert not (tmp_path / "out/live").exists()


GAME_THAT_TELLS = """
import json, os, sys, psutil
family = [psutil.Process(), *psutil.Process().parents()]
with open("command-lines", "a") as file:
    print([process.cmdline() for process in family], file=file)
for line in sys.stdin:
    if json.loads(line)["do"] == "step":
        sys.exit("refused " + os.environ["API_TOKEN"])
    print(json.dumps({"buttons": ["a"], "digest": 0}), flush=True)
"""


def test_a_secret_in_a_games_command_is_on_no_command_line_and_in_no_file(tmp_path):
    (tmp_path / "game.py").write_text(GAME_THAT_TELLS)
    target = f"exec:env API_TOKEN=hunter2hunter2 {sys.executable} {tmp_path / 'game.py'}"
    text = f'[jobs.a]\nkind = "play"\ntarget = "{target}"\nseeds = 1\njobs = 1\nno_confirm = true'
    config = write_config(tmp_path, text)
    with running("serve", config, stderr=subprocess.PIPE) as daemon:
        assert b"hunter2" not in daemon.communicate()[1]
    assert "refused [redacted]" in (tmp_path / "out/a/report.html").read_text()
    assert "soakd.play.supervisor" in (tmp_path / "command-lines").read_text()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == [config]
    (replay,) = (tmp_path / "out/a/replays").glob("*.toml")
    with running("replay", replay, "--target", target, cwd=tmp_path) as player:
        assert player.wait() == 1


@pytest.mark.parametrize("stall", ["", "def make():"], ids=["importing", "imported"])
def test_a_game_and_what_its_import_started_die_with_a_killed_daemon(tmp_path, stall):
    (tmp_path / "stuck.py").write_text(
        "import subprocess, time\n"
        "server = subprocess.Popen(['sleep', '999'])\n"
        f"{stall or 'if True:'} open('stalled', 'w').close(); time.sleep(999)\n"
    )
    text = '[jobs.a]\nkind = "play"\ntarget = "python:stuck:make"\njobs = 1\nnice = 0\n'
    with running("serve", write_config(tmp_path, text)) as daemon:
        wait_until((tmp_path / "stalled").exists)
        family = psutil.Process(daemon.pid).children(recursive=True)
    wait_until(lambda: all(is_gone(process.pid) for process in family), 60)


def test_a_failed_preflight_never_starts_the_live_run(tmp_path):
    target = 'target = "python:tests.defects.shared_store:factory"'
    changes = {"duration_hours = 6": f"cycles = 5\ninterval_seconds = 0\n{target}"}
    serve, out = shortened("preflight-then-live.toml", tmp_path, changes), tmp_path / "out"
    variables = live_environment(tmp_path) | {
        "PYTHONPATH": str(CONFIGS.parent),
        "SOAKD_TEST_DEFECT": "rollback",
        "SOAKD_TEST_DATABASE": str(tmp_path / "faulty.sqlite"),
    }
    for _ in range(2):
        with running(*serve, variables=variables) as daemon:
            assert daemon.wait() == 1
        assert [job.state for job in read_status(out).jobs] == ["failed", "blocked"]
        summary = read(out / "preflight/summary.json")
        assert summary["operations"]["failures"] > summary["resumes"] == 0
        assert not (out / "live").exists()


def test_the_gated_pair_passes_through_a_sigterm_and_a_sigkill(tmp_path):
    """Mostly waiting: real pacing, and the doctor before the live run."""
    changes = {
        "duration_hours = 6": "cycles = 4\ninterval_seconds = 1\nno_report = true",
        "duration_hours = 24": "cycles = 3\ninterval_seconds = 0\nno_report = true",
    }
    serve, out = shortened("preflight-then-live.toml", tmp_path, changes), tmp_path / "out"
    with emulator_in(tmp_path / "emulator") as variables:
        stop_when(serve, variables, out / "preflight", 1, signal.SIGTERM)
        assert not (out / "live").exists()
        stop_when(serve, variables, out / "live", 1, signal.SIGKILL)
        with running(*serve, variables=variables) as daemon:
            assert daemon.wait() == 0
    for name, mode in (("preflight", "local"), ("live", "live")):
        summary = read(out / name / "summary.json")
        assert (summary["mode"], summary["resumes"]) == (mode, 1)
        assert execute(["verify", str(out / name)]) == 0
    spreadsheet_id = variables["SOAKD_SYNC_SPREADSHEET_URL"].split("/d/")[1].split("/")[0]
    for path in out.rglob("*.*"):
        assert "sqlite" in path.name or spreadsheet_id.encode() not in path.read_bytes()


@pytest.mark.skipif(not os.environ.get("SOAKD_TEST_LONG"), reason="takes over a minute of pacing")
def test_repeating_live_runs_share_one_spreadsheet(tmp_path):
    text = '[jobs.a]\nkind = "run"\nlive = true\ncycles = 1\nrepeat = true\nmax_runs = 2\n'
    with (
        emulator_in(tmp_path / "emulator") as variables,
        running("serve", write_config(tmp_path, text), variables=variables) as daemon,
    ):
        assert daemon.wait() == 0
    for folder in ("run-000001", "run-000002"):
        assert execute(["verify", str(tmp_path / "out/a" / folder)]) == 0
