import os
import signal
import subprocess
import sys

import anyio
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soakd.daemon import joblog
from soakd.daemon.joblog import JobLog
from soakd.daemon.process import Launch, launch_process
from tests.daemon.waiting import is_gone, wait_until


def shell(folder, script, niceness=0):
    return launch_process(
        Launch(["sh", "-c", script], folder, os.environ, JobLog(folder), niceness)
    )


@pytest.mark.anyio
async def test_output_is_logged_whole_and_leftovers_are_killed(tmp_path):
    open_files = psutil.Process().num_fds()
    async with shell(
        tmp_path, "sleep 999 & echo $! >pid; seq 50000; printf end >&2; exit 7"
    ) as child:
        assert await child.wait() == 7
    assert (tmp_path / "job.log").read_text().split() == [*map(str, range(1, 50001)), "end"]
    wait_until(lambda: is_gone(int((tmp_path / "pid").read_text())))
    await anyio.sleep(0)
    assert psutil.Process().num_fds() <= open_files


@pytest.mark.anyio
async def test_a_child_can_give_way_to_others(tmp_path):
    async with shell(tmp_path, "exec sleep 999", niceness=1) as child:
        assert psutil.Process(child.pid).nice() == min(19, psutil.Process().nice() + 1)
    assert await child.wait() == -signal.SIGKILL


@pytest.mark.anyio
async def test_a_command_that_does_not_exist_leaves_nothing_behind(tmp_path):
    before = psutil.Process().children()
    with pytest.raises(FileNotFoundError):
        async with launch_process(Launch(["/no/such"], tmp_path, {}, JobLog(tmp_path))):
            pass
    assert psutil.Process().children() == before


def test_a_stubborn_child_and_its_own_die_with_a_killed_daemon(tmp_path):
    code = """
import anyio, pathlib, tests.daemon.test_process as t, sys
async def main():
    script = "trap '' TERM HUP PIPE; sleep 999 & echo $$ $! >p; mv p pids; wait"
    async with t.shell(pathlib.Path(sys.argv[1]), script) as child:
        await child.wait()
anyio.run(main)
"""
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=root) as daemon:
        try:
            wait_until((tmp_path / "pids").exists)
            pids = list(map(int, (tmp_path / "pids").read_text().split()))
            assert not any(map(is_gone, pids))
        finally:
            daemon.kill()
    wait_until(lambda: all(map(is_gone, pids)))


def test_the_log_is_bounded_and_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr(joblog, "LOG_BYTES_MAX", 100)
    log = JobLog(tmp_path)
    for number in range(1000):
        log.write(b"%d\n" % number)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200
    assert log.path.read_text().endswith("998\n999\n")


def test_the_log_holds_no_url_or_address_whoever_printed_it(tmp_path):
    log = JobLog(tmp_path)
    log.write(b"soakd: a.b@corp.example cannot reach redis+tls://me:pw")
    log.write(b"@db:1/0 from town@save (target-failed)\n")
    said = "[redacted] cannot reach [redacted] from town@save"
    assert log.path.read_text() == f"soakd: {said} (target-failed)\n"
    assert log.last_error().message == said


@given(st.integers(0, 20), st.integers(1, 20))
def test_a_secret_split_between_reads_is_still_redacted(tmp_path_factory, shift, cut):
    log = JobLog(tmp_path_factory.mktemp("log"), ["top-secret"])
    data = b"x" * joblog.LINE_LENGTH_MAX + b"top-secret" + b"y" * shift
    log.write(data[:-cut])
    log.write(data[-cut:])
    log.finish_line()
    assert log.path.read_bytes() == data.replace(b"top-secret", b"[redacted]") + b"\n"


def test_a_password_that_is_a_common_word_hides_neither_the_error_nor_other_words(tmp_path):
    log = JobLog(tmp_path, ["soakd", "target"])
    log.write(b"soakd: no role soakd in targets (bad-target)\n")
    assert str(log.last_error()) == "no role [redacted] in targets (bad-target)"
