"""A run: seeded play of one scene label for a number of frames. Tasks run in a game's process."""

from collections import Counter, defaultdict, deque
from itertools import count

import msgspec

from soakd.core.streams import Stream
from soakd.play.explorer import Explorer
from soakd.play.findings import Hit
from soakd.play.journal import PLAYED
from soakd.play.labels import Start
from soakd.play.policies import Policy
from soakd.play.probes import check_responsive, looks_frozen, try_to_escape
from soakd.play.protocol import Profile
from soakd.play.reach import Reach
from soakd.play.session import DIGEST_EVERY_FRAMES, Mark, Session, ends_run
from soakd.play.stage import Stage


class Run(msgspec.Struct, frozen=True):
    start: Start
    frames: int
    explore: bool = False
    # So many of its first frames are played again in another process.
    compared_frames: int = 0


class Life(msgspec.Struct):
    """The play from one reset on and, if it was played straight through, its sampled states."""

    start: Start
    pads: list[int]
    samples: list[tuple[str, int]] | None = None


class Played(msgspec.Struct):
    frames: int = 0
    game_overs: int = 0
    longest_life_frames: int = 0
    reach: dict[str, Reach] = {}
    lives: list[Life] = []
    unseen: dict[str, str] | None = None


def describe_game(stage: Stage) -> Profile:
    return stage.profile


def play_run(stage: Stage, run: Run) -> Played:
    """Emits each hit. After a game over the run goes on with a new game on a derived seed."""
    return _Driver(stage, run).play()


class _Driver:
    def __init__(self, stage: Stage, run: Run) -> None:
        self._stage = stage
        self._run = run
        self._played = Played()
        self._signatures: set[str] = set()
        self._is_finished = False
        self._frames_to_compare = run.compared_frames
        self._frames: Counter[str] = Counter()
        self._digests: defaultdict[str, set[int]] = defaultdict(set)

    def play(self) -> Played:
        run, played = self._run, self._played
        seeds = Stream(run.start.seed, run.start.label, "lives")
        for life in count():
            seed = seeds.below(2**31) if life else run.start.seed
            start = msgspec.structs.replace(run.start, seed=seed)
            session = Session(self._stage, start, self._on_hit)
            with session.guarded():
                (self._explore if run.explore else self._live)(session)
            if self._is_finished or played.frames >= run.frames:
                break
        played.reach = {
            scene: Reach.of(self._frames[scene], self._digests[scene])
            for scene in self._frames.keys() | self._digests.keys()
        }
        played.unseen = self._stage.unseen_parts()
        return played

    def _on_hit(self, hit: Hit) -> bool:
        if hit.signature not in self._signatures:
            self._signatures.add(hit.signature)
            self._stage.emit(hit)
        self._is_finished |= ends_run(hit)
        return ends_run(hit)

    def _has_frames_for(self, session: Session) -> bool:
        return not session.has_ended and self._played.frames < self._run.frames

    def _advance(self, session: Session, policy: Policy) -> None:
        played, before = self._played, len(session.pads)
        scene = session.frame.scene
        session.feed(policy.next_segment()[: self._run.frames - played.frames])
        self._count(scene, len(session.pads) - before)
        if not session.has_ended and looks_frozen(session):
            try_to_escape(session, session.still_since)
        played.game_overs += session.frame.is_over

    def _count(self, scene: str, frames: int) -> None:
        self._frames[scene] += frames
        self._played.frames += frames
        self._stage.journal.counters[PLAYED] = self._played.frames

    def _collect(self, session: Session) -> None:
        for scene, digest in session.trail:
            self._digests[scene].add(digest)
        self._played.longest_life_frames = max(self._played.longest_life_frames, len(session.pads))
        if self._frames_to_compare > 0 and not self._is_finished:
            pads = session.pads[: self._frames_to_compare]
            samples = (
                None if self._run.explore else session.trail[: len(pads) // DIGEST_EVERY_FRAMES + 2]
            )
            self._played.lives.append(Life(session.start, pads, samples))
            self._frames_to_compare -= len(pads)
        session.trail.clear()

    def _live(self, session: Session) -> None:
        policy = Policy(session, Stream(session.start.seed, session.start.label, "policy"))
        window_frames = self._stage.limits.softlock_frames
        marks = deque([session.mark(with_snapshot=False)], maxlen=3)
        while self._has_frames_for(session):
            if (
                self._stage.snapshots_are_exact
                and len(session.pads) > marks[-1].frames + window_frames
            ):
                marks.append(session.mark(with_snapshot=True))
            self._advance(session, policy)
        self._collect(session)
        # Being stuck lasts, so one look at the end covers the whole life.
        pads = session.pads
        if not session.has_ended:
            check_responsive(session, window_frames)
        frames = len(pads) - window_frames - 1
        if session.frame.is_over and frames >= 0 and not self._is_finished:
            # A time limit may have ended a game that was long stuck.
            earlier = [mark for mark in marks if mark.frames <= frames]
            session.go_to(earlier[-1] if earlier else Mark([], 0))
            session.feed(pads[len(session.pads) : frames])
            if not session.has_ended:
                check_responsive(session, window_frames)

    def _explore(self, session: Session) -> None:
        if session.has_ended:
            return
        stream = Stream(session.start.seed, session.start.label, "explore")
        explorer = Explorer(session, stream)
        while True:
            policy = Policy(session, stream, may_idle=False)
            while self._has_frames_for(session) and explorer.wants_more():
                self._advance(session, policy)
                explorer.note_state()
            self._collect(session)
            is_last = self._played.frames >= self._run.frames
            if not session.has_ended and (is_last or explorer.suspects_dead_end()):
                check_responsive(session, self._stage.limits.softlock_frames)
            if self._is_finished or is_last:
                return
            replayed = explorer.return_to_rare_state()
            self._count(session.frame.scene, min(replayed, self._run.frames - self._played.frames))
            # A game that does not repeat itself may end on the way back.
            if session.has_ended:
                return
