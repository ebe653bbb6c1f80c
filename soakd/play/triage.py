"""From a hit to a replay: confirm it, reduce it, confirm the result, film it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from soakd.play.determinism import find_nondeterminism
from soakd.play.driver import Life
from soakd.play.film import film
from soakd.play.findings import DEADLY, STUCK, Hit
from soakd.play.labels import Setup
from soakd.play.pads import Layout
from soakd.play.protocol import Profile
from soakd.play.reduction import Budget, Result, reduce_hit, reduce_in_process, split
from soakd.play.replays import Replay
from soakd.play.routes import Route, Stop, follow_route, list_stops
from soakd.play.trials import try_pads, waypoints_for
from soakd.play.worker import Death, Worker

# Every trial that hangs is waited for, so trials get less patience than the final confirmation.
HANG_TRIAL_SECONDS = 1.0
OTHER_TRIAL_SECONDS = 10.0


class Triaged(NamedTuple):
    replay: Replay
    gif: bytes | None


def triage(worker: Worker, profile: Profile, replay: Replay, budget: Budget) -> Triaged | None:
    """Nothing if the replay does not fire in a fresh process."""
    setup, signature = replay.setup(), replay.signature
    patience = HANG_TRIAL_SECONDS if signature.startswith("hang|") else OTHER_TRIAL_SECONDS
    limits = replace(setup.limits, hang_secs=min(setup.limits.hang_secs, patience))
    hasty = replace(setup, limits=limits)
    start, pads = replay.start(profile), replay.pads(profile)
    found = (
        try_pads(worker, hasty, start, pads, signature).hit
        or try_pads(worker, setup, start, pads, signature).hit
    )
    if found is None:
        return None
    for best in _reductions(worker, hasty, profile, _as_replayed(found, pads), budget):
        outcome = try_pads(worker, setup, best.start, best.pads, signature, waypoints_for(best))
        if outcome.hit is None:
            continue
        hit, gif = _as_replayed(outcome.hit, best.pads), None
        if len(hit.pads) > len(pads):
            # Without the frames before it, a window can open later than it did.
            return triage(worker, profile, replay, Budget(0, 0))
        if "picture" in profile.parts and hit.location != "reset":
            gif = worker.call(hasty, film, hit.start, hit.pads, hit.detector)
        reduced = Replay.of(hit, setup, Layout(profile), outcome.course)
        reduced.battles_max, reduced.unseen = replay.battles_max, sorted(outcome.unseen)
        return Triaged(reduced, gif if isinstance(gif, bytes) else None)
    return None


def _as_replayed(hit: Hit, pads: list[int]) -> Hit:
    """A replay of being stuck leaves out the frames of the check, which follows it anyway."""
    return replace(hit, pads=pads, since=len(pads)) if hit.detector in STUCK else hit


def _reductions(
    worker: Worker, setup: Setup, profile: Profile, hit: Hit, budget: Budget
) -> Iterator[Hit]:
    """The quick way's result first; then, should that not hold up, the sure way's; then `hit`."""
    if budget.attempts and hit.pads:
        improved = [hit]
        if hit.detector not in (*DEADLY, "nondeterminism"):
            reply = worker.call(setup, reduce_in_process, hit, budget, on_event=improved.append)
            if not isinstance(reply, Death):
                yield improved[-1]
                improved = [hit]
        yield reduce_hit(improved[-1], profile, budget, partial(_TrialsApart, worker, setup))
    yield hit


class _TrialsApart:
    """Trials in a fresh process each."""

    def __init__(self, worker: Worker, setup: Setup, hit: Hit) -> None:
        self._worker = worker
        self._setup = setup
        self._window = split(hit)[1]
        self.best = hit
        self.soonest: Result | None = None

    @property
    def frames(self) -> int:
        return len(self.best.pads)

    def check(self, pads: list[int]) -> list[int] | None:
        worker, setup, goal = self._worker, self._setup, self.best
        if goal.detector == "nondeterminism":
            hit = find_nondeterminism(worker, setup, [Life(goal.start, pads)])
        else:
            hit = try_pads(worker, setup, goal.start, pads + self._window, goal.signature).hit
        if hit is None or hit.signature != goal.signature:
            return None
        self.best = _as_replayed(hit, pads)
        self.soonest = Result(self.best, self.frames).or_sooner(self.soonest)
        return pads[: len(hit.pads)]

    def stops_along(self, pads: list[int]) -> list[Stop]:
        survivable = pads[:-1] if self.best.detector in DEADLY else pads
        stops = self._worker.call(self._setup, list_stops, self.best.start, survivable)
        return [] if isinstance(stops, Death) else stops

    def follow(self, route: Route) -> list[int] | None:
        way = self._worker.call(self._setup, follow_route, self.best.start, route)
        return way.hit.pads if isinstance(way, Death) else way
