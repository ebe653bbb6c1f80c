"""One definition of a command's options, which serves both its flags and the daemon's config.

A field is `Annotated[type, option("What it does.", ge=1)]`. Its flag is its name with dashes.
Types are str, int, float, bool, list[str] and `| None` of those; paths are strings.
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import msgspec.inspect

from soakd.core.errors import Refusal


class Options(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Subclasses repeat `kw_only=True`. `__post_init__` may raise ValueError with the cause."""


def option(
    description: str,
    *,
    positional: bool = False,
    metavar: str | None = None,
    is_path: bool = False,
    **bounds: Any,
) -> msgspec.Meta:
    """`bounds` are msgspec's: ge, gt, le, min_length and so on."""
    extra = {"positional": positional, "metavar": metavar, "is_path": is_path}
    return msgspec.Meta(description=description, extra=extra, **bounds)


def describe(annotation: Any) -> tuple[msgspec.inspect.Type, str, dict[str, Any]]:
    """A field's type without `| None`, its description and what `option` noted."""
    info = msgspec.inspect.type_info(annotation)
    if isinstance(info, msgspec.inspect.UnionType):
        info = info.types[0]
    assert isinstance(info, msgspec.inspect.Metadata), "annotate the type itself with option()"
    return info.type, (info.extra_json_schema or {})["description"], info.extra or {}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(values: Mapping[str, object]) -> list[str]:
    """The words that give these options on a command line."""
    words: list[str] = []
    for name, value in values.items():
        for each in value if isinstance(value, list) else [value]:
            words += [flag_of(name)] if each is True else [flag_of(name), str(each)]
    return words


def nearest(word: str, known: Iterable[str]) -> str:
    """A hint to append to an error, or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def parse_options[OptionsT: Options](
    kind: type[OptionsT], values: Mapping[str, object], *, flags: bool
) -> OptionsT:
    """Checks values from the command line (`flags`) or from a config file."""
    for name in values:
        if name not in kind.__struct_fields__:
            hint = nearest(name, kind.__struct_fields__)
            raise Refusal("bad-option", f"there is no option {name}{hint}")
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        found = re.fullmatch(r"(.*) - at `\$\.(\w+).*`", str(error))
        if found is None:
            raise Refusal("bad-option", str(error)) from None
        problem, name = found.groups()
        label = flag_of(name) if flags else name
        problem = problem.replace("`", "").replace(" | null", "")
        raise Refusal("bad-option", f"{label}: {problem[0].lower()}{problem[1:]}") from None
