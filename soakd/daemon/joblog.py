"""What a job prints, in two files of bounded size."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from soakd.core.errors import SoakdError
from soakd.core.files import append_rotating
from soakd.core.redaction import REDACTED, redact

LOG_NAME = "job.log"
LOG_BYTES_MAX = 5 * 1024 * 1024
LINE_LENGTH_MAX = 64 * 1024
TAIL_LENGTH = 4096

# How the command line prints a SoakdError.
_ERROR = re.compile(r"(.*?) \(([a-z0-9_-]{1,64})\)$", re.S | re.M)
# A target's errors may quote any of these. Each is tried only from the start of a word.
_URL_OR_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+(://\S+|@[\w-]+(\.[\w-]+)+)", re.A)


class JobLog:
    """A log that cannot be written is dropped: that is no reason to stop a job."""

    def __init__(self, folder: Path, secrets: Sequence[str] = ()) -> None:
        self.path = folder / LOG_NAME
        self._files = (self.path, folder / f"{LOG_NAME}.1")
        self._secrets = secrets
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        # As it was printed: a password such as "soakd" must not hide the error's form.
        self._tail = ""
        self._unfinished = ""

    def write(self, data: bytes) -> None:
        """Holds back an unfinished line, which may end in half a secret."""
        text = self._decode(data)
        self._tail = (self._tail + text)[-TAIL_LENGTH:]
        text = redact(self._unfinished + text, self._secrets)
        end = text.rfind("\n") + 1
        if len(text) - end > LINE_LENGTH_MAX:
            end = len(text) - max(map(len, self._secrets), default=0)
        lines, self._unfinished = _URL_OR_ADDRESS.sub(REDACTED, text[:end]), text[end:]
        if lines:
            with suppress(OSError):
                append_rotating(self._files, lines.encode(errors="surrogateescape"), LOG_BYTES_MAX)

    def last_error(self) -> SoakdError | None:
        """The error that the process ended with, if it printed one."""
        _, found, said = ("\n" + self._tail).rpartition("\nsoakd: ")
        if not found or not (match := _ERROR.match(said)):
            return None
        return SoakdError(match[2], _URL_OR_ADDRESS.sub(REDACTED, redact(match[1], self._secrets)))

    def forget_errors(self) -> None:
        self._tail = ""

    def finish_line(self) -> None:
        if self._unfinished:
            self.write(b"\n")
