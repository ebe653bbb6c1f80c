"""A child process that answers JSON lines, several at a time, and never outlives soakd."""

import asyncio
import codecs
from collections.abc import Mapping, Sequence
from typing import Any

import anyio
import anyio.lowlevel
import msgspec

from soakd.core.errors import Refusal, SoakdError
from soakd.core.processes import GuardedGroup
from soakd.soak.targets.protocol import Rejected, TargetLost

REPLY_TIMEOUT_SECONDS = 60.0
EXIT_TIMEOUT_SECONDS = 5.0
LINE_BYTES_MAX = 256 * 1024 * 1024
# The exit and the last output arrive separately, in either order.
LAST_WORDS_SECONDS = 0.5


class _Reply(msgspec.Struct, forbid_unknown_fields=True):
    id: int
    result: Any = None
    rejected: str | None = None
    error: str | None = None


_decode_reply = msgspec.json.Decoder(_Reply).decode


class Child(asyncio.SubprocessProtocol):
    """Callbacks instead of a reading task, so that any task may open it and any other close it."""

    def __init__(self, reply_timeout_seconds: float) -> None:
        self._reply_timeout_seconds = reply_timeout_seconds
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, asyncio.Future[_Reply | None]] = {}
        self._last_id = 0
        self._unfinished = bytearray()
        self._exited = asyncio.Event()
        self.lost: tuple[str, str] | None = None

    async def start(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        # A group of their own also keeps Ctrl-C from the child, which soakd closes in order.
        self._group = GuardedGroup()
        try:
            await self._loop.subprocess_exec(
                lambda: self,
                *arguments,
                stderr=None,
                env=environment,
                process_group=self._group.id,
            )
        except BaseException as error:
            self._group.kill()
            if isinstance(error, OSError):
                # Not the command itself: a password may come first in it, as NAME=value.
                raise Refusal("bad-target", f"cannot start the command: {error.strerror}") from None
            raise

    async def call(self, operation: str, **arguments: object) -> Any:
        if self.lost:
            raise TargetLost(*self.lost)
        self._last_id += 1
        request = {"id": self._last_id, "op": operation, **arguments}
        line = msgspec.json.encode(request) + b"\n"
        # The entry stays if this task is cancelled, because the reply is still due.
        answered = self._waiting[self._last_id] = self._loop.create_future()
        if not self._input.is_closing():
            self._input.write(line)
        with anyio.move_on_after(self._reply_timeout_seconds):
            await answered
        reply = None if answered.cancelled() else answered.result()
        if reply is None:
            limit = f"{self._reply_timeout_seconds:g} s"
            raise self.lose("target-hung", f"the target did not answer {operation} in {limit}")
        if reply.error is not None:
            raise SoakdError("target-error", f"{operation} failed: {reply.error}")
        if reply.rejected is not None:
            raise Rejected(reply.rejected)
        return reply.result

    def lose(self, code: str, problem: str) -> TargetLost:
        """Fails every call, present and future. Only the first problem counts."""
        if self.lost is None:
            self.lost = (code, problem)
            for answered in self._waiting.values():
                if not answered.done():
                    answered.set_result(None)
        return TargetLost(*self.lost)

    async def stop(self) -> None:
        """Ends the child's input, and kills what is left of its group after a grace."""
        self._input.close()
        with anyio.move_on_after(0 if self.lost else EXIT_TIMEOUT_SECONDS, shield=True):
            await self._exited.wait()
        self.lose("target-died", "the target was closed")
        self._group.kill()
        with anyio.move_on_after(EXIT_TIMEOUT_SECONDS, shield=True):
            await self._exited.wait()
        self._transport.close()
        await anyio.lowlevel.cancel_shielded_checkpoint()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.SubprocessTransport = transport
        self._input: asyncio.WriteTransport = transport.get_pipe_transport(0)
        self.process_id: int = transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if self.lost:
            return
        *lines, rest = data.split(b"\n")
        for line in lines:
            self._deliver(bytes(self._unfinished) + line)
            self._unfinished.clear()
        self._unfinished += rest
        if len(self._unfinished) > LINE_BYTES_MAX:
            self._unfinished.clear()
            self.lose("target-rubbish", f"the target printed {LINE_BYTES_MAX:,} bytes on one line")

    def _deliver(self, line: bytes) -> None:
        # .NET and PowerShell start their UTF-8 output with one.
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line.strip():
            return
        try:
            reply = _decode_reply(line)
            answered = self._waiting.pop(reply.id)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError) as error:
            why = f" ({error})" if isinstance(error, msgspec.ValidationError) else ""
            problem = f"is no reply to a request{why}; only replies may go to stdout"
            self.lose("target-rubbish", f"the target printed {line[:80]!r}, which {problem}")
            return
        if not answered.done():
            answered.set_result(reply)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._loop.call_later(LAST_WORDS_SECONDS, self._report_death)

    def process_exited(self) -> None:
        self._exited.set()
        self._loop.call_later(LAST_WORDS_SECONDS, self._report_death)

    def connection_lost(self, exc: Exception | None) -> None:
        self._report_death()

    def _report_death(self) -> None:
        status = self._transport.get_returncode()
        if status is None:
            self.lose("target-died", "the target closed its stdin or stdout")
        else:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            self.lose("target-died", f"the target {how}")
