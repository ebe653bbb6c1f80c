import os
import sys
from contextlib import closing

import psutil
import pytest

from soakd.scenario import program
from soakd.scenario.home import empty_home
from soakd.scenario.keys import parse_keystroke
from soakd.scenario.loop import FrameLoop
from soakd.scenario.terminal import Terminal
from tests.scenario.desk import eventually, is_gone, text_of

ECHO = "spawn stty raw -echo; printf '{}ready '; cat -v\nwait-for \"ready\"\n"


@pytest.mark.parametrize(
    ("modes", "key", "expected"),
    [
        ("", "up", "\x1b[A"),
        ("\x1b[?1h", "up", "\x1bOA"),
        ("", "ctrl+left", "\x1b[1;5D"),
        ("", "enter", "\r"),
        ("", "escape", "\x1b"),
        ("", "backspace", "\x7f"),
        ("", "shift+tab", "\x1b[Z"),
        ("", "f1", "\x1bOP"),
        ("", "page-down", "\x1b[6~"),
        ("", "ctrl+c", "\x03"),
        ("", "ctrl+space", "\x00"),
        ("", "alt+x", "\x1bx"),
        ("", "G", "G"),
        ("", "shift+g", "G"),
        ("", ":", ":"),
        ("", "é", "é"),
        ("", "space", " "),
        ("\x1b[>1u", "escape", "\x1b[27u"),
        ("\x1b[>1u", "ctrl+c", "\x1b[99;5u"),
        ("\x1b[>1u", "?", "?"),
        ("\x1b[>4;2m", "ctrl+enter", "\x1b[27;5;13~"),
    ],
)
def test_a_key_is_sent_as_the_modes_ask(modes, key, expected):
    with closing(Terminal(9, 2)) as terminal:
        terminal.feed(modes.encode())
        assert terminal.encode_key(parse_keystroke(key)) == expected.encode()


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        (r"ab\033[6n", "^[[1;3R"),
        (r"\033[c", "^[[?62;22c"),
        (r"\033[18t", "^[[8;4;60t"),
        (r"\033]11;?\007", "^[]11;rgb:0000/0000/0000^G"),
    ],
)
def test_the_terminal_answers_queries(desk, query, answer):
    desk.passes(ECHO.format(query) + f'wait-for "{answer}"', size="60 4")


def test_a_click_lands_on_a_cell_or_on_text(desk):
    clicks = 'click "ready" right\nclick 1 4\nclick 0 0 wheel-down\n'
    reports = "^[[<2;3;1M^[[<2;3;1m^[[<0;5;2M^[[<0;5;2m^[[<65;1;1M"
    desk.passes(ECHO.format(r"\033[?1000;1006h") + f'{clicks}wait-for "{reports}"')
    [failure] = desk.play(ECHO.format("") + clicks).failures
    assert "not listening to the mouse" in failure.message


def test_a_program_gets_its_folder_a_terminal_and_a_fixed_environment(desk, monkeypatch):
    monkeypatch.setenv("LEAK", "leaked")
    monkeypatch.setenv("TERM", "dumb")
    report = 'echo $TERM $LC_ALL "[$LEAK$(ls -A ~)]" $MINE; stty size </dev/tty; ls; echo $HOME'
    body = f'env MINE="a b"\nspawn {report}; touch ~/left\nassert-exit 0\ncapture a'
    name = f"home{os.getpid()}"
    desk.passes(body, size="70 9", name=name)
    *lines, home = text_of(desk.golden("a", name)).split("\n")
    assert lines[:2] == [f"xterm-256color {program.FIXED_ENVIRONMENT['LANG']} [] a b", "9 70"]
    assert f"{name}.scenario" in lines[2]
    assert not os.path.exists(home)
    desk.passes(f'spawn {report}\nwait-for "{home} "\nassert-text "[]"', size="70 9", name=name)


