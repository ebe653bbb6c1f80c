"""The terminal's one frame loop: wait, read the program, blink, tick the script, draw."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from PIL import Image

from soakd.core.clock import wall_seconds
from soakd.scenario import scheduling
from soakd.scenario.blink import Blink
from soakd.scenario.program import READ_BYTES, Program
from soakd.scenario.recording import Film, Timings
from soakd.scenario.renderer import render
from soakd.scenario.results import Abort
from soakd.scenario.screen import Screen
from soakd.scenario.terminal import Terminal

FRAME_PERIOD_MS = 1000 / 60
# However much a program writes, the timeout and the script get a turn this often.
READ_SLICE_MS = 10
STOP_POLL_MS = 100
# A program that never ends its synchronized update is shown anyway.
MID_UPDATE_MS_MAX = 1000
RECENT_FRAMES_MAX = 16


class Clock:
    """Milliseconds since the scenario began."""

    def __init__(self) -> None:
        self._origin_seconds = wall_seconds()

    def real_ms(self) -> float:
        return (wall_seconds() - self._origin_seconds) * 1000

    def now_ms(self) -> float:
        return self.real_ms()

    def sleep_until(self, moment_ms: float) -> None:
        """May return early."""
        if (duration_ms := moment_ms - self.now_ms()) > 0:
            time.sleep(min(duration_ms, STOP_POLL_MS) / 1000)


class VirtualClock(Clock):
    """Moves only when it is waited on, and then at once."""

    def __init__(self) -> None:
        super().__init__()
        self._now_ms = 0.0

    def now_ms(self) -> float:
        return self._now_ms

    def sleep_until(self, moment_ms: float) -> None:
        self._now_ms = max(self._now_ms, moment_ms)


class Interrupted(Exception):
    """The suite was told to stop."""


class Script(Protocol):
    @property
    def is_done(self) -> bool: ...

    @property
    def wake_ms(self) -> float:
        """When it next wants a tick, if nothing else happens."""

    def tick(self) -> None: ...


class Frame(NamedTuple):
    screen: Screen
    is_cursor_lit: bool
    picture: Image.Image


class FrameLoop:
    """There are two times. One is the clock's. The timeline's, which the cursor blinks by, follows
    it, but stays at `due_ms` until the script has done what is due then. So a slow machine changes
    when things happen and never their order."""

    def __init__(
        self,
        terminal: Terminal,
        clock: Clock,
        timeout_ms: int,
        should_stop: Callable[[], bool] = lambda: False,
        film: Film | None = None,
    ) -> None:
        self.terminal = terminal
        self.clock = clock
        self.film = film
        self.blink = Blink()
        self.timings = Timings()
        self.program: Program | None = None
        self.last_output_ms = -math.inf
        self.is_drained = True
        self._overslept_ms = 0.0
        self.recent_frames: deque[Image.Image] = deque(maxlen=RECENT_FRAMES_MAX)
        # On the timeline: when the current directive began, and when it ends.
        self.began_ms = 0
        self.due_ms: float = 0
        # How far the clock is ahead of the timeline.
        self.slip_ms = 0.0
        self._timeout_ms = timeout_ms
        self._should_stop = should_stop
        self._screen: Screen | None = None
        # The screen's pictures, by whether the cursor is lit.
        self._phases: dict[bool, Image.Image] = {}
        self._read_ms = 0.0
        self._frame: Frame | None = None
        self._next_frame_ms = 0.0
        self._held_until_ms = 0.0

    def timeline_ms(self) -> float:
        return min(self.clock.now_ms() - self.slip_ms, self.due_ms)

    def starved_ms(self) -> float:
        """A running total of the time that this loop and the program were kept off the CPU."""
        queued_ms = scheduling.queued_ms(self.program.root_pid) if self.program else 0.0
        return self._overslept_ms + queued_ms

    def feed(self, data: bytes) -> None:
        # In pieces, because a few bytes can ask the terminal for a lot of work.
        for start in range(0, len(data), READ_BYTES):
            self.terminal.feed(data[start : start + READ_BYTES])
            self.enforce_limits()
        self.terminal.end_update()
        self._changed()

    def resize(self, columns: int, rows: int) -> None:
        if self.program:
            self.program.resize(columns, rows)
        self.terminal.resize(columns, rows)
        self._changed()

    def screen(self) -> Screen:
        if self._screen is None:
            started_ms = self.clock.real_ms()
            self._screen = self.terminal.screen()
            self._read_ms = self.clock.real_ms() - started_ms
        return self._screen

    def frame(self) -> Frame:
        """The terminal as it is now. No state is drawn twice, so a capture is also a frame."""
        if self._frame is None or self._is_stale():
            screen, is_lit = self.screen(), self.blink.is_lit
            at_ms, started_ms = self.clock.now_ms(), self.clock.real_ms()
            if is_lit not in self._phases:
                self._phases[is_lit] = render(screen, is_lit)
            self._frame = Frame(screen, is_lit, self._phases[is_lit])
            self.timings.add(at_ms, self._read_ms, self.clock.real_ms() - started_ms)
            self._read_ms, self._next_frame_ms = 0.0, at_ms + FRAME_PERIOD_MS
            if self.program:
                self.recent_frames.append(self._frame.picture)
            if self.film:
                self.film.add(at_ms, self._frame.picture)
        return self._frame

    def run(self, script: Script) -> None:
        while not script.is_done:
            self._wait(min(self._next_work_ms(script), self._timeout_ms))
            updates_begun = self.terminal.updates_begun
            self._read_program()
            self.enforce_limits()
            # The frame before an update is whole, and with no pause between two, the only chance.
            is_new_update = self.terminal.updates_begun != updates_begun
            self._limit_update(is_new_update)
            self.blink.tick(self.timeline_ms())
            if is_new_update or not self.terminal.is_mid_update:
                script.tick()
                if script.is_done or self.clock.now_ms() >= self._next_frame_ms:
                    self.frame()

    def enforce_limits(self) -> None:
        if self._should_stop():
            raise Interrupted
        if (now_ms := max(self.clock.now_ms(), self.clock.real_ms())) >= self._timeout_ms:
            raise Abort("timeout", f"timeout exceeded after {now_ms:.0f}ms")

    def _changed(self) -> None:
        self._screen, self._phases = None, {}
        self.blink.follow(self.terminal.cursor(), self.began_ms)

    def _is_stale(self) -> bool:
        frame = self._frame
        return (
            frame is None
            or frame.screen is not self._screen
            or frame.is_cursor_lit != self.blink.is_lit
        )

    def _limit_update(self, is_new: bool) -> None:
        if is_new:
            self._held_until_ms = self.clock.now_ms() + MID_UPDATE_MS_MAX
        is_over = self.program is not None and self.program.is_over
        if self.terminal.is_mid_update and (is_over or self.clock.now_ms() >= self._held_until_ms):
            self.terminal.end_update()
            self._changed()

    def _next_work_ms(self, script: Script) -> float:
        if self.terminal.is_mid_update:
            return self._held_until_ms
        moments = [script.wake_ms]
        if self._is_stale():
            moments.append(self._next_frame_ms)
        if self.blink.is_armed and self.blink.next_flip_ms <= self.due_ms:
            moments.append(self.blink.next_flip_ms + self.slip_ms)
        return min(moments)

    def _wait(self, until_ms: float) -> None:
        if self.program is None:
            self.clock.sleep_until(until_ms)
            return
        started_ms = self.clock.now_ms()
        duration_ms = min(max(0.0, until_ms - started_ms), STOP_POLL_MS)
        self.program.wait(duration_ms / 1000)
        # A frame's worth is the kernel's ordinary slack.
        excess_ms = self.clock.now_ms() - started_ms - duration_ms - FRAME_PERIOD_MS
        self._overslept_ms += max(0.0, excess_ms)

    def _read_program(self) -> None:
        if self.program is None:
            return
        slice_end_ms = self.clock.now_ms() + READ_SLICE_MS
        has_read, self.is_drained = False, False
        while not has_read or self.clock.now_ms() < slice_end_ms:
            if not (data := self.program.read()):
                self.is_drained = True
                break
            self.terminal.feed(data)
            has_read = True
        if has_read:
            self.last_output_ms = self.clock.now_ms()
            self._changed()
