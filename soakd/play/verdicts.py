"""What a replay file says about the game as it is now."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from soakd.core.errors import Refusal
from soakd.core.paths import files_below, is_folder
from soakd.play.findings import KINDS, STUCK, Hit, missing_parts
from soakd.play.labels import check_start
from soakd.play.playback import Trace
from soakd.play.protocol import Profile
from soakd.play.replays import Replay, read_replay
from soakd.play.targets import names_code
from soakd.play.trials import Outcome, profile_from, try_pads
from soakd.play.worker import Worker

FIXED_FOLDER = "fixed"
_JUDGED_BY_DIGEST = (*STUCK, "nondeterminism", "save_roundtrip")


class Verdict(NamedTuple):
    """`quiet`: the replay kept to its course and nothing that it is for fired."""

    status: Literal["fired", "quiet", "stale"]
    reason: str
    outcome: Outcome


def aimed(replay: Replay, target: str, agrees: Callable[[str], bool]) -> Replay:
    """The replay with the target to play. A file is data: it never runs code on its own word."""
    if target:
        return replace(replay, target=target)
    if not replay.target:
        raise Refusal("bad-replay", "the replay names no target; give one with --target")
    if names_code(replay.target) and not agrees(replay.target):
        raise Refusal(
            "untrusted-target",
            f"the replay would run {replay.target!r}; if you trust that, pass it with --target",
        )
    return replay


def judge(
    worker: Worker,
    profile: Profile,
    replay: Replay,
    trace: Trace | None = None,
    show: Callable[[str], None] = print,
) -> Verdict:
    start, pads = replay.start(profile), replay.pads(profile)
    check_start(start, profile)
    course = {int(frame): place for frame, place in replay.course.items()}
    outcome = try_pads(worker, replay.setup(), start, pads, replay.signature, course, trace, show)
    detector, _, where = replay.signature.partition("|")
    if detector == "softlock" and not outcome.hit and not _stuck_hits(outcome):
        # A lock that has gained an animation is still a lock.
        again = try_pads(worker, replay.setup(), start, pads, f"unresponsive|{where}")
        outcome.others += [again.hit] if again.hit else _stuck_hits(again)
    stuck = _stuck_hits(outcome) if detector in STUCK and not outcome.hit else []
    if stuck and stuck[0].signature.partition("|")[2] == where:
        outcome.others.remove(stuck[0])
        outcome.hit = stuck[0]
    if hit := outcome.hit:
        return Verdict(
            "fired", f"{hit.signature} at frame {min(len(hit.pads), len(pads))}", outcome
        )
    if replay.battles_max is not None and outcome.battles > replay.battles_max:
        reason = f"{outcome.battles} battles opened, and at most {replay.battles_max} may"
        return Verdict("fired", reason, outcome)
    for other in outcome.others:
        if KINDS[other.detector].rank == 1:
            return Verdict(
                "stale", f"{other.signature} ended it at frame {len(other.pads)}", outcome
            )
    if stuck:
        return Verdict("stale", f"the game is still stuck, as {stuck[0].signature}", outcome)
    if detector and (missing := missing_parts(detector, profile)):
        return Verdict("stale", f"{detector} cannot fire without {', '.join(missing)}", outcome)
    for part, cause in outcome.unseen.items():
        if part not in replay.unseen and _relies_on(replay.signature, part, profile):
            return Verdict("stale", f"in every frame, {cause}", outcome)
    for frame, place in sorted(course.items()):
        if frame <= len(pads) and outcome.course.get(frame) != place:
            return Verdict(
                "stale", f"the game has left the recorded course by frame {frame}", outcome
            )
    subject = f"{replay.signature} does not fire" if replay.signature else "nothing fires"
    return Verdict("quiet", f"{subject} in {outcome.frames:,} frames", outcome)


def _stuck_hits(outcome: Outcome) -> list[Hit]:
    return [hit for hit in outcome.others if hit.detector in STUCK]


def _relies_on(signature: str, part: str, profile: Profile) -> bool:
    if not signature:
        return False
    detector, scene, _ = signature.split("|", 2)
    if part == "digest":
        return detector in _JUDGED_BY_DIGEST
    needed = "|".join(KINDS[detector].needs).split("|")
    return part in needed or (part == "scene" and scene != profile.scenes[0])


def replay_files(folder: Path) -> list[Path]:
    if not is_folder(folder):
        raise Refusal("bad-option", f"{folder} is not a folder")
    found = files_below(folder, ".toml")
    return sorted(path for path in found if path.suffixes[-2:-1] != [".soakd"])


def is_fixed(path: Path, folder: Path) -> bool:
    names = folder.resolve().name, *path.relative_to(folder).parts[:-1]
    return FIXED_FOLDER in map(str.lower, names)


def judge_all(replays: list[Replay]) -> Iterator[Verdict]:
    with ExitStack() as stack:
        games: dict[str, tuple[Worker, Profile]] = {}
        for replay in replays:
            if replay.target not in games:
                worker = stack.enter_context(Worker(replay.target))
                games[replay.target] = worker, profile_from(worker, replay.setup())
            try:
                yield judge(*games[replay.target], replay)
            except Refusal as refusal:
                if refusal.code not in ("unknown-scene", "unknown-button"):
                    raise
                yield Verdict("stale", refusal.message, Outcome())


def open_signatures(folder: Path) -> set[str]:
    return {read_replay(p).signature for p in replay_files(folder) if not is_fixed(p, folder)}
