"""Time for a pygame program: it passes when the game waits or draws, and costs nothing."""

import sys
import time
from collections.abc import Callable
from typing import Any

import pygame

from soakd.core.virtual import EPOCH_START_SECONDS

FRAME_MS = 1000 / 60
# A loop that only reads the clock is waiting for it.
READS_PER_FRAME_MAX = 1000


class VirtualClock:
    def __init__(self) -> None:
        self.now_ms = 0.0
        self._frame_began_ms = 0.0
        self._reads = 0
        self._sound = _Sound()
        # By event type: the event, when it is due, its period, and how many are left (0: no end).
        self._timers: dict[int, tuple[pygame.event.Event, float, int, int]] = {}

    def end_frame(self) -> None:
        if self.now_ms == self._frame_began_ms:
            self.wait(FRAME_MS)
        self._frame_began_ms, self._reads = self.now_ms, 0

    def read_ms(self) -> float:
        self._reads += 1
        if self._reads > READS_PER_FRAME_MAX:
            self.wait(0.01)
        return self.now_ms

    def wait(self, milliseconds: float) -> int:
        self.now_ms += max(0, milliseconds)
        self._sound.end()
        for kind, (event, due_ms, period_ms, left) in list(self._timers.items()):
            while kind in self._timers and due_ms <= self.now_ms and pygame.display.get_init():
                pygame.event.post(event)
                due_ms, left = due_ms + period_ms, left - 1
                self._timers[kind] = event, due_ms, period_ms, left
                if left == 0:
                    del self._timers[kind]
        return int(milliseconds)

    def _sleep(self, seconds: float) -> None:
        self.wait(seconds * 1000)

    def _set_timer(self, event: Any, millis: int, loops: int = 0) -> None:
        event = pygame.event.Event(event) if isinstance(event, int) else event
        self._timers.pop(event.type, None)
        if millis > 0:
            self._timers[event.type] = event, self.now_ms + millis, millis, loops

    def install(self) -> None:
        patched: Any = pygame
        patched.time.Clock = patched.Clock = type("Clock", (_Clock,), {"time": self})
        patched.time.get_ticks = lambda: int(self.read_ms())
        patched.time.wait = patched.time.delay = self.wait
        patched.time.set_timer = self._set_timer
        _replace("sleep", self._sleep)
        for name, zero in (("time", EPOCH_START_SECONDS), ("monotonic", 0), ("perf_counter", 0)):
            _replace(name, lambda zero=zero: zero + self.read_ms() / 1000)
            _replace(f"{name}_ns", lambda zero=zero: int(zero * 1e9) + int(self.read_ms() * 1e6))
        if pygame.mixer:
            self._sound.install()


class _Sound:
    """SDL plays in real time, so all is cut off when virtual time passes, with its end events."""

    def __init__(self) -> None:
        self._is_music_due_to_end = False

    def install(self) -> None:
        mixer: Any = pygame.mixer
        real_play = mixer.music.play

        def play(loops: int = 0, *arguments: Any, **keywords: Any) -> None:
            real_play(loops, *arguments, **keywords)
            self._is_music_due_to_end = loops >= 0

        mixer.music.play = play
        mixer.get_busy = mixer.music.get_busy = lambda: False

    def end(self) -> None:
        if pygame.mixer and pygame.mixer.get_init():
            pygame.mixer.stop()
            if self._is_music_due_to_end:
                self._is_music_due_to_end = False
                pygame.mixer.music.stop()


def _replace(name: str, virtual: Callable[..., object]) -> None:
    """For the game only: asyncio, threading and their like need the real thing."""
    real = getattr(time, name)

    def either(*arguments: object) -> object:
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        return (real if caller in sys.stdlib_module_names else virtual)(*arguments)

    setattr(time, name, either)


class _Clock:
    time: VirtualClock

    def __init__(self) -> None:
        self._ticked_ms = self.time.now_ms
        self._elapsed_ms = self._worked_ms = 0

    def tick(self, framerate: float = 0) -> int:
        self._worked_ms = int(self.time.now_ms) - int(self._ticked_ms)
        if framerate:
            self.time.wait(self._ticked_ms + 1000 / framerate - self.time.now_ms)
        self._elapsed_ms = int(self.time.now_ms) - int(self._ticked_ms)
        self._ticked_ms = self.time.now_ms
        return self._elapsed_ms

    tick_busy_loop = tick

    def get_time(self) -> int:
        return self._elapsed_ms

    def get_rawtime(self) -> int:
        return self._worked_ms

    def get_fps(self) -> float:
        return 1000 / self._elapsed_ms if self._elapsed_ms else 0.0
