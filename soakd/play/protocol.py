"""What soakd asks of a game. docs/game-targets.md describes the optional parts."""

import dataclasses
import re
from collections.abc import Mapping, Sequence, Set
from typing import Any, Protocol

import msgspec
import xxhash

from soakd.core.errors import Refusal


class Game(Protocol):
    buttons: Sequence[str]

    def reset(self, scene: str, seed: int) -> None: ...

    def step(self, pad: int) -> bool | str | None:
        """Plays a frame; bit i of `pad` is button i. True is a game over, a string an error."""

    def digest(self) -> object:
        """Everything that a player could see move."""


# Optional methods that describe the frame just played, and those that do something.
VIEWS = (
    *("scene", "holder", "position", "script", "picker", "advice", "cell", "can_save"),
    *("floats", "values", "violations", "queues", "effects", "capped"),
)
# As properties these would be passed over, and their checks with them.
_CHECKS = ("floats", "values", "violations", "queues")
ACTIONS = (
    *("configure", "vary", "save", "load", "enter"),
    *("snapshot", "restore", "picture", "describe"),
)
ROLES = ("up", "down", "left", "right", "confirm", "cancel", "start")
BUTTONS_MAX = 1024
_BUTTON_NAME = re.compile(r"[^\s'=#\x00-\x1f\x7f]+")


class Profile(msgspec.Struct, kw_only=True):
    """What a game declares. Each field but `parts` is the attribute of the same name."""

    buttons: list[str]
    axes: list[str] = []
    exclusive: bool = False
    last_resorts: list[str] = []
    roles: dict[str, str] = {}
    scenes: list[str] = msgspec.field(default_factory=lambda: ["main"])
    variants: dict[str, list[str]] = {}
    saves: dict[str, Any] = {}
    switches: list[str] = []
    tile_size: float = 128
    frames_per_second: float = 60
    parts: set[str] = set()

    def __post_init__(self) -> None:
        names = self.buttons + self.axes
        if not 0 < len(names) <= BUTTONS_MAX or len(set(names)) < len(names):
            raise ValueError(f"buttons must be 1 to {BUTTONS_MAX} different names")
        for name in names:
            if not _BUTTON_NAME.fullmatch(name):
                raise ValueError(f"the button name {name!r} is empty or has a space, ', = or #")
        for name in (*self.scenes, *self.variants):
            if not name or "+" in name or "@" in name:
                raise ValueError(f"the scene or variant name {name!r} is empty or has + or @")
        for role, button in self.roles.items():
            if role not in ROLES or button not in self.buttons:
                raise ValueError(f"roles must map {', '.join(ROLES)} to buttons")
        if not set(self.last_resorts) <= set(self.buttons):
            raise ValueError("last_resorts must be among the buttons")
        if not self.scenes or min(self.tile_size, self.frames_per_second) <= 0:
            raise ValueError("scenes is empty, or tile_size or frames_per_second is not positive")

    def button_for(self, role: str) -> str | None:
        by_name = (button for button in self.buttons if button.lower() == role)
        return self.roles.get(role) or next(by_name, None)


def profile_of(game: Any) -> Profile:
    for name in ("buttons", "reset", "step", "digest"):
        if not hasattr(game, name):
            raise Refusal("bad-game", f"the game has no {name}; see docs/game-targets.md")
    for name in _CHECKS:
        if isinstance(getattr(type(game), name, None), property):
            raise Refusal("bad-game", f"{name} must be a method, not a property")
    declared = {
        name: getattr(game, name) for name in Profile.__struct_fields__ if hasattr(game, name)
    }
    parts = {name for name in VIEWS + ACTIONS if callable(getattr(game, name, None))}
    if "scenes" in declared:
        parts.add("scenes")
    try:
        profile = msgspec.convert(declared | {"parts": parts}, Profile)
    except msgspec.ValidationError as error:
        raise Refusal("bad-game", f"the game is not declared properly: {error}") from None
    profile.parts |= {role for role in ROLES if profile.button_for(role)}
    return profile


def _plain(value: Any) -> object:
    if hasattr(value, "tobytes"):
        return value.tobytes()
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = msgspec.msgpack.Encoder(enc_hook=_plain, order="deterministic").encode


def fingerprint(state: object) -> int:
    """64 bits that are the same for equal states in every process, unlike `hash`."""
    try:
        return xxhash.xxh3_64_intdigest(_encode(state))
    except TypeError, OverflowError:
        return xxhash.xxh3_64_intdigest(_encode(_by_parts(state)))


def _by_parts(state: Any) -> object:
    """For what has no canonical encoding: huge integers, mixed sets, keys that are not strings."""
    if isinstance(state, Mapping):
        return sorted(map(fingerprint, state.items()))
    if isinstance(state, Set):
        return sorted(map(fingerprint, state))
    if dataclasses.is_dataclass(state):
        return [fingerprint(getattr(state, field.name)) for field in dataclasses.fields(state)]
    if isinstance(state, Sequence):
        return list(map(fingerprint, state))
    text = hex(state) if isinstance(state, int) else repr(state)
    if " at 0x" in text:
        kind = type(state).__name__
        raise Refusal("bad-game", f"a digest must be plain data, but it holds a {kind}")
    return text
