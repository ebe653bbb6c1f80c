"""Scene labels, `scene+variant@save`, and what else a game needs in order to start."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from soakd.core.errors import Refusal
from soakd.core.options import nearest
from soakd.play.options import Limits
from soakd.play.protocol import Profile

ROUND_TRIP = "rt"


class Setup(msgspec.Struct, frozen=True):
    """What all the runs of a soak have in common."""

    target: str
    switches: list[str] = []
    limits: Limits = Limits()


class Start(msgspec.Struct, frozen=True):
    """Frame 0. `save_json` is the label's save, if that is not one of the game's own."""

    label: str
    seed: int
    save_json: str = ""


class Label(NamedTuple):
    scene: str
    variants: list[str]
    save: str

    @classmethod
    def parse(cls, text: str) -> Label:
        place, _, save = text.partition("@")
        scene, *variants = place.split("+")
        return cls(scene, variants, save)


def all_labels(profile: Profile) -> list[str]:
    variants = dict(profile.variants)
    if {"save", "load"} <= profile.parts:
        variants.setdefault(ROUND_TRIP, profile.scenes)
    twins = [f"{scene}+{name}" for name, scenes in variants.items() for scene in scenes]
    return profile.scenes + twins


def check_start(start: Start, profile: Profile) -> None:
    def need(kind: str, name: str, known: Any) -> None:
        if name not in known:
            hint = nearest(name, known) or f"; it has {', '.join(list(known)[:20]) or 'none'}"
            raise Refusal("unknown-scene", f"the game has no {kind} {name!r}{hint}")

    label = Label.parse(start.label)
    need("scene", label.scene, profile.scenes)
    if (label.save or ROUND_TRIP in label.variants) and not {"save", "load"} <= profile.parts:
        raise Refusal("unknown-scene", f"{start.label} needs a game with save and load")
    for variant in label.variants:
        if variant != ROUND_TRIP:
            need("variant", variant, profile.variants)
            if "vary" not in profile.parts:
                raise Refusal("unknown-scene", f"{start.label} needs a game with vary")
    if label.save and not start.save_json:
        need("save", label.save, profile.saves)


def read_save(card: str, label: str) -> str:
    """The label's save from a folder of saves, or nothing if it is not there."""
    path = Path(card, Label.parse(label).save + ".json")
    if not card or not path.is_file():
        return ""
    try:
        return msgspec.json.format(path.read_text("utf-8-sig"), indent=-1)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal("bad-save", f"{path} is not JSON in UTF-8: {error}") from None
