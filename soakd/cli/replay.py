import sys
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from soakd.cli.flags import flags_from
from soakd.core.errors import SoakdError
from soakd.core.files import Directory
from soakd.play.film import film
from soakd.play.options import ReplayOptions
from soakd.play.playback import Trace
from soakd.play.replays import read_replay
from soakd.play.trials import profile_from
from soakd.play.verdicts import aimed, judge, judge_all
from soakd.play.worker import Worker


@cache
def user_agrees(target: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"The replay runs {target!r}. Run it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def write_file(path: Path, content: bytes) -> None:
    folder = Directory(path.parent)
    folder.create()
    folder.write(path.name, content)


@flags_from(ReplayOptions)
def command(options: ReplayOptions) -> int:
    """Play a replay. Exit with 1 if its finding fires or it is stale, and with 0 otherwise."""
    recorded = read_replay(Path(options.file))
    replay = aimed(recorded, options.target, user_agrees)
    topics = {"npc": options.trace_npc, "walls": "on" * options.trace_walls}
    topics = {name: value for name, value in topics.items() if value}
    trace = Trace(options.trace or 60, topics) if options.trace or topics else None
    with Worker(replay.target) as worker:
        profile = profile_from(worker, replay.setup())
        status, reason, outcome = judge(worker, profile, replay, trace)
        for other in outcome.others:
            print(f"also: {other.signature} at frame {len(other.pads)}")
        print(f"{status}: {reason}")
        if outcome.hit:
            print(outcome.hit.detail)
        if options.gif:
            pads = replay.pads(profile)[: outcome.frames]
            detector = outcome.hit.detector if outcome.hit else ""
            gif = worker.call(replay.setup(), film, replay.start(profile), pads, detector)
            if not isinstance(gif, bytes):
                raise SoakdError("no-picture", "the game gave no picture to make a GIF of")
            write_file(Path(options.gif), gif)
    if options.before:
        [before] = judge_all([replace(replay, target=options.before)])
        print(f"before the fix, {before.status}: {before.reason}")
        if before.status != "fired":
            return 1
    if status == "stale" and options.accept_course and outcome.frames == replay.frames:
        course = {str(frame): place for frame, place in outcome.course.items()}
        if course != recorded.course:
            write_file(Path(options.file), replace(recorded, course=course).encode())
            print("the present course is now the recorded one")
            # The course may not be all that was stale.
            [(status, _, _)] = judge_all([replace(replay, course=course)])
    return int(status != "quiet")
