"""Runs a pygame program in this process, stopping it at each frame to ask for the next pad.

The process belongs to one life of the game and then exits, so it may patch whatever it likes.
"""

import base64
import io
import os
import pkgutil
import random
import runpy
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy
import pygame
import xxhash
from pygame._sdl2 import video

from soakd.core.errors import SoakdError
from soakd.core.streams import Stream
from soakd.play.pads import parse_spans
from soakd.play.protocol import fingerprint
from soakd.play.stage import classify
from soakd.play.targets.pygame_clock import VirtualClock
from soakd.play.targets.pygame_input import Input, key_code
from soakd.play.targets.pygame_notes import Notes, Program

# A loop that keeps asking for events and never draws, as a pause often does, has frames too.
POLLS_PER_FRAME_MAX = 64
_NEVER_REPLACED = {"__main__", "soakd", "pygame", *sys.builtin_module_names}
_CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "digest": fingerprint,
    "over": bool,
    "scene": str,
    "holder": str,
    "position": lambda point: None if point is None else [float(axis) for axis in point],
    "values": lambda values: {name: [float(n) for n in each] for name, each in values.items()},
}


def check_notes(notes: Notes) -> None:
    for key in notes.keys + notes.last_resorts:
        key_code(key)
    for text in notes.expressions().values():
        compile(text, text, "eval")
    notes.layout().expand(parse_spans(notes.startup))


class _Host:
    def __init__(self, notes: Notes, requests: int, replies: int) -> None:
        self._requests, self._replies = os.fdopen(requests, "rb"), os.fdopen(replies, "wb")
        self._expressions = {
            name: compile(text, text, "eval") for name, text in notes.expressions().items()
        }
        self._startup = deque(notes.layout().expand(parse_spans(notes.startup)))
        self._pads: deque[int] = deque()
        self._input = Input(notes)
        self._clock = VirtualClock()
        self._screen: Callable[[], pygame.Surface | None] = pygame.display.get_surface
        self._polls = 0
        self._view: dict[str, object] = {"digest": None, "scene": "main", "holder": "other"}

    def install(self) -> None:
        self._input.install()
        self._clock.install()
        patched: Any = pygame
        real_flip = pygame.display.flip

        def flip(*_: object, **__: object) -> None:
            if pygame.display.get_surface() is None:
                # For its error.
                real_flip()
            self._show(pygame.display.get_surface)

        patched.display.flip = patched.display.update = flip
        for name in ("get", "poll", "pump", "peek"):
            setattr(pygame.event, name, self._counted(getattr(pygame.event, name)))
        patched.event.wait = self._wait
        if hasattr(pygame, "Window"):
            flips = {"flip": lambda window: self._show(window.get_surface)}
            patched.Window = type("Window", (pygame.Window,), flips)
        presents = {"present": lambda renderer: self._show(renderer.to_surface)}
        patched._sdl2.Renderer = type("Renderer", (video.Renderer,), presents)
        patched._sdl2.video.Renderer = patched._sdl2.Renderer

    def _show(self, screen: Callable[[], pygame.Surface | None]) -> None:
        self._screen = screen
        self.end_frame()

    def _counted(self, poll: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: Any, **keywords: Any) -> Any:
            self._polls += 1
            if self._polls > POLLS_PER_FRAME_MAX:
                self.end_frame()
                # Having shown that it does not draw, the loop gets a frame every few polls.
                self._polls = POLLS_PER_FRAME_MAX - 4
            return poll(*arguments, **keywords)

        return counted

    def _wait(self, timeout: int = 0) -> Any:
        ends_ms = self._clock.now_ms + timeout
        while (event := pygame.event.poll()).type == pygame.NOEVENT:
            if timeout and self._clock.now_ms >= ends_ms:
                break
            self.end_frame()
        return event

    def end_frame(self) -> None:
        self._polls = 0
        self._clock.end_frame()
        if not self._startup:
            self._look()
            if self._view.get("over"):
                self.finish(self._view)
            self._reply(self._view)
        while not self._startup and not self._pads:
            self._serve(self._requests.readline())
        screen = self._screen()
        pad = (self._startup or self._pads).popleft()
        self._input.apply(pad, screen.get_size() if screen else (1, 1), self._clock.now_ms)

    def _serve(self, line: bytes) -> None:
        if not line:
            os._exit(0)
        request = msgspec.json.decode(line)
        if request["do"] == "step":
            self._pads.extend(request["pads"])
            return
        picture = io.BytesIO()
        if screen := self._screen():
            pygame.image.save(screen, picture, "picture.bmp")
        self._reply({"result": base64.b64encode(picture.getvalue()).decode()})

    def _look(self) -> None:
        names = _variables_in_scope() if self._expressions else {}
        seen, unseen = {}, {}
        for name, code in self._expressions.items():
            try:
                seen[name] = _CONVERSIONS[name](eval(code, names))
            except Exception as error:
                # The expression is no part of the game, so this is never the game's panic.
                unseen[name] = f"`{code.co_filename}` gives {type(error).__name__}: {error}"
        screen: Any = self._screen()
        if "digest" not in seen and screen:
            seen["digest"] = xxhash.xxh3_64_intdigest(screen.get_buffer())
        self._view |= seen | {"unseen": unseen}

    def _reply(self, message: dict[str, object]) -> None:
        self._replies.write(msgspec.json.encode(message) + b"\n")
        self._replies.flush()

    def finish(self, message: dict[str, object]) -> NoReturn:
        self._reply(message)
        os._exit(0)

    def game_over(self) -> NoReturn:
        self.finish(self._view | {"over": True})


