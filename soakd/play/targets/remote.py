"""A game in another process, spoken to in JSON lines. docs/game-targets.md has the protocol."""

import base64
import codecs
import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BufferedReader
from typing import IO, Any, cast

import msgspec

from soakd.core.errors import Refusal
from soakd.core.loading import split_command
from soakd.core.options import nearest
from soakd.core.redaction import redact, separate_secrets
from soakd.play.processes import die_with_parent, ending_of, output_tail
from soakd.play.protocol import ACTIONS, VIEWS, Profile
from soakd.play.stage import GameFault, tick_error

BATCH_FRAMES = 512
LINE_BYTES_MAX = 2**26
EXIT_SECONDS = 2
_MAPPINGS = ("floats", "values", "queues")
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class RemoteGame:
    """Pads go out in batches. Each frame has its own reply, so a death is pinned to its frame."""

    _requests: IO[bytes]
    _replies: IO[bytes]

    def __init__(self, target: str = "") -> None:
        # What the game says as it dies is stored, and may quote its command.
        _, self._secrets = separate_secrets(target)
        self._view: dict[str, Any] = {}
        self._announced: list[int] = []
        self._replies_due = 0

    def declare(self, declaration: dict[str, Any]) -> None:
        """Takes on the attributes and the optional parts that the game says it has."""
        for name in declaration.keys() & set(Profile.__struct_fields__) - {"parts"}:
            setattr(self, name, declaration[name])
        parts = declaration.get("parts", [])
        for name in parts if isinstance(parts, list) else [parts]:
            if name in VIEWS:
                setattr(self, name, partial(self._field, name, {} if name in _MAPPINGS else None))
            elif name in ACTIONS:
                setattr(
                    self, name, self._picture if name == "picture" else partial(self._ask, name)
                )
            else:
                hint = nearest(str(name), VIEWS + ACTIONS)
                raise Refusal("bad-game", f"the game lists an unknown part, {name!r}{hint}")

    def _field(self, name: str, default: object) -> object:
        value = self._view.get(name, default)
        if name in ("scene", "holder") and not isinstance(value, str):
            raise Refusal("bad-game", f"the game has the part {name}, but a reply has no such text")
        return value

    def _picture(self) -> bytes:
        return base64.b64decode(self._ask("picture"))

    def digest(self) -> object:
        return self._view["digest"]

    def reset(self, scene: str, seed: int) -> str | None:
        self._send({"do": "reset", "scene": scene, "seed": seed})
        outcome = self._take(self._receive())
        return outcome if isinstance(outcome, str) else None

    def announce_pads(self, pads: list[int]) -> None:
        self._announced = pads

    def step(self, pad: int) -> bool | str:
        if not self._replies_due:
            batch = self._announced[:BATCH_FRAMES] or [pad]
            del self._announced[:BATCH_FRAMES]
            self._send({"do": "step", "pads": batch})
            self._replies_due = len(batch)
        self._replies_due -= 1
        return self._take(self._receive())

    def _take(self, view: dict[str, Any]) -> bool | str:
        if "panic" in view:
            said = view["panic"], view.get("detail", view["panic"])
            raise GameFault("panic", *(redact(str(each), self._secrets) for each in said))
        if view.get("error"):
            return redact(str(view["error"]), self._secrets)
        if "digest" not in view:
            shown = redact(str(view), self._secrets)[:100]
            raise Refusal("bad-game", f"a reply of the game has no digest: {shown}")
        self._view = view
        return bool(view.get("over"))

    def _ask(self, action: str, argument: object = None) -> Any:
        self._send({"do": action, "argument": argument})
        reply = self._receive()
        is_view = action in ("vary", "load", "enter", "restore") or reply.keys() & {
            "panic",
            "error",
        }
        if is_view and isinstance(outcome := self._take(reply), str):
            raise tick_error(outcome)
        return reply.get("result")

    def _send(self, request: dict[str, object]) -> None:
        # A session may end in the middle of a batch.
        while self._replies_due:
            self._replies_due -= 1
            self._receive()
        # If the game is gone, reading its reply will say how it went.
        with suppress(BrokenPipeError):
            self._requests.write(msgspec.json.encode(request) + b"\n")
            self._requests.flush()

    def _receive(self) -> dict[str, Any]:
        line = self._replies.readline(LINE_BYTES_MAX)
        if not line.endswith(b"\n") and len(line) < LINE_BYTES_MAX:
            self._replies_due = 0
            ending = ending_of(self._exit_code())
            raise GameFault(
                "crash",
                ending,
                f"the game ended with {ending}\n{output_tail(self._secrets)}".strip(),
            )
        try:
            reply = _decode(line)
        except ValueError, msgspec.DecodeError, RecursionError:
            shown = redact(line.decode(errors="replace"), self._secrets)[:80]
            raise Refusal(
                "bad-game",
                f"the game wrote {shown!r}, which is not a line with one JSON object; "
                "anything else belongs on stderr",
            ) from None
        if reply.get("over") or reply.get("error") or "panic" in reply:
            self._replies_due = 0
        return reply

    def _exit_code(self) -> int:
        raise NotImplementedError


class CommandGame(RemoteGame):
    def __init__(self, text: str) -> None:
        super().__init__(f"exec:{text}")
        command, variables = split_command(text)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=os.environ | variables, preexec_fn=die_with_parent
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._send({"do": "hello", "version": 1})
        # .NET and PowerShell start their UTF-8 output with one.
        if cast(BufferedReader, self._replies).peek().startswith(codecs.BOM_UTF8):
            self._replies.read(len(codecs.BOM_UTF8))
        self.declare(self._receive())

    def _exit_code(self) -> int:
        return self._process.wait()

    def close(self) -> None:
        """Closing its input lets the game write out coverage data and the like."""
        self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)


def load_command(text: str) -> Callable[[], CommandGame]:
    command, variables = split_command(text)
    if not shutil.which(command[0], path=variables.get("PATH")):
        raise Refusal("bad-target", f"there is no program {command[0]!r}, or it is not executable")
    return partial(CommandGame, text)
