"""What the daemon knows about each kind of job: its options, its seeds and its command line."""

import glob
import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from soakd.core.loading import split_command
from soakd.core.options import Options, describe, flag_of
lazy from soakd.play.targets import split_target
lazy from soakd.soak.options import SEED
lazy from soakd.soak.targets.loading import target_kind

Kind = Literal["run", "play", "scenario"]

_OPTIONS = {
    "run": ("soakd.soak.options", "RunOptions"),
    "play": ("soakd.play.options", "PlayOptions"),
    "scenario": ("soakd.scenario.options", "ScenarioOptions"),
}


def options_type(kind: Kind) -> type[Options]:
    module, name = _OPTIONS[kind]
    return getattr(importlib.import_module(module), name)  # type: ignore[no-any-return]


def check_target(kind: Kind, target: str) -> None:
    """Only its form: loading it would run the user's code in the daemon."""
    if kind == "run":
        target_kind(target)
    else:
        split_target(target)
    if target.startswith("exec:"):
        split_command(target.removeprefix("exec:"))


def seeded(kind: Kind, values: Mapping[str, Any], number: int) -> dict[str, int]:
    """The seed option of a job's run. The first is the config's, and no two runs share one."""
    if kind == "run":
        return {"seed": (values.get("seed", SEED) + number - 1) % 2**32}
    if kind == "play":
        options: Any = msgspec.convert(values, options_type(kind))
        # A soak that is bounded by time alone may use any number of seeds.
        stride = options.seeds or 2**32
        return {"seed_base": options.seed_base + (number - 1) * stride}
    return {}


def as_flags_take_them(kind: Kind, values: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has lists where flags have commas, one item needs no brackets, and no shell reads ~."""
    result = dict(values)
    for field in msgspec.structs.fields(options_type(kind)):
        info, _, extra = describe(field.type)
        value = values.get(field.name)
        if isinstance(info, msgspec.inspect.ListType):
            if isinstance(value, str):
                result[field.name] = [value]
        elif extra["metavar"] == "LIST" and isinstance(value, list):
            result[field.name] = ",".join(map(str, value))
        if extra["is_path"] and value:
            result[field.name] = _with_home(result[field.name])
    return result


def _with_home(value: object) -> object:
    if isinstance(value, list):
        return list(map(_with_home, value))
    return os.path.expanduser(value) if isinstance(value, str) else value


def input_patterns(kind: Kind, values: Mapping[str, Any]) -> dict[str, list[str]]:
    """The options that list files, where a shell would have expanded patterns."""
    return {
        field.name: values[field.name]
        for field in msgspec.structs.fields(options_type(kind))
        if describe(field.type)[2]["is_path"] and isinstance(values.get(field.name), list)
    }


def matching_files(pattern: str, folder: Path) -> list[str]:
    if (folder / pattern).exists():
        return [pattern]
    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


def command_line(kind: Kind, values: Mapping[str, Any], folder: Path) -> list[str]:
    """The arguments of the soakd command with these options, to be run in `folder`."""
    values = dict(values)
    for name, patterns in input_patterns(kind, values).items():
        values[name] = [
            path for each in patterns for path in matching_files(each, folder) or [each]
        ]
    flags: list[str] = []
    positionals: list[str] = []
    for field in msgspec.structs.fields(options_type(kind)):
        value = values.get(field.name, False)
        flag = flag_of(field.name)
        items = value if isinstance(value, list) else [value]
        if isinstance(value, bool):
            flags += [flag] if value else []
        elif describe(field.type)[2]["positional"]:
            positionals += map(str, items)
        else:
            flags += [f"{flag}={item}" for item in items]
    return [kind, *flags, "--", *positionals]
