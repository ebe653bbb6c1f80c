"""The files of an output directory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from soakd.core.documents import encode_document
from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.play.findings import slug
from soakd.play.replays import SUFFIX, Replay
from soakd.play.state import STATE_FILE, VERSION, Finding, State
from soakd.play.verdicts import open_signatures

REPLAYS = "replays"
_RESULTS = ("summary.json", "findings.json", "report.md", "report.html", "HANG.txt")


def replay_name(signature: str) -> str:
    return f"{REPLAYS}/{slug(signature)}{SUFFIX}"


class Outputs:
    def __init__(self, path: Path) -> None:
        self.directory = Directory(path)
        self._replays = Directory(path / REPLAYS)

    def clear(self, earlier: State | None) -> None:
        """Removes what an earlier soak wrote, and nothing that somebody put there."""
        findings = earlier.findings if earlier else []
        names = [name for each in findings for name in (each.replay, each.gif) if name]
        self.directory.remove([*_RESULTS, *names, *self.directory.stale_staging(_RESULTS)])

    def reopen(self) -> None:
        """An old verdict must not stand for a soak that is running again."""
        stale = self.directory.stale_staging([STATE_FILE])
        self.directory.remove(["summary.json", "report.html", *stale])

    def write_state(self, encoded: bytes) -> None:
        self.directory.write(STATE_FILE, encoded)

    def write_file(self, name: str, content: bytes) -> None:
        self._replays.create()
        self._replays.write(Path(name).name, content)

    def write_replay(self, replay: Replay, gif: bytes | None = None) -> str | None:
        """Gives the GIF's name, if there is one."""
        name = replay_name(replay.signature)
        self.write_file(name, replay.encode())
        if gif is None:
            return None
        self.write_file(name := name.removesuffix(SUFFIX) + ".gif", gif)
        return name

    def write_hangs(self, findings: list[Finding]) -> None:
        hangs = [
            f"{f.signature}\n{f.replay}\n{f.detail}\n" for f in findings if f.detector == "hang"
        ]
        if hangs:
            self.directory.write("HANG.txt", "\n".join(hangs).encode())

    def write_results(self, state: State) -> None:
        """summary.json comes last: its presence says that the rest is complete."""
        self.write_state(msgspec.json.encode(state))
        self.write_hangs(state.findings)
        self.directory.write("findings.json", encode_document(findings_of(state)))
        self.directory.write("report.md", "".join(f"{x}\n" for x in _report(state)).encode())
        self.directory.write("summary.json", encode_document(summary_of(state)))


def known_signatures(folder: str) -> set[str]:
    """From an earlier soak's findings.json, or else from a folder's open replays."""
    if not folder:
        return set()
    path = Path(folder, "findings.json")
    if not path.exists():
        return open_signatures(Path(folder))
    try:
        return {each["signature"] for each in msgspec.json.decode(path.read_bytes())["findings"]}
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise Refusal("bad-option", f"{path} is not a list of findings: {error}") from None


def conclude(state: State, stop_reason: str, known: set[str]) -> None:
    state.stop_reason, state.seconds_left = stop_reason, None
    for finding in state.findings:
        finding.known = finding.signature in known
    if stop_reason in ("signal", "incomplete"):
        state.status = "interrupted"
    elif state.is_finished and state.has_played and all(each.known for each in state.findings):
        state.status = "passed"
    else:
        state.status = "failed"


def summary_of(state: State) -> dict[str, Any]:
    return {
        "kind": "play",
        "version": VERSION,
        "status": state.status,
        "stopReason": state.stop_reason,
        "command": state.command,
        "target": state.plan.setup.target,
        "runs": state.runs,
        "frames": state.frames,
        "gameOvers": state.game_overs,
        "scenes": len(state.reach),
        "distinctStates": sum(reach.distinct_states for reach in state.reach.values()),
        "findings": len(state.findings),
        "newFindings": sum(not finding.known for finding in state.findings),
        "elapsedSeconds": round(state.elapsed_seconds, 3),
    }


def findings_of(state: State) -> dict[str, Any]:
    return {
        "version": VERSION,
        "target": state.plan.setup.target,
        "findings": sorted(state.findings, key=Finding.rank),
        "runs": state.runs,
        "frames": state.frames,
        "scenes": [
            {"scene": scene, "frames": reach.frames, "distinctStates": reach.distinct_states}
            for scene, reach in sorted(state.reach.items())
        ],
        "detectors": [
            {"detector": name, "active": not needs, "needs": needs}
            for name, needs in state.detectors.items()
        ],
        "notes": list(notes_on(state)),
    }


def notes_on(state: State) -> Iterator[str]:
    """Why a clean result may say less than it seems to."""
    window = state.plan.setup.limits.softlock_frames
    if state.is_finished and not state.has_played:
        yield (
            "No game got past its first frame, so this soak cannot pass. A game ends when step "
            "returns True, or when a pygame program exits."
        )
    elif state.game_overs and state.longest_life_frames < window:
        yield (
            f"No game lasted the {window} frames that softlock and unresponsive need; the longest "
            f"took {state.longest_life_frames}. If a time limit ends it, lower --softlock-frames."
        )
    for cause in (state.unseen or {}).values():
        yield f"In every frame, {cause}."
    is_short = state.plan.frames < state.plan.setup.limits.battle_frames
    if is_short and not state.detectors["battle_endless"]:
        yield "The runs were shorter than --battle-frames, so battle_endless could not fire."


def _text(value: object) -> str:
    """A game's words as Markdown that shows them and does nothing else."""
    return re.sub(r"[\\`*\[\]<>|&!~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(value).split()))


def _block(text: str) -> list[str]:
    return ["", *(f"    {line}" for line in text.splitlines()), ""]


def _row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _report(state: State) -> Iterator[str]:
    findings = sorted(state.findings, key=Finding.rank)
    yield f"# Frame soak of {_text(state.plan.setup.target)}: {state.status}\n"
    yield f"Runs: {state.runs:,}. Frames: {state.frames:,}. Findings: {len(findings)}."
    yield from _block(state.command)
    yield from (f"{_text(note)}\n" for note in notes_on(state))
    if findings:
        yield "## Findings\n"
        yield _row("Signature", "Runs", "Confirmed", "Frames", "Before reduction", "Files")
        yield _row(*["---"] * 6)
    for each in findings:
        confirmed = "yes" if each.confirmed else "no" if each.checked else "not tried"
        files = f"[replay]({each.replay})" + (f" [GIF]({each.gif})" if each.gif else "")
        name = _text(each.signature) + " (known)" * each.known
        yield _row(name, each.runs, confirmed, each.frames, each.found_frames, files)
    for each in findings:
        yield f"\n### {_text(each.signature)}\n"
        yield f"First seen in {_text(each.label)}, seed {each.seed}."
        yield from _block(each.detail)
    yield "## Reached\n"
    yield _row("Scene", "Frames", "Distinct states")
    yield _row(*["---"] * 3)
    for scene, reach in sorted(state.reach.items()):
        yield _row(_text(scene), f"{reach.frames:,}", f"{reach.distinct_states:,}")
    yield "\n## Detectors\n"
    yield "Active: " + ", ".join(name for name, needs in state.detectors.items() if not needs) + "."
    if inactive := {name: needs for name, needs in state.detectors.items() if needs}:
        yield "\n" + _row("Inactive", "It would need")
        yield _row("---", "---")
        yield from (_row(name, ", ".join(needs)) for name, needs in inactive.items())
