"""Tasks that play given pads, in a game's process."""

from collections.abc import Iterator
from typing import NamedTuple

from soakd.play.findings import Hit
from soakd.play.labels import Start
from soakd.play.probes import check_frozen, check_responsive
from soakd.play.protocol import fingerprint
from soakd.play.session import Session
from soakd.play.stage import Stage

PIECE_FRAMES = 4096


class Trace(NamedTuple):
    every_frames: int
    topics: dict[str, str]


class Waypoint(NamedTuple):
    frame: int
    place: str


def place_of(session: Session) -> int:
    """Where play has got to. Coarser than the digest, so that it outlasts most edits to a game."""
    parts, frame = session.stage.profile.parts, session.frame
    if "position" in parts:
        return fingerprint((frame.scene, frame.mode, session.game.position()))
    if "holder" in parts:
        return fingerprint((frame.scene, frame.holder))
    return session.digest()


def judge_ending(session: Session, detector: str, window_frames: int, *, is_thorough: bool) -> None:
    """The checks that follow the last pad. With no detector named, all of them."""
    if session.has_ended:
        return
    with session.guarded():
        if detector in ("save_roundtrip", ""):
            session.round_trip()
        if detector == "softlock":
            check_frozen(session, window_frames, is_thorough=is_thorough)
        elif detector in ("unresponsive", ""):
            check_responsive(session, window_frames, is_thorough=is_thorough)


def play_pads(
    stage: Stage,
    start: Start,
    pads: list[int],
    signature: str,
    waypoints: set[int],
    trace: Trace | None,
) -> tuple[int, int, dict[str, str]]:
    """Emits hits, waypoints and trace lines. Gives the frames, battles and unseen parts."""

    def on_hit(hit: Hit) -> bool:
        stage.emit(hit)
        return hit.signature == signature

    session = Session(stage, start, on_hit)
    stops = {len(pads), *waypoints, *range(0, len(pads), PIECE_FRAMES)}
    if trace:
        stops.update(range(0, len(pads), trace.every_frames))
    bodies: set[str] = set()
    with session.guarded():
        for stop in sorted(frame for frame in stops if frame <= len(pads)):
            session.feed(pads[len(session.pads) : stop])
            session.trail.clear()
            if session.has_failed:
                break
            if stop in waypoints and len(session.pads) == stop:
                stage.emit(Waypoint(stop, f"{place_of(session):016x}"[:8]))
            if trace and (stop % trace.every_frames == 0 or stop == len(pads) or session.has_ended):
                stage.emit("\n".join(_trace_lines(session, trace, bodies)))
            if session.has_ended:
                break
    counts = len(session.pads), session.battles
    detector = signature.partition("|")[0]
    judge_ending(session, detector, stage.limits.softlock_frames, is_thorough=True)
    return *counts, stage.unseen_parts() or {}


def _trace_lines(session: Session, trace: Trace, bodies: set[str]) -> Iterator[str]:
    stage, frame = session.stage, session.frame
    pad = stage.layout.spell(session.pads[-1] if session.pads else 0)
    words = [f"{len(session.pads):>7} {frame.scene} {frame.holder} [{pad}]"]
    if "position" in stage.profile.parts:
        words.append(f"at {session.game.position()}")
    if frame.script:
        words.append(
            f"script@{frame.script['pc']}" + " walking" * bool(frame.script.get("walking"))
        )
    words.append(f"digest {session.digest():016x}")
    if "describe" in stage.profile.parts:
        words.append(str(session.game.describe(trace.topics)))
    yield " ".join(words)
    if frame.script and (body := frame.script.get("body")):
        text = body.hex() if isinstance(body, bytes) else str(body)
        if text not in bodies:
            bodies.add(text)
            yield f"        script body: {text}"