def _variables_in_scope() -> dict[str, Any]:
    """The globals and locals of the game's functions that are running; the innermost win."""
    frames = []
    frame: Any = sys._getframe()
    while frame.f_globals.get("__name__") != "runpy":
        if not frame.f_globals.get("__name__", "").startswith("soakd."):
            frames.append(frame)
        frame = frame.f_back
    names: dict[str, Any] = {}
    for frame in reversed(frames):
        names |= frame.f_globals
    for frame in reversed(frames):
        names |= frame.f_locals
    return names


def _seed_everything(seed: int) -> None:
    """Also the generators that the game asks to have seeded from the system."""
    stream = Stream(seed, "pygame")
    real_seed, real_default_rng = random.Random.seed, numpy.random.default_rng

    def seed_one(generator: random.Random, a: Any = None, version: int = 2) -> None:
        real_seed(generator, stream.below(2**53) if a is None else a, version)

    patched: Any = random
    patched.Random.seed = seed_one
    patched.seed = patched._inst.seed
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    real_numpy_seed, patched = numpy.random.seed, numpy.random
    patched.seed = lambda seed=None: real_numpy_seed(stream.below(2**32) if seed is None else seed)
    numpy.random.default_rng = lambda seed=None: real_default_rng(
        stream.below(2**53) if seed is None else seed
    )


def _import_first_from(folder: Path) -> None:
    """A game's own compression.py must not lose to a module that soakd happens to have loaded."""
    sys.path.insert(0, str(folder))
    own = {module.name for module in pkgutil.iter_modules([folder])} - _NEVER_REPLACED
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        del sys.modules[name]


def host(program: Program, seed: int, home: str, requests: int, replies: int) -> NoReturn:
    os.environ["HOME"] = home
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
        os.environ.pop(name, None)
    stand_in = _Host(program.notes, requests, replies)
    stand_in.install()
    _seed_everything(seed)
    sys.argv = [str(program.path), *program.notes.arguments]
    try:
        if program.notes.directory:
            os.chdir(program.path.parent / program.notes.directory)
        if program.is_module:
            runpy.run_module(program.name, run_name="__main__", alter_sys=True)
        else:
            _import_first_from(program.path.parent)
            runpy.run_path(str(program.path), run_name="__main__")
    except SystemExit as exit:
        if exit.code:
            print(exit.code, file=sys.stderr)
            os._exit(exit.code if isinstance(exit.code, int) else 1)
    except SoakdError as error:
        stand_in.finish({"refusal": error.message})
    except Exception as error:
        if isinstance(error, pygame.error) and "video driver (dummy)" in str(error):
            stand_in.finish({"refusal": f"the game cannot run without a display: {error}"})
        fault = classify(error)
        stand_in.finish({"panic": fault.location, "detail": fault.detail})
    stand_in.game_over()
