"""A real program behind a pseudo-terminal. Nothing here blocks until `close`."""

import fcntl
import os
import re
import select
import shlex
import shutil
import socket
import subprocess
import sys
import termios
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from struct import pack

from soakd.scenario.results import Abort
from soakd.scenario.screen import CELL_HEIGHT, CELL_WIDTH

OUTPUT_BYTES_MAX = 1024**3
# A program that asks and never reads the answers gets no more of them.
REPLY_BACKLOG_BYTES_MAX = 1024**2
READ_BYTES = 4096

_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
FIXED_ENVIRONMENT = {
    "TERM": "xterm-256color",
    "COLORTERM": "truecolor",
    "LANG": _LOCALE,
    "LC_ALL": _LOCALE,
    "TZ": "UTC",
    "SHELL": "/bin/sh",
}
_KEEPER = Path(__file__).with_name("keeper.py")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|[<>]&""")
_NEEDS_A_SHELL = re.compile(r"[|&;()\n]|^\s*(\w+=|(exec|exit|read|cd|command|eval|\.|:|!)(\s|$))")
_IUTF8 = 0x4000


def _shell_line(command: str, folder: Path, search_path: str) -> str:
    """A simple command replaces the shell, so that signals and the exit code are its own."""
    if _NEEDS_A_SHELL.search(_QUOTED.sub("_", command)):
        return command
    name = shlex.split(command)[0]
    if not re.search(r"[$`~*?<>]", name):
        places = os.pathsep.join(str(folder / entry) for entry in search_path.split(os.pathsep))
        if not shutil.which(folder / name if "/" in name else name, path=places):
            where = f"in {folder}" if "/" in name else "on PATH"
            raise Abort("error", f"spawn: there is no executable {name} {where}")
    return f"exec {command}"


def _utf8(text: str) -> str:
    """The program's locale is UTF-8, whatever soakd's own is."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


class Program:
    def __init__(
        self, command: str, folder: Path, environment: Mapping[str, str], columns: int, rows: int
    ) -> None:
        line = _shell_line(command, folder, environment["PATH"])
        self.exit_code: int | None = None
        self.is_hung_up = False
        self._output_bytes = 0
        self._unsent = bytearray()
        with ExitStack() as theirs, ExitStack() as ours:
            self._pty, terminal = os.openpty()
            self._terminal_end = ours.enter_context(ExitStack())
            self._terminal_end.callback(os.close, self._pty)
            theirs.callback(os.close, terminal)
            self._channel, keeper_end = socket.socketpair()
            ours.enter_context(self._channel)
            theirs.enter_context(keeper_end)
            modes = termios.tcgetattr(terminal)
            modes[0] |= _IUTF8
            termios.tcsetattr(terminal, termios.TCSANOW, modes)
            self.resize(columns, rows)
            os.set_blocking(self._pty, False)
            self._channel.setblocking(False)
            passed = (terminal, keeper_end.fileno())
            shell = ["/bin/sh", "-c", _utf8(line)]
            self._keeper = subprocess.Popen(
                [sys.executable, "-IS", _KEEPER, *map(str, passed), *shell],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd=folder,
                env={name: _utf8(value) for name, value in environment.items()},
                pass_fds=passed,
                start_new_session=True,
            )
            self._ends = ours.pop_all()

    @property
    def root_pid(self) -> int:
        return self._keeper.pid

    @property
    def is_over(self) -> bool:
        """Nothing more can appear on the screen."""
        return self.is_hung_up and self.exit_code is not None

    @property
    def has_unsent_input(self) -> bool:
        return bool(self._unsent) and not self.is_hung_up

    @property
    def has_survivors(self) -> bool:
        return self._keeper.poll() is None

    def hang_up(self) -> None:
        """Gives up the terminal. What the program left in the background lives until `close`."""
        self._terminal_end.close()

    def close(self) -> None:
        """Hangs up, and returns when the program and its descendants are gone."""
        self._ends.close()
        self._keeper.wait()

    def resize(self, columns: int, rows: int) -> None:
        size = pack("4H", rows, columns, columns * CELL_WIDTH, rows * CELL_HEIGHT)
        fcntl.ioctl(self._pty, termios.TIOCSWINSZ, size)

    def send(self, data: bytes) -> None:
        self._unsent += data
        self._flush()

    def reply(self, data: bytes) -> None:
        if len(self._unsent) < REPLY_BACKLOG_BYTES_MAX:
            self.send(data)

    def wait(self, seconds: float) -> None:
        """Until there is output, room for unsent input or an exit code."""
        events = select.poll()
        if not self.is_hung_up:
            events.register(self._pty, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        if self.exit_code is None:
            events.register(self._channel, select.POLLIN)
        events.poll(seconds * 1000)
        self._flush()
        if self.exit_code is None:
            with suppress(BlockingIOError):
                if not (code := self._channel.recv(1)):
                    raise Abort("error", "the process that watches the program was killed")
                self.exit_code = code[0]

    def read(self) -> bytes:
        try:
            data = os.read(self._pty, READ_BYTES)
        except BlockingIOError:
            self.is_hung_up = False
            return b""
        except OSError:
            data = b""
        self.is_hung_up = not data
        self._output_bytes += len(data)
        if self._output_bytes > OUTPUT_BYTES_MAX:
            raise Abort("error", f"the program wrote over {OUTPUT_BYTES_MAX:,} bytes, the limit")
        return data

    def _flush(self) -> None:
        if self._unsent:
            # A full buffer is tried again later, and a hang-up is seen by `read`.
            with suppress(OSError):
                del self._unsent[: os.write(self._pty, self._unsent)]
