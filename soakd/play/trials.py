"""Playing pads in a fresh process to see whether a signature fires."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from soakd.core.errors import Refusal
from soakd.play.determinism import find_nondeterminism
from soakd.play.driver import Life, describe_game
from soakd.play.findings import Hit
from soakd.play.labels import Setup, Start
from soakd.play.playback import Trace, Waypoint, play_pads
from soakd.play.protocol import Profile
from soakd.play.worker import Death, Worker

# Two processes can agree by luck.
COMPARISONS = 3
WAYPOINTS_MAX = 8


@dataclass
class Outcome:
    """`hit` is the one that was asked for or, if none was, the first."""

    hit: Hit | None = None
    others: list[Hit] = field(default_factory=list)
    course: dict[int, str] = field(default_factory=dict)
    frames: int = 0
    battles: int = 0
    unseen: dict[str, str] = field(default_factory=dict)


def profile_from(worker: Worker, setup: Setup) -> Profile:
    reply = worker.call(setup, describe_game)
    if isinstance(reply, Death):
        raise Refusal("bad-target", f"cannot start {setup.target}: {reply.hit.detail}")
    return reply


def try_pads(
    worker: Worker,
    setup: Setup,
    start: Start,
    pads: list[int],
    signature: str,
    waypoints: Iterable[int] = (),
    trace: Trace | None = None,
    show: Callable[[str], None] = print,
) -> Outcome:
    outcome = Outcome()

    def on_event(event: Hit | Waypoint | str) -> None:
        if isinstance(event, str):
            show(event)
        elif isinstance(event, Waypoint):
            outcome.course[event.frame] = event.place
        elif outcome.hit is None and signature in ("", event.signature):
            outcome.hit = event
        elif all(event.signature != other.signature for other in outcome.others):
            outcome.others.append(event)

    arguments = start, pads, signature, set(waypoints), trace
    reply = worker.call(setup, play_pads, *arguments, on_event=on_event)
    if isinstance(reply, Death):
        on_event(reply.hit)
        outcome.frames = len(reply.hit.pads)
        return outcome
    outcome.frames, outcome.battles, outcome.unseen = reply
    if signature.startswith("nondeterminism|"):
        for _ in range(COMPARISONS):
            if not outcome.hit and (hit := find_nondeterminism(worker, setup, [Life(start, pads)])):
                on_event(hit)
    return outcome


def waypoints_for(hit: Hit) -> list[int]:
    """Frames by which to tell a changed game from a mended one.

    They stop short of the last input before the trouble began, where a fix may change the course.
    """
    if hit.detector == "nondeterminism" or hit.since == 0:
        return []
    onset = min(hit.since, len(hit.pads))
    last = next((frame for frame in reversed(range(onset)) if hit.pads[frame]), 0)
    return sorted({last * number // WAYPOINTS_MAX for number in range(WAYPOINTS_MAX + 1)})
