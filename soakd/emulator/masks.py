"""Field masks: `a(b,c),d.e` selects what a reply holds or what an update touches."""

import re
from functools import cache, lru_cache
from typing import Any

import msgspec
import msgspec.inspect

from soakd.emulator.errors import ApiError, invalid
from soakd.emulator.requests import UNIMPLEMENTED_NAMES, camel_case
from soakd.emulator.schema import Message

# Field name to the mask within it. None selects all of a field. Shared: never change one.
type Mask = "dict[str, Mask] | None"
NESTING_MAX = 32


@lru_cache(maxsize=256)
def parse(text: str, kind: type[Message]) -> Mask:
    """Refuses a path that `kind` does not have."""
    root: dict[str, Any] = {}
    prefixes: list[list[str]] = [[]]
    for found in re.finditer(r"([^,()]*)([,()]|\Z)", text):
        written, mark = found[1].strip(), found[2]
        path = prefixes[-1] + [camel_case(name) for name in re.split(r"[./]", written)]
        if len(path) > NESTING_MAX or (mark == ")" and len(prefixes) == 1):
            raise _bad_mask(text)
        if mark == "(":
            prefixes.append(path)
        elif written:
            _add(root, _checked(["", *path], kind))
        if mark == ")":
            prefixes.pop()
    if len(prefixes) > 1 or not root:
        raise _bad_mask(text)
    mask: Mask = root[""]
    return mask


def for_update(text: str, kind: type[Message]) -> Mask:
    if not text.strip():
        raise invalid("At least one field must be listed in 'fields'. (Use '*' for all fields.)")
    return parse(text, kind)


def _bad_mask(path: str) -> ApiError:
    description = (
        f"Error expanding 'fields' parameter. Cannot find matching fields for path '{path}'."
    )
    violation = {"field": path, "description": description}
    details = {"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": [violation]}
    return ApiError(400, f"Request contains an invalid argument. Invalid field: {path}", [details])


@cache
def _info(kind: type[Message]) -> msgspec.inspect.Type:
    return msgspec.inspect.type_info(kind)


def _checked(path: list[str], kind: type[Message]) -> list[str]:
    if path[-1] == "*":
        path = path[:-1]
    info = _info(kind)
    for name in path[1:]:
        if isinstance(info, msgspec.inspect.UnionType):
            info = info.types[0]
        info = getattr(info, "item_type", info)
        known = {field.encode_name: field.type for field in getattr(info, "fields", ())}
        if isinstance(info, msgspec.inspect.AnyType) or (known and name in UNIMPLEMENTED_NAMES):
            break
        if name not in known:
            raise _bad_mask(".".join(path[1:]))
        info = known[name]
    return path


def _add(tree: dict[str, Any], path: list[str]) -> None:
    for name in path[:-1]:
        if (inner := tree.setdefault(name, {})) is None:
            return
        tree = inner
    tree[path[-1]] = None


def wants(mask: Mask, name: str) -> bool:
    return mask is None or name in mask


def within(mask: Mask, name: str) -> Mask:
    """An empty mask where `name` is not selected."""
    return None if mask is None else mask.get(name, {})


def select(value: Any, mask: Mask) -> Any:
    if mask is None:
        return value
    if isinstance(value, list | tuple):
        return [select(item, mask) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: select(item, mask[name]) for name, item in value.items() if name in mask}


def merged[M: Message](old: M, new: M, mask: Mask) -> M:
    """`old` with the masked fields of `new`. A masked field that `new` lacks is cleared."""
    fields = _merged(msgspec.to_builtins(old), msgspec.to_builtins(new), mask)
    try:
        return msgspec.convert(fields, type(old))
    except msgspec.ValidationError as error:
        raise invalid(f"The update leaves an invalid value: {error}") from None


def _merged(old: Any, new: Any, mask: Mask) -> Any:
    if mask is None or not isinstance(new or old or {}, dict):
        return new
    result = dict(old or {})
    for name, inner in mask.items():
        result[name] = _merged(result.get(name), (new or {}).get(name), inner)
    return {name: value for name, value in result.items() if value not in (None, {})}
