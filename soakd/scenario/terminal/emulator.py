"""A terminal without a window: bytes go in; screens and replies come out."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from soakd.scenario.directives import Keystroke
from soakd.scenario.screen import CELL_HEIGHT, CELL_WIDTH, Cursor, Screen
from soakd.scenario.terminal import inputs
from soakd.scenario.terminal.native import check, ffi, lib, new, owned
from soakd.scenario.terminal.reader import Reader

FOREGROUND = (229, 229, 229)
BACKGROUND = (0, 0, 0)
# History is never shown, but a resize can bring some of it back.
SCROLLBACK_LINES = 1000
_SYNCHRONIZED_OUTPUT = 2026


class Terminal:
    def __init__(self, columns: int, rows: int) -> None:
        self.on_reply: Callable[[bytes], None] = lambda _reply: None
        # A program is drawing under synchronized output, and the screen is as it was before that.
        self.is_mid_update = False
        self.updates_begun = 0
        self._errors: list[BaseException] = []
        self._resources = ExitStack()
        terminal = owned("GhosttyTerminal", "terminal", columns, rows)
        self._handle = self._resources.enter_context(terminal)[0]
        self._reader = Reader(self._handle, self._resources)
        # The library keeps only pointers, so the callbacks must stay alive here.
        self._settings = {
            "WRITE_PTY": self._callback("WritePty", self._reply),
            "RENDER_HOLD": self._callback("RenderHold", self._hold),
            "SIZE": self._callback("Size", self._tell_size),
            "COLOR_SCHEME": self._callback("ColorScheme", _tell_scheme),
            "SCROLLBACK_MAX_LINES": new("size_t", SCROLLBACK_LINES),
            "COLOR_FOREGROUND": new("GhosttyColorRgb", FOREGROUND),
            "COLOR_BACKGROUND": new("GhosttyColorRgb", BACKGROUND),
            # A program's images and own glyphs are not drawn, so it must not be told that they are.
            "KITTY_IMAGE_STORAGE_LIMIT": new("uint64_t", 0),
            "GLYPH_PROTOCOL": new("bool", False),
        }
        for name, value in self._settings.items():
            option = getattr(lib, f"GHOSTTY_TERMINAL_OPT_{name}")
            check(lib.ghostty_terminal_set(self._handle, option, value))
        self.resize(columns, rows)

    def close(self) -> None:
        self._resources.close()

    def feed(self, data: bytes) -> None:
        lib.ghostty_terminal_vt_write(self._handle, data, len(data))
        self._raise_callback_error()

    def resize(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        check(lib.ghostty_terminal_resize(self._handle, columns, rows, CELL_WIDTH, CELL_HEIGHT))
        self._raise_callback_error()

    def screen(self) -> Screen:
        return self._shown().screen()

    def cursor(self) -> Cursor:
        return self._shown().cursor()

    def end_update(self) -> None:
        """Shows what has been drawn so far. The library has no clock, and would wait for ever."""
        if self.is_mid_update:
            mode = new("GhosttyTerminalModeConfig", (_SYNCHRONIZED_OUTPUT, False))
            check(lib.ghostty_terminal_set(self._handle, lib.GHOSTTY_TERMINAL_OPT_MODE, mode))
            self.is_mid_update = False

    def encode_key(self, stroke: Keystroke) -> bytes:
        return inputs.encode_key(self._handle, stroke)

    def encode_click(self, row: int, column: int, button: str) -> bytes:
        """Nothing, if the program has not asked for the mouse."""
        return inputs.encode_click(self._handle, (self.columns, self.rows), row, column, button)

    def _shown(self) -> Reader:
        if not self.is_mid_update:
            self._reader.update()
        return self._reader

    def _callback(self, kind: str, function: Callable[..., object]) -> Any:
        """An exception cannot pass through C, so it is kept until the call returns."""

        def keep(_type: object, error: BaseException, _traceback: object) -> None:
            self._errors.append(error)

        return ffi.callback(f"GhosttyTerminal{kind}Fn", function, onerror=keep)

    def _raise_callback_error(self) -> None:
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    def _reply(self, _terminal: Any, _user: Any, data: Any, length: int) -> None:
        self.on_reply(bytes(ffi.buffer(data, length)))

    def _hold(self, _terminal: Any, _user: Any, is_held: bool) -> None:
        self.is_mid_update = is_held
        if is_held:
            # The same write may go on into the next frame, so the finished one is taken now.
            self._reader.update()
            self.updates_begun += 1

    def _tell_size(self, _terminal: Any, _user: Any, size: Any) -> bool:
        size.rows, size.columns = self.rows, self.columns
        size.cell_width, size.cell_height = CELL_WIDTH, CELL_HEIGHT
        return True


def _tell_scheme(_terminal: Any, _user: Any, scheme: Any) -> bool:
    scheme[0] = lib.GHOSTTY_COLOR_SCHEME_DARK
    return True
