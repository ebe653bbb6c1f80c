"""Replay files: soakd's own, and those in the `j-replay-v1` format."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomli_w

from soakd.core.documents import parse_toml, read_text
from soakd.core.errors import Refusal
from soakd.core.redaction import without_secrets
from soakd.play.findings import KINDS, STUCK, Hit
from soakd.play.labels import Setup, Start
from soakd.play.options import FRAMES_MAX, SEED_MAX, Limits
from soakd.play.pads import Layout, parse_spans
from soakd.play.protocol import Profile

SCHEMA = "soakd-replay-v1"
SUFFIX = ".replay.toml"
BYTES_MAX = 2**29
# A run's own frames, and those of the attempts to get out at its end.
_FRAMES_MAX = 3 * FRAMES_MAX
_Count = Annotated[int, msgspec.Meta(ge=0, le=_FRAMES_MAX)]
# The PlayStation pad, from bit 0.
_J_BUTTONS = (
    *("select", "l3", "r3", "start", "up", "right", "down", "left"),
    *("l2", "r2", "l1", "r1", "triangle", "circle", "cross", "square"),
)
_J_ROLES = {"cross": "confirm", "circle": "cancel"}


class Replay(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The file's keys. `input` has a line for each span: its frames, then the buttons held."""

    schema: str = SCHEMA
    target: str = ""
    scene: str = ""
    seed: Annotated[int, msgspec.Meta(ge=0, le=SEED_MAX)]
    signature: str = ""
    frames: _Count | None = None
    switches: list[str] = []
    save_json: str = ""
    battles_max: _Count | None = None
    # The parts of the game that had no value when the finding fired, so that it needs none.
    unseen: list[str] = []
    # Frame numbers, and a hash of where the game was after each.
    course: dict[str, str] = {}
    limits: Limits = Limits()
    input: str

    @classmethod
    def of(cls, hit: Hit, setup: Setup, layout: Layout, course: dict[int, str]) -> Replay:
        return cls(
            target=setup.target,
            scene=hit.start.label,
            seed=hit.start.seed,
            signature=hit.signature,
            frames=len(hit.pads),
            switches=setup.switches,
            save_json=hit.start.save_json,
            course={str(frame): place for frame, place in course.items()},
            limits=setup.limits,
            input=layout.write_spans(hit.pads),
        )

    def setup(self) -> Setup:
        return Setup(without_secrets(self.target), self.switches, self.limits)

    def start(self, profile: Profile) -> Start:
        return Start(self.scene or profile.scenes[0], self.seed, self.save_json)

    def pads(self, profile: Profile) -> list[int]:
        layout = Layout(profile)
        if self.schema != SCHEMA:
            layout.masks = _j_masks(profile, layout)
        return layout.expand(parse_spans(self.input))

    def encode(self) -> bytes:
        keys = msgspec.to_builtins(self) | {"target": without_secrets(self.target)}
        tables = {name: keys.pop(name) for name in ("limits", "course")}
        del keys["input"]
        text = tomli_w.dumps({k: v for k, v in keys.items() if v not in ("", [], None)})
        if self.signature.partition("|")[0] in STUCK:
            text += "# The pad is neutral from the last frame on; then soakd tries to get out.\n"
        # A literal string, which tomllib reads many times faster than any other kind.
        text += f"input = '''\n{self.input}'''\n"
        for name, table in tables.items():
            text += "\n" + tomli_w.dumps({name: table}) if table else ""
        return text.encode()


def read_replay(path: Path) -> Replay:
    try:
        return parse_replay(read_text(path, BYTES_MAX))
    except RecursionError:
        cause = "it is nested too deeply"
    except (ValueError, msgspec.ValidationError) as error:
        cause = str(error).replace("`$.", "`")
    raise Refusal("bad-replay", f"cannot use the replay {path}: {cause}")


