"""Experiments on a session: is it really stuck, and can its snapshots be trusted?"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product, repeat
from operator import eq

from soakd.core.errors import SoakdError
from soakd.core.streams import Stream
from soakd.play.detectors import Alarm
from soakd.play.pads import AXIS_MAX, Layout
from soakd.play.policies import taps
from soakd.play.session import Mark, Session

DISTINCT_PADS_MIN = 3
HOLD_FRAMES = 120
GLANCE_FRAMES = 45
PAIRS_MAX = 400
POINTER_GRID = 16
SNAPSHOT_TEST_FRAMES = 60


def _escapes(layout: Layout, *, is_thorough: bool) -> Iterator[list[int]]:
    """Ways out, the likeliest first: taps, holds, one button after or with another, clicks."""
    rest = [0] * len(layout.axes)
    pushes = [
        layout.with_levels([*rest[:axis], level])
        for axis in range(len(rest))
        for level in (1, AXIS_MAX)
    ]
    singles = layout.buttons + pushes
    yield from (taps(pad) for pad in singles)
    yield from ([pad] * (HOLD_FRAMES if is_thorough else 6) + [0] for pad in singles)
    if not is_thorough:
        return
    for first, second in islice(product(layout.buttons, repeat=2), PAIRS_MAX):
        yield taps(first, second) if layout.exclusive else taps(first, second, first | second)
    if len(layout.axes) == 2:
        # Two axes may be a pointer, and the way out a button somewhere on the screen.
        levels = [AXIS_MAX * (2 * n + 1) // (2 * POINTER_GRID) for n in range(POINTER_GRID)]
        click = layout.masks.get("mouse_left", 0)
        for point in map(layout.with_levels, product(levels, repeat=2)):
            yield [point, point | click, point]


def digests_along(session: Session, pads: list[int]) -> list[int]:
    digests: list[int] = []
    session.feed(pads, lambda: digests.append(session.digest()))
    return digests


def looks_frozen(session: Session) -> bool:
    if len(session.pads) - session.still_since < session.stage.limits.softlock_frames:
        return False
    layout = session.stage.layout
    possible = DISTINCT_PADS_MIN if layout.axes else len(layout.buttons) + 1
    return len(set(session.pads[session.still_since :])) >= min(DISTINCT_PADS_MIN, possible)


def try_to_escape(session: Session, since: int, *, is_thorough: bool = True) -> None:
    """Reports a softlock unless some input changes the digest."""
    frames, frozen = len(session.pads), session.digest()
    for pads in _escapes(session.stage.layout, is_thorough=is_thorough):
        if any(digest != frozen for digest in digests_along(session, pads)) or session.has_ended:
            session.still_since = len(session.pads)
            return
    if not _ignores_last_resorts(session, repeat(frozen)):
        session.still_since = len(session.pads)
        return
    detail = "nothing moves, and no tap, hold or pair of buttons changes that"
    session.report("softlock", Alarm(session.stuck_location(), detail, since), frames)


def _ignores_last_resorts(session: Session, expected: Iterable[int]) -> bool:
    """These buttons may close a menu, or may quit the game, which is no way out."""
    pads = [pad for mask in session.stage.layout.last_resorts for pad in (mask, 0, 0, 0)]
    digests = digests_along(session, pads)
    if session.frame.is_over:
        digests.pop()
    return not session.has_failed and all(map(eq, digests, expected, strict=False))


def check_frozen(session: Session, window_frames: int, *, is_thorough: bool = True) -> None:
    """Reports a softlock if the game stands still from here on, left alone and then prodded."""
    since, frozen = len(session.pads), session.digest()
    for _ in range(0, window_frames, GLANCE_FRAMES):
        session.feed([0] * GLANCE_FRAMES)
        if session.has_ended or session.digest() != frozen:
            return
    try_to_escape(session, since, is_thorough=is_thorough)


def check_responsive(session: Session, window_frames: int, *, is_thorough: bool = True) -> None:
    """Reports the game as stuck if its next frames are the same with input as without.

    The session is left anywhere.
    """
    mark = trusted_mark(session)
    if mark.snapshot and _answers_at_once(session, mark):
        return
    alone = digests_along(session, [0] * window_frames)
    if session.has_ended:
        return
    if len(set(alone)) == 1:
        try_to_escape(session, mark.frames + 1, is_thorough=is_thorough)
        return
    alarm = Alarm(session.stuck_location(), "things move, but no input changes what happens")
    escapes = list(chain.from_iterable(_escapes(session.stage.layout, is_thorough=is_thorough)))
    for first in range(0, len(escapes), window_frames):
        # Repeated to fill the window: a game may take input again only late in it.
        pads = (escapes[first:] * (window_frames // len(escapes[first:]) + 1))[:window_frames]
        session.go_to(mark)
        for at in range(0, window_frames, GLANCE_FRAMES):
            span = slice(at, at + GLANCE_FRAMES)
            if digests_along(session, pads[span]) != alone[span]:
                return
    if session.stage.layout.last_resorts:
        session.go_to(mark)
        if not _ignores_last_resorts(session, alone):
            return
    session.report("unresponsive", alarm, mark.frames)


def _answers_at_once(session: Session, mark: Mark) -> bool:
    """The usual case, and it takes few frames. If not, the session is back at the mark."""
    prods = chain.from_iterable(_escapes(session.stage.layout, is_thorough=False))
    pads = list(islice(prods, GLANCE_FRAMES))
    prodded = digests_along(session, pads)
    session.go_to(mark)
    if digests_along(session, [0] * len(pads)) != prodded:
        return True
    session.go_to(mark)
    return False


def trusted_mark(session: Session) -> Mark:
    """A mark of this moment. It has a snapshot only if the game's snapshots passed their test."""
    stage = session.stage
    if stage.snapshots_are_exact is None:
        here = session.mark(with_snapshot=False)
        stage.snapshots_are_exact = _snapshot_is_exact(session)
        if not stage.snapshots_are_exact:
            session.go_to(here)
    return session.mark(with_snapshot=stage.snapshots_are_exact)


def _snapshot_is_exact(session: Session) -> bool:
    """Twice, because a snapshot that shares state with the game is right only the first time."""
    stream, buttons = Stream(0, "snapshot"), session.stage.layout.buttons or [0]
    pads = [pad for _ in range(SNAPSHOT_TEST_FRAMES // 4) for pad in [stream.choice(buttons)] * 4]
    try:
        mark, before = session.mark(with_snapshot=True), session.digest()
        expected = digests_along(session, pads)
        with session.unjudged():
            for _ in range(2):
                session.go_to(mark)
                if session.digest() != before or digests_along(session, pads) != expected:
                    return False
            session.go_to(mark)
    except SoakdError:
        raise
    except Exception:
        return False
    return True
