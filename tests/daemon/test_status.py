import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from soakd.cli.main import execute
from soakd.core.files import Directory
from soakd.daemon import watch
from soakd.daemon.status import read_status
from tests.daemon.fakes import Host, job


@pytest.fixture
def live_run(tmp_path):
    state = {
        "mode": "live",
        "elapsedSeconds": 900,
        "budgetSeconds": 3600,
        "lastCompletedCycle": 4,
        "operations": {"failures": 1},
    }
    (tmp_path / "state.json").write_text(json.dumps(state))
    cycles = '{"convergence":{"seconds":9}}\n' * 9999 + '{"convergence":{"seconds":4.3}}\n{"torn'
    (tmp_path / "cycles.jsonl").write_text(cycles)
    return tmp_path


@pytest.fixture
def between_looks(monkeypatch):
    """Steps to take, one in place of each pause of a watch. Other tests' jobs are not seen."""
    steps = []
    monkeypatch.setattr(watch, "time", SimpleNamespace(sleep=lambda _: steps.pop(0)()))
    monkeypatch.setattr(watch, "epoch_seconds", lambda: 0)
    monkeypatch.setattr(watch, "_STARTERS", (f"run-{os.getpid()}",))
    return steps


@pytest.mark.usefixtures("between_looks")
def test_a_killed_run_shows_where_it_stopped(live_run, capsys):
    assert execute(["status", str(live_run), "--watch"]) == 0
    assert capsys.readouterr().out.endswith(
        "run  interrupted  not running  25%, 4 cycles, 0:45:00 left, 1 failure, sync lag 4.3 s\n"
    )


def test_a_running_run_counts_the_time_since_its_checkpoint(live_run, capsys):
    os.utime(live_run / "state.json", (0, time.time() - 900))
    (live_run / "summary.json").write_text('{"status": "interrupted"}')
    with Directory(live_run).locked():
        execute(["status", str(live_run), "--json"])
    status = json.loads(capsys.readouterr().out)
    assert (status["state"], status["alive"]) == ("running", True)
    assert 1500 < status["jobs"][0]["secondsLeft"] <= 1800


def test_a_directory_without_a_run_is_refused(tmp_path, capsys):
    assert execute(["status", str(tmp_path)]) == execute(["status", str(tmp_path / "no")]) == 2
    assert capsys.readouterr().err.count("(no-run)") == 2


@pytest.mark.parametrize("content", ["", "[]", '{"done": "x"}', '{"kind": "new"}'])
def test_a_damaged_state_is_never_shown_as_a_pass(tmp_path, content):
    for name in ("state.json", "summary.json"):
        (tmp_path / name).write_text(content)
    assert read_status(tmp_path).state == "interrupted"


@pytest.mark.usefixtures("slow_beat")
def test_the_page_says_what_happened_and_a_reason_stays_text(tmp_path):
    def fails(child):
        child.write("summary.json", status="failed", stopReason="<b>")
        (child.folder / "report.html").touch()

    host = Host(tmp_path, '[jobs.a]\nkind = "run"\n[jobs.b]\nkind = "run"\nafter = "a"\n')
    host.serve(a=[job(1, None, then=fails)])
    page = (host.out / "report.html").read_text()
    for text in ("soakd: failed", "failed (&lt;b&gt;)", "blocked", 'href="./a/report.html"'):
        assert text in page
    assert read_status(host.out / "a").state == "failed"


def write(folder, name, **content):
    (folder / name).write_text(json.dumps(content))


@contextmanager
def starting_in(folder):
    """A process with the command line of a soakd that has not got as far as the lock."""
    words = [sys.executable, "-ISc", "print(flush=True); open(0).read()", "soakd", *watch._STARTERS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*words, "--output-dir", "."], cwd=folder, **pipes) as starter:
        starter.stdout.readline()
        yield


@pytest.mark.usefixtures("between_looks")
def test_a_watch_does_not_wait_for_a_run_that_is_starting_elsewhere(live_run, tmp_path_factory):
    with starting_in(tmp_path_factory.mktemp("elsewhere")):
        assert [status.state for status in watch.watch(live_run)] == ["interrupted"]


def test_a_watch_follows_a_starting_run_and_not_the_one_that_it_replaces(tmp_path, between_looks):
    write(tmp_path, "state.json")
    write(tmp_path, "summary.json", status="passed")
    with starting_in(tmp_path), ExitStack() as lock:

        def take_over():
            lock.enter_context(Directory(tmp_path).locked())
            Directory(tmp_path).remove(["summary.json", "state.json"])

        between_looks += [take_over, *[lambda: None] * 2 * watch.START_SECONDS_MAX]
        between_looks += [
            lambda: write(tmp_path, "state.json"),
            lambda: (write(tmp_path, "summary.json", status="failed"), lock.close()),
        ]
        assert [status.state for status in watch.watch(tmp_path)] == ["running", "failed"]


def test_a_watch_outlasts_the_moment_in_which_a_run_has_no_files(tmp_path, between_looks):
    write(tmp_path, "state.json")
    with ExitStack() as lock:
        lock.enter_context(Directory(tmp_path).locked())
        between_looks += [(tmp_path / "state.json").unlink, lambda: write(tmp_path, "state.json")]
        between_looks += [lock.close]
        states = [status.state for status in watch.watch(tmp_path)]
    assert states == ["running", "running", "interrupted"]


def test_a_watch_waits_for_a_daemon_that_has_its_lock_and_its_old_record(tmp_path, between_looks):
    record = {"version": 1, "pid": 1, "jobs": {"a": {"kind": "run"}}}
    write(tmp_path, "daemon.json", **record, stopReason="signal")
    with ExitStack() as lock:
        lock.enter_context(Directory(tmp_path).locked())
        between_looks += [lambda: write(tmp_path, "daemon.json", **record), lock.close]
        assert [status.alive for status in watch.watch(tmp_path)] == [True, False]


def test_a_watch_gives_up_on_a_directory_in_which_nothing_starts(tmp_path, between_looks):
    between_looks += [lambda: None] * watch.START_SECONDS_MAX
    assert execute(["status", str(tmp_path), "--watch"]) == 2
    assert not between_looks