def parse_replay(text: str) -> Replay:
    keys = parse_toml(text)
    if "meta" in keys:
        keys = _from_j_replay(keys, text)
    elif keys.get("schema") != SCHEMA:
        raise ValueError(f"its schema is {keys.get('schema', 'missing')}, not {SCHEMA}")
    replay = msgspec.convert(keys, Replay)
    frames = sum(frames for frames, _ in parse_spans(replay.input))
    if frames > _FRAMES_MAX:
        raise ValueError(f"it has over {_FRAMES_MAX:,} frames")
    if replay.frames not in (None, frames):
        raise ValueError(f"its input has {frames} frames, but frames is {replay.frames}")
    if not all(re.fullmatch(r"[0-9]{1,9}", frame) for frame in replay.course):
        raise ValueError("the keys of course must be frame numbers")
    if replay.signature:
        check_signature(replay.signature)
    if replay.save_json:
        msgspec.json.decode(replay.save_json)
    replay.frames = frames
    return replay


def check_signature(signature: str) -> None:
    if (
        signature.count("|") < 2
        or signature.partition("|")[0] not in KINDS
        or not signature.isprintable()
    ):
        raise ValueError(f"the signature {signature!r} is not detector|scene|location")


class _JMeta(msgspec.Struct):
    schema: str
    rng_seed: int
    frames: _Count


class _JEvent(msgspec.Struct, forbid_unknown_fields=True):
    frame: _Count
    pad: Annotated[int, msgspec.Meta(ge=0, le=0xFFFF)]


class _JReplay(msgspec.Struct, forbid_unknown_fields=True):
    meta: _JMeta
    event: list[_JEvent] = []
    # These name one engine's own modes.
    expected: list[Any] = []


def _from_j_replay(keys: dict[str, Any], text: str) -> dict[str, Any]:
    """Each event's pad holds until the next; the rest is in `# soak-NAME = VALUE` comments."""
    file = msgspec.convert(keys, _JReplay)
    if file.meta.schema != "j-replay-v1":
        raise ValueError(f"its schema is {file.meta.schema}, not j-replay-v1 or {SCHEMA}")
    events = [_JEvent(0, 0), *file.event, _JEvent(file.meta.frames, 0)]
    names = {
        pad: " ".join(name for bit, name in enumerate(_J_BUTTONS) if pad >> bit & 1)
        for pad in {event.pad for event in events}
    }
    lines = []
    for event, following in pairwise(events):
        if following.frame < event.frame:
            raise ValueError(f"the event at frame {event.frame} is out of order or past the end")
        lines.append(f"{following.frame - event.frame} {names[event.pad]}\n")
    found = re.findall(r"(?m)^[ \t]*#[ \t]*soak-([a-z-]+)[ \t]*=(.*)$", text)
    header = {name: value.strip().strip("\"'") for name, value in found}

    def number(name: str) -> int:
        if not re.fullmatch(r"0x[0-9a-fA-F]+|[0-9]+", header[name]):
            raise ValueError(f"soak-{name} is {header[name]!r}, not a whole number")
        return int(header[name], 16 if "x" in header[name] else 10)

    windows = ("softlock-frames", "starve-frames", "battle-frames")
    return {
        "schema": file.meta.schema,
        "scene": header.get("scene", ""),
        "seed": number("seed") if "seed" in header else file.meta.rng_seed,
        "signature": header.get("signature", ""),
        "switches": [name for name in ("bare", "retail") if name in header.get("arming", "")],
        "battles_max": number("expect-max-battles") if "expect-max-battles" in header else None,
        "limits": {name.replace("-", "_"): number(name) for name in windows if name in header},
        "input": "".join(lines),
    }


def _j_masks(profile: Profile, layout: Layout) -> dict[str, int]:
    """By name or role; for a game with sixteen buttons under other names, by bit."""
    masks = {}
    for bit, name in enumerate(_J_BUTTONS):
        if button := profile.button_for(name) or profile.button_for(_J_ROLES.get(name, name)):
            masks[name] = layout.masks[button]
        elif len(profile.buttons) == len(_J_BUTTONS):
            masks[name] = 1 << bit
    return masks
