"""One game in its own process, with what a task needs in order to play it."""

import re
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from soakd.core.errors import Refusal
from soakd.core.options import nearest
from soakd.play.journal import Journal
from soakd.play.labels import Setup
from soakd.play.pads import Layout
from soakd.play.protocol import profile_of

_HARNESS = Path(__file__).parent


class Stage:
    def __init__(
        self, game: Any, setup: Setup, journal: Journal, emit: Callable[[object], None]
    ) -> None:
        self.game = game
        self.limits = setup.limits
        self.journal = journal
        # Sends a message ahead of the task's result, which a death would take with it.
        self.emit = emit
        self.profile = profile_of(game)
        self.layout = Layout(self.profile)
        # None until a snapshot has been put to the test.
        self.snapshots_are_exact = None if {"snapshot", "restore"} <= self.profile.parts else False
        self.steps = 0
        known = self.profile.switches if "configure" in self.profile.parts else []
        for name in setup.switches:
            if name not in known:
                raise Refusal("bad-option", f"the game has no switch {name}{nearest(name, known)}")
        if setup.switches:
            game.configure(setup.switches)

    def unseen_parts(self) -> dict[str, str] | None:
        """Parts that an adapter has never been able to read, and why. None if it cannot say."""
        return getattr(self.game, "soakd_unseen", {})


class GameFault(Exception):
    """A fault that an adapter has already classified."""

    def __init__(self, detector: str, location: str, detail: str) -> None:
        super().__init__(detail)
        self.detector, self.location, self.detail = detector, location, detail


def tick_error(message: str) -> GameFault:
    # Numbers in a message change from one occurrence to the next.
    return GameFault("tick_error", re.sub(r"[0-9]+", "N", message), message)


def _is_harness(filename: str) -> bool:
    path = Path(filename)
    is_host = path.parent == _HARNESS / "targets" and path.name.startswith("pygame")
    return is_host or path.parent == _HARNESS or filename == "<frozen runpy>"


def classify(error: BaseException) -> GameFault:
    """The fault that an exception stands for. Its location survives edits that move lines."""
    if isinstance(error, GameFault):
        return error
    if isinstance(error, SystemExit):
        code = error.code if isinstance(error.code, int) else int(error.code is not None)
        return GameFault("crash", f"exit:{code}", f"the game called exit({error.code!r})")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not _is_harness(frame.filename)]
    summary = "".join(traceback.format_exception_only(error))
    if not own and not isinstance(error, SyntaxError):
        raise Refusal(
            "bad-game",
            f"the game does not follow docs/game-targets.md: `{frames[-1].line}` "
            f"gave {summary.strip()}",
        ) from error
    last = (own or frames)[-1]
    location = f"{type(error).__name__}@{Path(last.filename).name}:{last.name}"
    return GameFault("panic", location, summary + "".join(traceback.format_list(own[-20:])))
