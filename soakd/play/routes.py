"""Short cuts: the states that a long play went through, as a map for a direct way to its end."""

from collections import defaultdict, deque
from collections.abc import Hashable
from typing import NamedTuple

from soakd.play.labels import Start
from soakd.play.playback import place_of
from soakd.play.session import Session
from soakd.play.stage import Stage

# A way that takes this many times its length on the map, and a few frames more, is lost.
DETOUR_FACTOR, DETOUR_FRAMES = 3, 120
ROUGH, EXACT = 0, 1


class Stop(NamedTuple):
    """A state at two grains. Each includes the buttons held, since games act on new presses."""

    rough: Hashable
    exact: Hashable
    holder: str


def _stop(session: Session) -> Stop:
    frame, stage = session.frame, session.stage
    held = frame.pad & ~stage.layout.any_direction & stage.layout.any_button
    held *= not stage.layout.exclusive
    exact = session.digest(), held
    is_roaming = frame.mode == "field" and "position" in stage.profile.parts
    return Stop((place_of(session), held) if is_roaming else exact, exact, frame.holder)


def stops_along(session: Session, pads: list[int]) -> list[Stop]:
    """The state now, and after each pad that the game survives."""
    stops: list[Stop] = []
    if not session.has_ended:
        with session.guarded():
            stops.append(_stop(session))
            session.feed(pads, lambda: stops.append(_stop(session)))
    return stops


def loops_in(stops: list[Stop], grain: int) -> list[range]:
    """The longest stretches of frames that end in the state they began in."""
    latest = {stop[grain]: frame for frame, stop in enumerate(stops)}
    loops, first = [], 0
    while first < len(stops):
        if (end := latest[stops[first][grain]]) > first:
            loops.append(range(first, end))
        first = end + 1
    return loops


class Route(NamedTuple):
    """For each state, the frame of `pads` whose pad leads from it most directly to the goal."""

    pads: list[int]
    grain: int
    goal: Hashable
    next_frames: dict[Hashable, int]
    # The frame at which each holder last took over.
    entries: dict[str, int]
    frames_max: int

    @classmethod
    def toward(cls, pads: list[int], stops: list[Stop], goal_frame: int, grain: int) -> Route:
        keys = [stop[grain] for stop in stops[: goal_frame + 1]]
        arrivals = defaultdict(list)
        for frame in reversed(range(goal_frame)):
            arrivals[keys[frame + 1]].append(frame)
        next_frames, distances, queue = {}, {keys[-1]: 0}, deque([keys[-1]])
        while queue:
            key = queue.popleft()
            for frame in arrivals[key]:
                if keys[frame] not in distances:
                    distances[keys[frame]], next_frames[keys[frame]] = distances[key] + 1, frame
                    queue.append(keys[frame])
        entries = {
            stops[frame].holder: frame
            for frame in range(1, goal_frame)
            if stops[frame].holder != stops[frame - 1].holder
        }
        frames_max = min(goal_frame - 1, DETOUR_FACTOR * distances[keys[0]] + DETOUR_FRAMES)
        return cls(pads[:goal_frame], grain, keys[-1], next_frames, entries, frames_max)


def follow(session: Session, route: Route) -> list[int] | None:
    """Steers by the state that the game is really in, so a chance battle is only a detour.

    Off the map, it presses what was pressed when the same holder last took over.
    """
    frame, holder = -1, session.frame.holder
    with session.guarded():
        while not session.has_ended:
            stop = _stop(session)
            if stop[route.grain] == route.goal:
                break
            if len(session.pads) >= route.frames_max:
                return None
            fallback = route.entries.get(stop.holder) if stop.holder != holder else None
            frame = route.next_frames.get(stop[route.grain], fallback or frame + 1)
            if frame >= len(route.pads):
                break
            holder = stop.holder
            session.feed([route.pads[frame]])
    return session.pads.copy()


def list_stops(stage: Stage, start: Start, pads: list[int]) -> list[Stop]:
    return stops_along(Session(stage, start, lambda hit: False, only=""), pads)


def follow_route(stage: Stage, start: Start, route: Route) -> list[int] | None:
    return follow(Session(stage, start, lambda hit: False, only=""), route)
