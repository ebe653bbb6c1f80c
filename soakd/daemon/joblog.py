"""What a job prints, in two files of bounded size."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from soakd.core.errors import SoakdError
from soakd.core.files import append_rotating

LOG_NAME = "job.log"
LOG_BYTES_MAX = 5 * 1024 * 1024
LINE_BYTES_MAX = 64 * 1024
TAIL_BYTES = 4096

# How the command line prints a SoakdError.
_ERROR = re.compile(r"(.*?) \(([a-z0-9_-]{1,64})\)$", re.S | re.M)
# A target's errors may quote any of these. Each is tried only from the start of a word.
_URL_OR_ADDRESS = re.compile(rb"(?<![\w.+-])[\w.+-]+(://\S+|@[\w-]+(\.[\w-]+)+)")
REDACTED = "[redacted]"


class JobLog:
    """A log that cannot be written is dropped: that is no reason to stop a job."""

    def __init__(self, folder: Path, secrets: Sequence[str] = ()) -> None:
        self.path = folder / LOG_NAME
        self._files = (self.path, folder / f"{LOG_NAME}.1")
        self._tail = b""
        self._secrets = [secret.encode() for secret in secrets]
        self._unfinished = b""

    def write(self, data: bytes) -> None:
        """Holds back an unfinished line, which may end in half a secret."""
        data = self._unfinished + data
        for secret in self._secrets:
            data = data.replace(secret, REDACTED.encode())
        end = data.rfind(b"\n") + 1
        if len(data) - end > LINE_BYTES_MAX:
            end = len(data) - max(map(len, self._secrets), default=0)
        lines, self._unfinished = _URL_OR_ADDRESS.sub(REDACTED.encode(), data[:end]), data[end:]
        self._tail = (self._tail + lines)[-TAIL_BYTES:]
        if lines:
            with suppress(OSError):
                append_rotating(self._files, lines, LOG_BYTES_MAX)

    def last_error(self) -> SoakdError | None:
        """The error that the process ended with, if it printed one."""
        _, found, said = (b"\n" + self._tail).rpartition(b"\nsoakd: ")
        match = _ERROR.match(said.decode(errors="replace")) if found else None
        return SoakdError(match[2], match[1]) if match else None

    def forget_errors(self) -> None:
        self._tail = b""

    def finish_line(self) -> None:
        if self._unfinished:
            self.write(b"\n")
