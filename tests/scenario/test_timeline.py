"""The timeline and the frame loop, on a clock that the test moves."""

from contextlib import ExitStack, closing

import pytest

from soakd.scenario.goldens import Goldens
from soakd.scenario.judge import Judge
from soakd.scenario.loading import check
from soakd.scenario.loop import Clock, FrameLoop
from soakd.scenario.parser import parse
from soakd.scenario.results import Abort
from soakd.scenario.terminal import Terminal
from soakd.scenario.timeline import Timeline
from tests.scenario.desk import pixels

BLINK = r"""bytes "\e[5 q"
sleep 250ms
capture on
sleep 500ms
capture off
assert-cell-at on 0 0 cursor-bar-at
assert-cell-at off 0 0 cell-empty"""


class HandClock(Clock):
    """Its first sleep lasts `stall_ms` too long."""

    def __init__(self, stall_ms=0):
        super().__init__()
        self.ms, self.stall_ms = 0, stall_ms

    def now_ms(self):
        return self.ms

    real_ms = now_ms

    def sleep_until(self, moment_ms):
        if moment_ms > self.ms:
            self.ms, self.stall_ms = moment_ms + self.stall_ms, 0


@pytest.fixture
def stage(tmp_path):
    with ExitStack() as resources:

        def build(body, stall_ms=0, timeout_ms=60_000):
            steps = check(parse(f"size 9 2\ntimeout 1s\n{body}")).steps
            terminal = resources.enter_context(closing(Terminal(9, 2)))
            loop = FrameLoop(terminal, HandClock(stall_ms), timeout_ms)
            judge = Judge(steps, Goldens(tmp_path / "golden", tmp_path / "out", ""), True)
            judge.prepare()
            resources.callback(judge.finish)
            return loop, Timeline(steps, loop, judge, None), judge

        yield build


def test_future_directives_are_held_and_overdue_ones_fire_in_one_tick(stage):
    loop, timeline, _ = stage('bytes "a"\nsleep 100\nbytes "b"\nsleep 100\nbytes "c"\nsleep 100')
    seen = []
    for loop.clock.ms in (0, 99, 299, 300):
        timeline.tick()
        seen.append((loop.screen().text, timeline.is_done))
    assert seen == [("a", False), ("a", False), ("abc", False), ("abc", True)]


def test_no_directives_are_done_at_the_first_tick(stage):
    _, timeline, _ = stage("")
    assert not timeline.is_done
    timeline.tick()
    assert timeline.is_done


def test_sleep_until_flip_ends_with_the_timer(stage):
    loop, timeline, _ = stage('sleep 70\nbytes "\\e[1 q"\nsleep 30\nsleep-until-flip')
    loop.run(timeline)
    assert (loop.clock.ms, loop.blink.is_lit) == (570, False)


@pytest.mark.parametrize("output", [r"\e[2 q", r"\e[1 q\e[?25l"])
def test_sleep_until_flip_fails_when_nothing_blinks(stage, output):
    loop, timeline, _ = stage(f'bytes "{output}"\nsleep-until-flip')
    with pytest.raises(Abort, match="blink is not armed"):
        loop.run(timeline)


def test_sleep_until_flip_gives_up_after_two_periods(stage):
    loop, timeline, _ = stage('bytes "\\e[1 q"\nsleep-until-flip', stall_ms=600)
    with pytest.raises(Abort) as caught:
        loop.run(timeline)
    assert caught.value.kind == "late"


@pytest.mark.parametrize(("stall_ms", "kinds"), [(240, []), (300, ["late"]), (5000, ["late"])])
def test_a_stall_makes_a_capture_late_and_never_wrong(stage, stall_ms, kinds):
    loop, timeline, judge = stage(BLINK, stall_ms)
    loop.run(timeline)
    assert [failure.kind for failure in judge.finish()] == kinds


def test_a_stall_is_harmless_while_nothing_moves(stage):
    loop, timeline, judge = stage('bytes "a"\nsleep 100\ncapture a', stall_ms=5000)
    loop.run(timeline)
    assert judge.finish() == []


def test_sleeps_count_towards_the_timeout(stage):
    loop, timeline, _ = stage("sleep 600\nsleep 600", timeout_ms=1000)
    with pytest.raises(Abort, match="timeout exceeded after 1000ms"):
        loop.run(timeline)


def test_a_capture_is_not_drawn_a_second_time(stage):
    loop, timeline, _ = stage('bytes "a"\ncapture a\nsleep 100\ncapture same')
    loop.run(timeline)
    assert loop.timings.count == 1


def test_virtual_time_gives_the_pixels_of_real_time(desk):
    desk.play(BLINK, update=True, virtual=False)
    assert desk.play(BLINK, virtual=True).exit_code == 0
    assert pixels(desk.golden("on")).any() and not pixels(desk.golden("off")).any()


def test_virtual_time_does_not_wait_and_keeps_the_timeout(desk):
    assert desk.play("sleep 3600s", timeout="7200s").exit_code == 0
    assert desk.play("sleep 3600s", timeout="3599s").exit_code == 3


def test_a_sleep_takes_real_time_and_starts_no_process(desk, monkeypatch):
    monkeypatch.delattr("subprocess.Popen")
    assert desk.passes("sleep 50ms", virtual=False).seconds >= 0.05
