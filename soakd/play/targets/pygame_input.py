"""A pad as the keyboard and mouse of a pygame program: as events, and as state to poll."""

from collections.abc import Iterator
from typing import Any

import pygame

from soakd.core.options import nearest
from soakd.play.pads import AXIS_MAX, axis_level
from soakd.play.targets.pygame_notes import MOUSE_BUTTONS, Notes

KEY_CODES = {name[2:].lower(): code for name, code in vars(pygame).items() if name.startswith("K_")}
_MODIFIERS = {
    KEY_CODES[name]: getattr(pygame, f"KMOD_{name.upper()}")
    for name in ("lshift", "rshift", "lctrl", "rctrl", "lalt", "ralt")
}
_SCANCODES = {
    code: getattr(pygame, f"KSCAN_{name.upper()}", 0) for name, code in KEY_CODES.items()
} | {pygame.K_BACKQUOTE: pygame.KSCAN_GRAVE, pygame.K_QUOTE: pygame.KSCAN_APOSTROPHE}
# The keyboard is a US one.
_SHIFTED = str.maketrans("`1234567890-=[]\\;',./", '~!@#$%^&*()_+{}|:"<>?')
_KEY_COUNT = 512
_real_key_states = pygame.key.get_pressed


def key_code(name: str) -> int:
    if name.lower() not in KEY_CODES:
        raise ValueError(f"pygame has no key K_{name}{nearest(name.lower(), KEY_CODES)}")
    return int(KEY_CODES[name.lower()])


class _Keys:
    """What key.get_pressed gives: indexed by key code."""

    def __init__(self, codes: set[int]) -> None:
        self._codes = codes

    def __getitem__(self, code: int) -> bool:
        return code in self._codes

    def __len__(self) -> int:
        return _KEY_COUNT

    def __iter__(self) -> Iterator[bool]:
        # pygame-ce raises here, and a game that does this crashes for its players too.
        iter(_real_key_states())
        slots = {code % _KEY_COUNT for code in self._codes}
        return (slot in slots for slot in range(_KEY_COUNT))


def _post(kind: int, **attributes: object) -> None:
    if pygame.display.get_init():
        pygame.event.post(pygame.event.Event(kind, attributes))


class Input:
    def __init__(self, notes: Notes) -> None:
        masks = notes.layout().masks
        self._button_count = len(masks)
        self._key_masks = {masks[name]: key_code(name) for name in notes.keys + notes.last_resorts}
        self._click_masks = {n: masks[name] for name, n in MOUSE_BUTTONS.items() if notes.mouse}
        self._keys: set[int] = set()
        self._keys_before: set[int] = set()
        self._clicks: set[int] = set()
        self._clicks_before: set[int] = set()
        self._pointer = self._pointer_last_asked = (0, 0)
        self._takes_text = True
        # The key that was pressed last, and when it is next repeated.
        self._repeat: tuple[int, float] | None = None

    def install(self) -> None:
        key: Any = pygame.key
        key.get_pressed = lambda: _Keys(self._keys)
        key.get_just_pressed = lambda: _Keys(self._keys - self._keys_before)
        key.get_just_released = lambda: _Keys(self._keys_before - self._keys)
        key.get_mods = self._modifiers
        key.start_text_input = lambda: setattr(self, "_takes_text", True)
        key.stop_text_input = lambda: setattr(self, "_takes_text", False)
        mouse: Any = pygame.mouse
        key.get_focused = mouse.get_focused = lambda: True
        mouse.get_pos = lambda *_, **__: self._pointer
        mouse.set_pos = self._set_pointer
        mouse.get_rel = self._movement
        mouse.get_pressed = lambda num_buttons=3, **_: _flags(self._clicks, num_buttons)
        mouse.get_just_pressed = lambda: _flags(self._clicks - self._clicks_before, 5)
        mouse.get_just_released = lambda: _flags(self._clicks_before - self._clicks, 5)

    def _modifiers(self) -> int:
        return sum(_MODIFIERS.get(code, 0) for code in self._keys)

    def _set_pointer(self, *point: Any) -> None:
        x, y = point if len(point) == 2 else point[0]
        self._pointer = int(x), int(y)

    def _movement(self) -> tuple[int, int]:
        (x, y), self._pointer_last_asked = self._pointer_last_asked, self._pointer
        return self._pointer[0] - x, self._pointer[1] - y

    def apply(self, pad: int, screen_size: tuple[int, int], now_ms: float) -> None:
        self._keys_before, self._clicks_before = self._keys, self._clicks
        self._keys = {code for mask, code in self._key_masks.items() if pad & mask}
        self._clicks = {number for number, mask in self._click_masks.items() if pad & mask}
        self._type(now_ms)
        self._move(pad, screen_size)
        for number in sorted(self._clicks ^ self._clicks_before):
            kind = pygame.MOUSEBUTTONDOWN if number in self._clicks else pygame.MOUSEBUTTONUP
            _post(kind, pos=self._pointer, button=number, clicks=1, touch=False, window=None)

    def _type(self, now_ms: float) -> None:
        delay_ms, interval_ms = pygame.key.get_repeat() if pygame.display.get_init() else (0, 0)
        changed = self._keys ^ self._keys_before
        for code in sorted(changed, key=lambda code: (code not in _MODIFIERS, code)):
            self._post_key(code)
            if code in self._keys:
                self._repeat = code, now_ms + delay_ms
        if self._repeat and delay_ms:
            code, due_ms = self._repeat
            if code in self._keys and now_ms >= due_ms:
                self._post_key(code)
                self._repeat = code, max(now_ms, due_ms + interval_ms)

    def _post_key(self, code: int) -> None:
        kind = pygame.KEYDOWN if code in self._keys else pygame.KEYUP
        text, modifiers = chr(code) if code < 128 else "", self._modifiers()
        if modifiers & pygame.KMOD_SHIFT:
            text = text.upper().translate(_SHIFTED)
        _post(kind, key=code, mod=modifiers, unicode=text, scancode=_SCANCODES[code], window=None)
        if kind == pygame.KEYDOWN and self._takes_text and text and text.isprintable():
            _post(pygame.TEXTINPUT, text=text, window=None)

    def _move(self, pad: int, screen_size: tuple[int, int]) -> None:
        point = list(self._pointer)
        for axis, pixels in enumerate(screen_size):
            if level := axis_level(pad, self._button_count, axis):
                point[axis] = (level - 1) * pixels // AXIS_MAX
        if tuple(point) != self._pointer:
            movement = point[0] - self._pointer[0], point[1] - self._pointer[1]
            self._set_pointer(point)
            held = _flags(self._clicks_before, 3)
            where = {"pos": self._pointer, "rel": movement}
            _post(pygame.MOUSEMOTION, **where, buttons=held, touch=False, window=None)


def _flags(numbers: set[int], count: int) -> tuple[bool, ...]:
    return tuple(number in numbers for number in range(1, count + 1))
