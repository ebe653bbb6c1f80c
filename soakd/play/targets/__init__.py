"""From a target's name to a function that builds its game."""

from collections.abc import Callable
from typing import Any

from soakd.core.errors import Refusal
from soakd.core.loading import load_factory
from soakd.core.options import nearest
lazy from soakd.play.demo import load_demo
lazy from soakd.play.targets.gym import load_gym
lazy from soakd.play.targets.pygame import load_pygame
lazy from soakd.play.targets.remote import load_command

_FORMS = {
    "demo": "demo",
    "gym": "gym:ID",
    "pygame": "pygame:FILE_OR_MODULE",
    "python": "python:module:factory",
    "exec": "exec:COMMAND",
}


def split_target(target: str) -> tuple[str, str]:
    kind, _, rest = target.partition(":")
    if kind not in _FORMS or (kind != "demo" and not rest.strip()) or "\0" in target:
        hint = nearest(kind, _FORMS.keys() - {kind}) or f"; write {', '.join(_FORMS.values())}"
        # The rest may hold a secret.
        shown = f"{kind}:..." if rest.strip() else target
        raise Refusal("bad-target", f"{shown!r} is not a target{hint}")
    return kind, rest


def names_code(target: str) -> bool:
    """Whether the name itself chooses a command to run or a module to import."""
    kind, rest = split_target(target)
    return kind != "demo" and (kind != "gym" or ":" in rest)


def load_target(target: str) -> Callable[[], Any]:
    """Does the imports. Whatever cannot be shared across a fork is left to the function."""
    kind, rest = split_target(target)
    if kind == "demo":
        return load_demo(rest)
    if kind == "gym":
        return load_gym(rest)
    if kind == "pygame":
        return load_pygame(rest)
    if kind == "exec":
        return load_command(rest)
    return load_factory(rest)
