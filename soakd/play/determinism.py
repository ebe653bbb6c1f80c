"""The `nondeterminism` detector: the same pads in two processes, and in a new and a used game."""

import os
from itertools import zip_longest

from soakd.core.streams import Stream
from soakd.play.driver import Life
from soakd.play.findings import Hit, one_line
from soakd.play.labels import Label, Setup
from soakd.play.session import Session
from soakd.play.stage import Stage
from soakd.play.worker import Death, Worker

# The scene and digest after the reset and after each frame.
_Trail = list[tuple[str, int]]
_DETAILS = {
    "process": "two processes disagree on the same seed and input. Look for unseeded randomness, "
    "a clock, the order of a set, or hash() in the digest",
    "reuse": "a game that was played before differs from a new one, so reset leaves something",
}
# Python's allocator has a pool for each of these sizes. A bytes object adds a header to its length.
_POOL_LENGTHS = range(2, 480, 16)
_BALLAST_OBJECTS_MAX = 64
_ballast: list[bytes] = []


def _shift_addresses() -> None:
    """A set of objects is ordered by their addresses, which two like processes would share."""
    stream = Stream(os.getpid(), "ballast")
    for length in _POOL_LENGTHS:
        _ballast.extend(bytes(length) for _ in range(stream.below(_BALLAST_OBJECTS_MAX)))


def _trails_of(stage: Stage, lives: list[Life]) -> list[_Trail]:
    _shift_addresses()
    return [_trail_of(stage, life) for life in lives]


def _trail_of(stage: Stage, life: Life) -> _Trail:
    session = Session(stage, life.start, lambda hit: False, only="")
    trail = session.trail.copy()
    session.feed(life.pads, lambda: trail.append((session.frame.scene, session.digest())))
    return trail


def _repeat_their_samples(stage: Stage, lives: list[Life]) -> bool:
    _shift_addresses()
    for life in lives:
        session = Session(stage, life.start, lambda hit: False, only="")
        session.feed(life.pads)
        if session.pads != life.pads or session.trail != (life.samples or [])[: len(session.trail)]:
            return False
    return True


def compare_run(worker: Worker, setup: Setup, lives: list[Life]) -> Hit | None:
    """Usually all agrees, and one more play shows that; only a doubt needs the frame."""
    if (
        lives[0].samples
        and worker.twin().call(setup, _repeat_their_samples, [*lives, lives[0]]) is True
    ):
        return None
    return find_nondeterminism(worker, setup, lives)


def find_nondeterminism(worker: Worker, setup: Setup, lives: list[Life]) -> Hit | None:
    worker.twin().start()
    here = worker.call(setup, _trails_of, [*lives, lives[0]])
    there = worker.twin().call(setup, _trails_of, lives)
    if isinstance(here, Death) or isinstance(there, Death):
        # A death on pads that a run survived has its own detector, and will be unconfirmed.
        return next(reply.hit for reply in (here, there) if isinstance(reply, Death))
    for life, ours, theirs in zip(lives, here, there, strict=False):
        if ours != theirs:
            return _hit("process", life, ours, theirs)
    return _hit("reuse", lives[0], here[0], here[-1]) if here[0] != here[-1] else None


def _hit(location: str, life: Life, first: _Trail, second: _Trail) -> Hit:
    frame = next(at for at, (a, b) in enumerate(zip_longest(first, second)) if a != b)
    scene = first[frame - 1][0] if frame else Label.parse(life.start.label).scene
    # What a reset leaves behind may have been done at any time in the life before.
    pads = life.pads if location == "reuse" else life.pads[:frame]
    return Hit("nondeterminism", one_line(scene), location, _DETAILS[location], life.start, pads, 0)
