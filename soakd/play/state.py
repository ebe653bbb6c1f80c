"""state.json: what a soak is, and all that it has found so far."""

from pathlib import Path
from typing import Any

import msgspec

from soakd.core.documents import read_document
from soakd.core.errors import Refusal
from soakd.play.findings import KINDS
from soakd.play.labels import Setup
from soakd.play.reach import Reach

VERSION = 1
STATE_FILE = "state.json"


class Plan(msgspec.Struct, rename="camel"):
    """What decides the runs. They are numbered seed by seed, and within a seed label by label."""

    setup: Setup
    labels: list[str]
    seed_base: int
    seeds: int | None
    frames: int
    explore: bool
    compare_frames: int
    shard: tuple[int, int]

    def runs_total(self) -> int | None:
        index, count = self.shard
        return len(range(index, self.seeds * len(self.labels), count)) if self.seeds else None

    def locate(self, number: int) -> tuple[int, int]:
        """The seed and the label's index of this shard's run `number`."""
        index, count = self.shard
        seed, label = divmod(index + number * count, len(self.labels))
        return self.seed_base + seed, label


class Part(msgspec.Struct, rename="camel"):
    """One soak in a merged result. It has played the first `runs` of its plan."""

    plan: Plan
    runs: int
    is_finished: bool


class Finding(msgspec.Struct, rename="camel", kw_only=True):
    """`label` and `seed` name the first of the `runs` that had it."""

    signature: str
    detector: str
    scene: str
    location: str
    confirmed: bool = False
    frames: int
    replay: str
    gif: str | None = None
    found_frames: int
    label: str
    seed: int
    runs: int = 1
    # Whether confirmation was tried, and whether --known has the signature.
    checked: bool = False
    known: bool = False
    detail: str

    def rank(self) -> tuple[int, bool, str]:
        return KINDS[self.detector].rank, not self.confirmed, self.signature


class State(msgspec.Struct, rename="camel", kw_only=True):
    kind: str = "play"
    version: int = VERSION
    status: str = "running"
    stop_reason: str | None = None
    command: str
    runs: int = 0
    runs_total: int | None = None
    frames: int = 0
    game_overs: int = 0
    longest_life_frames: int = 0
    elapsed_seconds: float = 0
    budget_seconds: float | None = None
    seconds_left: float | None = None
    findings: list[Finding] = []
    plan: Plan
    # The options that judge and reduce, which a resume keeps unless it gives its own.
    kept_options: dict[str, Any] = {}
    # Each detector, with the parts that the game would need for it to be active.
    detectors: dict[str, list[str]]
    reach: dict[str, Reach] = {}
    # The parts of the game that have had no value in any run, and why. None before the first run.
    unseen: dict[str, str] | None = None
    # Empty unless this is a merged result.
    parts: list[Part] = []

    @property
    def is_finished(self) -> bool:
        return self.stop_reason in ("runs-completed", "duration-budget-reached", "merged")

    @property
    def has_played(self) -> bool:
        """False if every game died or was over by the end of its first frame."""
        if self.plan.setup.target.startswith("gym:") and self.game_overs:
            # An episode of one step is a whole game to a bandit.
            return True
        deaths = sum(each.runs for each in self.findings if KINDS[each.detector].rank == 1)
        return self.frames > self.game_overs + deaths

    def add_reach(self, reach: dict[str, Reach]) -> None:
        for scene, more in reach.items():
            self.reach[scene] = self.reach.get(scene, Reach()) + more

    def add_unseen(self, unseen: dict[str, str] | None) -> None:
        if self.unseen is None:
            self.unseen = unseen
        elif unseen is not None:
            self.unseen = {part: cause for part, cause in self.unseen.items() if part in unseen}


def read_state(directory: Path) -> State:
    path = directory / STATE_FILE
    try:
        if read_document(path, dict).get("kind") != "play":
            raise ValueError("it belongs to another kind of job")
        state = read_document(path, State, VERSION)
        for finding in state.findings:
            for name in filter(None, (finding.replay, finding.gif)):
                if Path(name).parent != Path("replays") or finding.detector not in KINDS:
                    raise ValueError(f"the finding {finding.signature!r} is damaged")
    except OSError as error:
        raise Refusal("bad-state", f"{directory} holds no frame soak: {error.strerror}") from None
    except ValueError as error:
        raise Refusal("bad-state", f"cannot use {path}: {error}") from None
    return state
