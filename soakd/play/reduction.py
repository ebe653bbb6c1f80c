"""Cutting a finding's pads down to those that matter."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from soakd.core.clock import wall_seconds
from soakd.core.reducer import Reducer
from soakd.play.findings import STUCK, Hit
from soakd.play.labels import Label
from soakd.play.pads import Layout
from soakd.play.passes import Scout, cut_loops, polish, take_short_cut
from soakd.play.playback import judge_ending
from soakd.play.probes import trusted_mark
from soakd.play.protocol import Profile
from soakd.play.routes import EXACT, Route, Stop, follow, stops_along
from soakd.play.session import Session
from soakd.play.stage import Stage

# These are reduced only ahead of their window. Cut down to one looping answer, the input would
# starve a healthy conversation too, and the replay would go on firing after the fix.
WINDOWED = ("control_starved", "battle_endless", "menu_stuck", "confined", "script_stall")
# The window may open a little later in a reduced replay.
WINDOW_SLACK_FRAMES = 120
# Trials of being stuck look only this far. The result is confirmed with the whole window.
BRIEF_WINDOW_FRAMES = 45
MARK_GAP_FRAMES = 4
MARKS_MAX = 16


Check = Callable[[list[int]], list[int] | None]


class Budget(NamedTuple):
    attempts: int
    seconds: float

    def starter(self) -> Callable[[list[int], Check], Reducer[int]]:
        """Makes reducers that share this budget, from now on."""
        ends_at = wall_seconds() + self.seconds
        made: list[Reducer[int]] = []

        def start(pads: list[int], check: Check) -> Reducer[int]:
            attempts = self.attempts - sum(reducer.attempts for reducer in made)
            made.append(Reducer(pads, check, attempts, lambda: wall_seconds() > ends_at, _identity))
            return made[-1]

        return start


def _identity(pads: list[int]) -> int:
    return hash(tuple(pads))


def split(hit: Hit) -> tuple[list[int], list[int]]:
    """The pads that may be cut, and those that must follow as they are."""
    if hit.detector in WINDOWED:
        window = hit.pads[hit.since :]
        return hit.pads[: hit.since], window + window[-WINDOW_SLACK_FRAMES:]
    return hit.pads[: hit.since] if hit.detector in STUCK else hit.pads, []


class Result(NamedTuple):
    """A hit and after how many frames it fires. With a window, its pads go on a little further."""

    hit: Hit
    frames: int

    def or_sooner(self, earlier: Result | None) -> Result:
        """At equal length the later one wins, which has fewer buttons pressed."""
        return earlier if earlier and earlier.frames < self.frames else self


class Trials(Scout, Protocol):
    # Of the trials that held, the last and the one that fires soonest. They differ where less
    # input ahead of a window leaves the window to find its own way in, or slower to fill.
    best: Hit
    soonest: Result | None

    @property
    def frames(self) -> int:
        """After how many frames `best` fires."""

    def check(self, pads: list[int]) -> list[int] | None: ...


def _later_starts(hit: Hit, profile: Profile) -> Iterator[Hit]:
    """The hit as it would be if the game began in a scene that it entered on the way.

    A variant may upset the start of a scene that it was not meant for, so it is also left out.
    """
    label = Label.parse(hit.start.label)
    entries = [(frame, scene) for frame, scene in hit.entries if 0 < frame < hit.since]
    for frame, scene in entries[:-3:-1]:
        same = scene + hit.start.label.removeprefix(label.scene)
        plain = f"{scene}@{label.save}" if label.save else scene
        for text in dict.fromkeys((same, plain)) if scene in profile.scenes else ():
            start = replace(hit.start, label=text)
            yield replace(hit, start=start, pads=hit.pads[frame:], since=hit.since - frame)


def reduce_hit(
    hit: Hit, profile: Profile, budget: Budget, trials_for: Callable[[Hit], Trials]
) -> Hit:
    """A second round takes what the first has laid open: a later start, or a later window."""
    new_reducer = budget.starter()
    trials, reducer = _first_round(hit, profile, new_reducer, trials_for)
    first = trials.soonest or Result(hit, len(hit.pads))
    best = replace(trials.best, pads=trials.best.pads[: trials.frames])
    if hit.detector in WINDOWED:
        hits = [best] if best.since > len(reducer.best) else []
    else:
        hits = list(_later_starts(best, profile))
    for each in hits:
        if reducer.exhausted:
            break
        second, head = trials_for(each), split(each)[0]
        if each is best or second.check(head) is not None:
            polish(new_reducer(split(second.best)[0], second.check), Layout(profile), second)
            return first.or_sooner(second.soonest).hit
    return first.hit


def _first_round(
    hit: Hit,
    profile: Profile,
    new_reducer: Callable[[list[int], Check], Reducer[int]],
    trials_for: Callable[[Hit], Trials],
) -> tuple[Trials, Reducer[int]]:
    """Short cuts go first: a trial costs its length, and they leave little to try on."""
    trials = trials_for(hit)
    reducer = new_reducer(split(hit)[0], trials.check)
    if hit.detector not in WINDOWED:
        # With a window this costs the whole of it, and the short cuts get there anyway.
        reducer.attempt([])
    if hit.detector == "unresponsive":
        # It is noticed only at a run's end, long after it began.
        reducer.truncate()
    pads = reducer.best
    laters = [trials_for(later) for later in _later_starts(trials.best, profile)]
    for later in laters:
        if (kept := later.check(split(later.best)[0])) is not None:
            trials, pads, laters = later, kept, []
            break
    stops = trials.stops_along(pads)
    for each in [*laters, trials]:
        reducer = new_reducer(pads, each.check)
        if take_short_cut(reducer, stops, each, is_persistent=each is trials):
            trials = each
            break
    else:
        cut_loops(reducer, stops, EXACT)
    if hit.detector in (*STUCK, "nondeterminism"):
        # The others fire at a definite frame, and are cut there by every trial.
        reducer.truncate()
    polish(reducer, Layout(profile), trials)
    return trials, reducer


class _Ending(NamedTuple):
    """How many frames after the last cuttable pad the window opens, and the finding fires."""

    opens: int
    fires: int

    def without_head_start(self) -> _Ending:
        """For other pads with the same digest, which does not show that a window is open."""
        return self if self.opens >= 0 else _Ending(0, self.fires - self.opens)


class _TrialsHere:
    """Trials on one game, each from a snapshot near its first change if the game has them.

    They take short cuts of their own, so their result has to be confirmed.
    """

    def __init__(self, stage: Stage, hit: Hit) -> None:
        self._stage = stage
        self.best = hit
        self.soonest: Result | None = None
        self.frames = len(hit.pads)
        self._hit: Hit | None = None
        self._head, self._window = split(hit)
        self._session = Session(stage, hit.start, self._on_hit, only=hit.detector)
        self._marks = [trusted_mark(self._session)]
        self._stops: list[Stop] = []
        self._place: tuple[str, str] | None = None
        # By the digest in which the pads leave the game; None if the finding does not follow.
        self._endings: dict[int, _Ending | None] = {}

    def _on_hit(self, hit: Hit) -> bool:
        if hit.signature == self.best.signature:
            self._hit = hit
        return hit.signature == self.best.signature

    def stops_along(self, pads: list[int]) -> list[Stop]:
        session = self._session
        if not self._stops or pads != self._head:
            session.go_to(self._marks[0])
            self._stops = stops_along(session, pads)
            if self._window and not session.has_ended:
                self._place = session.frame.scene, session.frame.holder
                as_found = _Ending(0, len(self.best.pads) - self.best.since)
                self._endings.setdefault(session.digest(), as_found)
        return self._stops[: len(pads) + 1]

    def follow(self, route: Route) -> list[int] | None:
        self._session.go_to(self._marks[0])
        return follow(self._session, route)

    def _play(self, pads: list[int]) -> None:
        session, marks = self._session, self._marks
        marks[:] = [mark for mark in marks if pads[: mark.frames] == mark.pads]
        session.go_to(marks[-1])
        if pads == self._head and not session.pads:
            # The first trial of a later start. If it holds, its stops are wanted next.
            self._stops = stops_along(session, pads)
            return
        if self._stage.snapshots_are_exact:
            pairs = enumerate(zip(pads, self._head, strict=False))
            shared = next((at for at, (a, b) in pairs if a != b), min(len(pads), len(self._head)))
            if shared - len(session.pads) >= MARK_GAP_FRAMES:
                session.feed(pads[len(session.pads) : shared])
                if not session.has_ended:
                    marks[MARKS_MAX:] = [session.mark(with_snapshot=True)]
        session.feed(pads[len(session.pads) :])

    def check(self, pads: list[int]) -> list[int] | None:
        session, self._hit = self._session, None
        with session.guarded():
            self._play(pads)
            if not session.has_ended:
                self._finish(pads)
        if self._hit is None:
            return None
        head = pads[: len(self._hit.pads)]
        if head != self._head[: len(head)]:
            self._stops = []
        self.best, self._head = self._hit, head
        if not self._window:
            self.frames = len(self.best.pads)
        self.soonest = Result(self.best, self.frames).or_sooner(self.soonest)
        self._stage.emit(self.soonest.hit)
        return head

    def _finish(self, pads: list[int]) -> None:
        """The long part of a trial: played only from the right place, and once for each state."""
        session, detector = self._session, self.best.detector
        if detector not in WINDOWED + STUCK:
            judge_ending(session, detector, BRIEF_WINDOW_FRAMES, is_thorough=False)
            return
        place, entries = (session.frame.scene, session.frame.holder), session.frame.entries
        if self._place not in (None, place):
            return
        digest = session.digest()
        if self._window and digest in self._endings:
            ending = self._endings[digest]
        else:
            ending = self._play_ending(len(pads))
            self._endings[digest] = ending and ending.without_head_start()
        if ending:
            self._place, self.frames = place, len(pads) + ending.fires
            whole, since = pads + self._window, len(pads) + ending.opens
            self._hit = replace(self.best, pads=whole, since=since, entries=entries)

    def _play_ending(self, frames: int) -> _Ending | None:
        self._session.feed(self._window)
        judge_ending(self._session, self.best.detector, BRIEF_WINDOW_FRAMES, is_thorough=False)
        if self._hit is None:
            return None
        opens = self._hit.since - frames if self._window else 0
        return _Ending(opens, len(self._hit.pads) - frames)


def reduce_in_process(stage: Stage, hit: Hit, budget: Budget) -> None:
    """Emits a hit for each improvement, and the best of them last."""
    stage.emit(reduce_hit(hit, stage.profile, budget, partial(_TrialsHere, stage)))
