"""Gymnasium's spaces: pads as actions, and a quick test that an observation is in its space."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy
from gymnasium import spaces

from soakd.core.errors import Refusal
from soakd.play.pads import AXIS_BITS, AXIS_MAX
from soakd.play.protocol import BUTTONS_MAX

_IDLE_NAMES = ("NOOP", "done")
# Above this size an observation is a picture, and its elements have no meaning of their own.
_NAMED_ELEMENTS_MAX = 64
_SCALARS = frozenset({int, str, numpy.int64, numpy.int32})

Checker = Callable[[Any], str | None]


class Actions:
    """A small Discrete space is a button for each action, MultiBinary buttons, the rest axes."""

    def __init__(self, space: Any, names: list[str]) -> None:
        self.buttons: list[str] = []
        self.axes: list[str] = []
        self.exclusive = isinstance(space, spaces.Discrete) and int(space.n) <= BUTTONS_MAX
        self.action_for: Callable[[int], Any]
        if self.exclusive:
            first, count = int(space.start), int(space.n)
            names = [re.sub(r"\W", "_", str(name)) for name in names[:count]]
            names += ["action"] * (count - len(names))
            self.buttons = [f"{name}:{first + index}" for index, name in enumerate(names)]
            idle = next((names.index(name) for name in _IDLE_NAMES if name in names), 0)
            actions = [first + idle, *range(first, first + count)]
            self.action_for = lambda pad: actions[pad.bit_length()]
        elif isinstance(space, spaces.MultiBinary):
            bits = range(int(numpy.prod(space.shape)))
            self.buttons = [f"bit{bit}" for bit in bits]
            self.action_for = lambda pad: numpy.array(
                [pad >> bit & 1 for bit in bits], space.dtype
            ).reshape(space.shape)
        else:
            self.action_for = self._on_axes(space)

    def _on_axes(self, space: Any) -> Callable[[int], Any]:
        if isinstance(space, spaces.Dict):
            members = {key: self._on_axes(member) for key, member in space.items()}
            return lambda pad: {key: member(pad) for key, member in members.items()}
        if isinstance(space, spaces.Tuple):
            items = [self._on_axes(member) for member in space]
            return lambda pad: tuple(item(pad) for item in items)
        low, high = _bounds(space)
        shifts = [AXIS_BITS * (len(self.axes) + index) for index in range(low.size)]
        self.axes += [f"axis{shift // AXIS_BITS}" for shift in shifts]
        is_whole = not numpy.issubdtype(space.dtype, numpy.floating)
        stride, rest = (high - low + is_whole) / (AXIS_MAX - 1), numpy.clip(0, low, high)

        def action_for(pad: int) -> Any:
            levels = numpy.array([pad >> shift & AXIS_MAX for shift in shifts])
            values = numpy.where(levels, numpy.minimum(low + (levels - 1) * stride, high), rest)
            values = numpy.floor(values) if is_whole else values
            action = values.astype(space.dtype).reshape(space.shape)
            return action[()] if isinstance(space, spaces.Discrete) else action

        return action_for


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        # An axis with no end gets a unit's range, as most such environments expect.
        low, high = space.low.astype(float), space.high.astype(float)
        low = numpy.where(space.bounded_below, low, numpy.minimum(high - 1, -1))
        high = numpy.where(space.bounded_above, high, numpy.maximum(low + 1, 1))
    elif isinstance(space, spaces.MultiBinary):
        low, high = numpy.zeros(space.shape), numpy.ones(space.shape)
    elif isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    else:
        raise Refusal("bad-target", f"a pad cannot give actions in a {type(space).__name__} space")
    return numpy.ravel(low).astype(float), numpy.ravel(high).astype(float)


def checker_for(space: Any, name: str) -> Checker:
    """The space's own `contains` has the last word; the short cuts only ever say yes."""

    def ask_space(value: Any) -> str | None:
        return None if space.contains(value) else f"{name}: {str(value)[:200]} is not in {space}"

    if isinstance(space, spaces.Dict):
        return _dict_checker(space, name, ask_space)
    if isinstance(space, spaces.Box):
        return _box_checker(space, name, ask_space)
    remembered = lru_cache(1024, typed=True)(ask_space)
    return lambda value: remembered(value) if type(value) in _SCALARS else ask_space(value)


def _dict_checker(space: Any, name: str, ask_space: Checker) -> Checker:
    members = {key: checker_for(member, f"{name}.{key}") for key, member in space.items()}
    keys, pairs = set(members), list(members.items())

    def check(value: Any) -> str | None:
        if not isinstance(value, dict) or value.keys() != keys:
            return ask_space(value)
        for key, member in pairs:
            if problem := member(value[key]):
                return problem
        return None

    return check


def _box_checker(space: Any, name: str, ask_space: Checker) -> Checker:
    shape, dtype, low, high = space.shape, space.dtype, space.low, space.high
    takes_any_byte = dtype == numpy.uint8 and not low.any() and (high == 255).all()
    bounds = list(zip(low.flat, high.flat, strict=True)) if low.size <= _NAMED_ELEMENTS_MAX else []
    bounds = [(least.item(), most.item()) for least, most in bounds]

    def check(value: Any) -> str | None:
        if type(value) is not numpy.ndarray or value.shape != shape or value.dtype != dtype:
            return ask_space(value)
        if takes_any_byte:
            return None
        if not bounds:
            return ask_space(value)
        for index, element in enumerate(value.ravel().tolist()):
            least, most = bounds[index]
            if not least <= element <= most:
                return f"{name}[{index}]: {element:g} is outside {least:g} to {most:g}"
        return None

    return check
