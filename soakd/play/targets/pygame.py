"""An unmodified pygame program as a game. Each reset starts it afresh, in a fork."""

import importlib.util
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from soakd.core.documents import parse_toml, read_text
from soakd.core.errors import Refusal, missing_extra
from soakd.play.processes import die_with_parent
from soakd.play.targets.pygame_notes import NOTES_SUFFIX, Notes, Program, key_names_in
from soakd.play.targets.remote import RemoteGame
lazy from soakd.play.targets.pygame_host import host

NOTES_BYTES_MAX = 4 * 1024 * 1024


class PygameGame(RemoteGame):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program
        self._pid = 0
        self._home = ""
        # The expressions that have had no value yet, and why. None before the first frame.
        self.soakd_unseen: dict[str, str] | None = None
        self.declare(program.notes.declaration())

    def reset(self, scene: str, seed: int) -> str | None:
        self.close()
        self._home = tempfile.mkdtemp()
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        if (pid := os.fork()) == 0:
            try:
                die_with_parent()
                os.close(requests)
                os.close(replies)
                host(self._program, seed, self._home, their_input, their_output)
            finally:
                os._exit(1)
        self._pid = pid
        os.close(their_input)
        os.close(their_output)
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        self._replies_due = 0
        if self._take(self._receive()):
            cause = "it ended before it showed a frame with display.flip or display.update"
            raise Refusal("bad-target", f"cannot play {self._program.name}: {cause}")
        return None

    def _take(self, view: dict[str, Any]) -> bool | str:
        if "refusal" in view:
            raise Refusal("bad-target", str(view["refusal"]))
        if "unseen" in view and self.soakd_unseen != {}:
            now = view["unseen"]
            self.soakd_unseen = {
                part: now[part] for part in self.soakd_unseen or now if part in now
            }
        return super()._take(view)

    def _exit_code(self) -> int:
        pid, self._pid = self._pid, 0
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def close(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            self._exit_code()
        if self._home:
            with suppress(OSError):
                self._requests.close()
            self._replies.close()
            shutil.rmtree(self._home, ignore_errors=True)


def _locate(name: str) -> tuple[Path, bool]:
    """The program's file, and whether it is run as a module."""
    if name.endswith(".py") or "/" in name or Path(name).is_file():
        if not Path(name).is_file():
            raise Refusal("bad-target", f"there is no file {name}")
        return Path(name).absolute(), False
    sys.path.insert(0, os.getcwd())
    try:
        spec = importlib.util.find_spec(name)
    except Exception as error:
        raise Refusal("bad-target", f"cannot find the module {name}: {error}") from None
    if spec is None or spec.origin is None:
        raise Refusal("bad-target", f"there is no file or module {name}")
    return Path(spec.origin), True


def load_pygame(name: str) -> Callable[[], PygameGame]:
    os.environ.update(
        SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1"
    )
    try:
        from soakd.play.targets.pygame_host import check_notes
        from soakd.play.targets.pygame_input import KEY_CODES
    except ImportError:
        raise missing_extra("pygame") from None
    path, is_module = _locate(name)
    # An installed module's own folder is no place for a user's file.
    places = [path.with_suffix(NOTES_SUFFIX), *([Path(name + NOTES_SUFFIX)] if is_module else [])]
    beside = next((place for place in places if place.is_file()), None)
    try:
        notes = msgspec.convert(
            parse_toml(read_text(beside, NOTES_BYTES_MAX)) if beside else {}, Notes
        )
        notes.choose_keys(key_names_in(path) & KEY_CODES.keys())
        check_notes(notes)
    except (OSError, ValueError, SyntaxError, msgspec.ValidationError, Refusal) as error:
        cause = getattr(error, "message", error)
        raise Refusal("bad-target", f"cannot use {beside or path}: {cause}") from None
    return partial(PygameGame, Program(name, path, is_module, notes))