def test_text_reaches_a_program_as_utf8_whatever_soakds_own_locale(desk, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    with desk.start(desk.write('env WHO=Zoë\nspawn echo é $WHO\nwait-for "é Zoë"')) as soakd:
        assert soakd.wait() == 0


def test_two_runs_of_one_scenario_do_not_share_a_home():
    with empty_home("twin") as one, empty_home("twin") as other:
        assert one != other and one.is_dir() and other.is_dir()


def test_a_home_that_a_killed_run_left_is_emptied():
    name = f"left{os.getpid()}"
    with empty_home(name) as path:
        pass
    (path / ".config").mkdir(parents=True)
    with empty_home(name) as again:
        assert (again, os.listdir(again)) == (path, [])


def test_a_resize_reaches_the_program(desk):
    script = "trap 'stty size' WINCH; echo ready; while :; do sleep 0.02; done"
    desk.passes(f'spawn {script}\nwait-for "ready"\nresize 33 7\nwait-for "7 33"')


def test_exit_codes_are_judged_and_programs_can_follow_each_other(desk):
    body = 'spawn exit 7\nassert-exit 7\nspawn cat\ntype "a\\n"\nwait-for "a\\na"\nkey ctrl+c\n'
    desk.passes(body + "assert-exit 130")
    [failure] = desk.play(body + "assert-exit 0").failures
    assert failure.message == "assert-exit 0: the program exited with 130"


def test_a_missing_program_is_an_error_and_makes_no_golden(desk):
    result = desk.play("spawn no-such-program --flag\nwait-idle\ncapture a", update=True)
    assert (result.exit_code, result.updated) == (6, [])
    assert "no executable no-such-program on PATH" in result.failures[0].message


@pytest.mark.parametrize(("command", "code"), [("echo hello", 4), ("echo hello; cat", 3)])
def test_a_failed_wait_prints_the_screen(desk, command, code):
    limit = "50ms" if code == 3 else ""
    result = desk.play(f'spawn {command}\nwait-for "hello"\nwait-for "bye" {limit}\ncapture a')
    assert (result.exit_code, result.captures) == (code, {})
    assert "| hello" in result.explain(result.failures[0])


def test_text_assertions_can_fail(desk):
    body = 'bytes "a"\nassert-text "a"\nassert-text "b"\nassert-no-text "a"\nassert-no-text "b"'
    assert [failure.line for failure in desk.play(body).failures] == [5, 6]


def test_a_capture_never_shows_a_later_key(desk):
    steps = "".join(f'key {key}\nwait-for "{key}"\ncapture {key}\n' for key in "123456789")
    desk.passes(ECHO.format("") + steps)
    assert [text_of(desk.golden(n)) for n in (1, 5)] == ["ready 1", "ready 12345"]


def test_a_half_drawn_synchronized_update_is_not_seen(desk, monkeypatch):
    monkeypatch.setattr("soakd.scenario.loop.MID_UPDATE_MS_MAX", 60_000)
    script = r"printf '\033[?2026hone'; sleep 0.1; printf ' two\033[?2026l'; cat"
    desk.passes(f'spawn {script}\nwait-for "one"\nassert-text "two"')


def test_a_whole_frame_is_seen_although_the_next_update_has_begun(desk, monkeypatch):
    monkeypatch.setattr("soakd.scenario.loop.MID_UPDATE_MS_MAX", 60_000)
    script = r"printf '\033[?2026hone\033[?2026l\033[?2026h half'; cat"
    desk.passes(f'spawn {script}\nwait-for "one"\nassert-no-text "half"')


@pytest.mark.parametrize("rest", ['; cat\nwait-for "half"', "\nassert-exit 0"])
def test_an_update_that_never_ends_is_shown_after_all(desk, monkeypatch, rest):
    monkeypatch.setattr("soakd.scenario.loop.MID_UPDATE_MS_MAX", 50)
    desk.passes(r"spawn printf '\033[?2026hhalf'" + f'{rest}\nassert-text "half"')


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_program_that_is_computing_is_not_idle(desk, monkeypatch):
    monkeypatch.setattr("soakd.scenario.timeline.BUSY_MS_MAX", 60_000)
    script = "echo a; n=0; while [ $n -lt 200000 ]; do n=$((n+1)); done; echo done; cat"
    desk.passes(f'spawn {script}\nwait-for "a"\nwait-idle 20ms\nassert-text "done"')


def test_a_masked_clock_does_not_keep_wait_idle_waiting(desk, monkeypatch):
    monkeypatch.setattr("soakd.scenario.timeline.BUSY_MS_MAX", 0)
    script = r"n=0; while sleep 0.01; do n=$((n+1)); printf '\r%s' $n; done"
    desk.passes(f"mask 0 0 1 20\nspawn {script}\nwait-idle 300ms")


def test_escape_is_not_read_together_with_the_next_key(desk):
    script = "stty raw -echo; echo ready; exec dd bs=99 count=1"
    desk.passes(f'spawn {script}\nwait-for "ready"\nkey escape j\nwait-for "1 byte"', size="70 5")


def test_a_long_text_is_typed_whole(desk):
    script = "stty raw -echo; echo ready; head -c 200000 | wc -c"
    desk.passes(f'spawn {script}\nwait-for "ready"\ntype "{"x" * 200_000}"\nwait-for "200000"')


@pytest.mark.parametrize(
    "flood",
    ["yes", "cat /dev/urandom", r'''yes "$(printf '\033[6n\033[?2026hx\033[65535b')"'''],
    ids=["lines", "noise", "queries"],
)
def test_a_flood_cannot_stall_the_timeout(desk, flood):
    result = desk.play(f'spawn {flood}\nwait-for "never on this screen"', timeout="300ms")
    assert result.exit_code == 3
    assert result.failures[0].message.startswith("timeout exceeded after ")


def test_output_past_the_limit_ends_the_scenario(desk, monkeypatch):
    monkeypatch.setattr(program, "OUTPUT_BYTES_MAX", 100_000)
    [failure] = desk.play('spawn yes\nwait-for "never"').failures
    assert (failure.kind, "100,000 bytes" in failure.message) == ("error", True)


@pytest.mark.parametrize(("starved_ms", "code"), [(0, 4), (500, 5)])
def test_a_golden_seen_a_moment_earlier_is_late_only_on_a_starved_machine(
    desk, monkeypatch, starved_ms, code
):
    readings = iter(range(100))
    monkeypatch.setattr(FrameLoop, "starved_ms", lambda _: next(readings) * starved_ms)
    start = 'spawn echo one; cat\nwait-for "one"\n'
    desk.passes(start + "wait-idle\ncapture a")
    assert desk.play(start + 'wait-idle\nbytes "two"\ncapture a').exit_code == code
    assert desk.play('bytes "other"\n' + start + "wait-idle\ncapture a").exit_code == 4


STUBBORN = """\
import os, signal, time
for number in (signal.SIGHUP, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
parent = os.getpid()
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
    with open("pids.new", "w") as file:
        file.write(f"{parent} {os.getpid()}")
    os.rename("pids.new", "pids")
    print("ready", flush=True)
time.sleep(100)
"""


def stubborn(desk):
    (desk.folder / "stubborn.py").write_text(STUBBORN)
    return f'spawn "{sys.executable}" -S stubborn.py\nwait-for "ready"\n'


def pids(desk):
    assert eventually((desk.folder / "pids").exists)
    return [int(pid) for pid in (desk.folder / "pids").read_text().split()]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
def test_no_child_outlives_its_scenario_not_even_a_daemon(desk):
    desk.passes(stubborn(desk))
    assert all(map(is_gone, pids(desk)))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")
def test_no_child_outlives_a_killed_soakd(desk):
    with desk.start(desk.write(stubborn(desk) + "sleep 50s")) as soakd:
        children = pids(desk)
        soakd.kill()
    assert eventually(lambda: all(map(is_gone, children)))


def test_a_program_that_moved_on_during_a_stall_is_late_and_makes_no_golden(desk):
    # The program stops this soakd across the moment of the capture. The answer to its query
    # tells it that the sleep has begun.
    script = (
        "stty -icanon -echo; until [ -s soakd.pid ]; do sleep 0.01; done; p=$(cat soakd.pid); "
        r"echo one; read line; printf '\033[5n'; head -c 4 >/dev/null; sleep 0.2; "
        "kill -STOP $p; sleep 3.2; echo two; kill -CONT $p; cat"
    )
    file = desk.write(f'spawn {script}\nwait-for "one"\nkey enter\nsleep 3s\ncapture a')
    with desk.start(file, "--update") as soakd:
        (desk.folder / "soakd.pid").write_text(str(soakd.pid))
    assert soakd.returncode == 5
    assert not desk.golden("a").exists()


@pytest.fixture
def settling_until_exit(monkeypatch):
    for name in ("SETTLE_QUIET_MS", "SETTLE_MS_MAX"):
        monkeypatch.setattr(f"soakd.scenario.timeline.{name}", 60_000)


@pytest.mark.parametrize(
    "check", ['assert-no-text "two"', 'assert-text "one"', 'wait-for "one"\nassert-no-text "two"']
)
def test_a_check_straight_after_input_sees_the_programs_answer(desk, settling_until_exit, check):
    script = r"stty -echo; printf one; read line; printf '\rtwo'"
    assert desk.play(f'spawn {script}\nwait-for "one"\nkey enter\n{check}').exit_code == 4


def test_a_check_straight_after_spawn_does_not_judge_a_blank_screen(desk, settling_until_exit):
    desk.passes("spawn echo hello\ncapture a")
    assert text_of(desk.golden("a")) == "hello"
    assert desk.play('spawn echo Loading\nwait-gone "Loading"').exit_code == 4


def test_a_screen_that_never_settles_is_judged_all_the_same(desk, monkeypatch):
    monkeypatch.setattr("soakd.scenario.timeline.SETTLE_MS_MAX", 50)
    desk.passes('spawn n=0; while sleep 0.01; do echo $((n+=1)); done\nassert-no-text "x"')


def test_a_crash_fails_the_scenario_unless_it_was_asserted(desk):
    body = 'spawn ulimit -c 0; echo ready; kill -SEGV $$\nwait-for "ready"\n'
    [failure] = desk.play(body + "wait-idle 50s").failures
    assert (failure.kind, failure.line) == ("mismatch", 3)
    assert failure.message == "the program crashed with SIGSEGV; assert-exit 139 would accept that"
    desk.passes(body + "assert-exit 139")


def test_a_daemon_serves_the_programs_that_follow_it(desk):
    start = "spawn trap '' HUP; sleep 100 >/dev/null 2>&1 & echo $! > pids\nassert-exit 0\n"
    desk.passes(start + "spawn kill -0 $(cat pids)\nassert-exit 0\n" * 2)
    assert sys.platform != "linux" or all(map(is_gone, pids(desk)))


def test_ended_programs_do_not_pile_up(desk, monkeypatch):
    counts = []

    def count(_loop):
        counts.append(len(psutil.Process().children()))
        return 0

    monkeypatch.setattr(FrameLoop, "starved_ms", count)
    desk.passes("spawn true\nassert-exit 0\n" * 12)
    assert counts[-1] - counts[0] < 6
