"""The secrets in an `exec:` or `sqlalchemy:` target, and keeping them out of what is stored."""

import re
import shlex
from collections.abc import Iterable

REDACTED = "[redacted]"
# A shorter secret may well be part of an ordinary word, so it counts only as a word of its own.
DISTINCT_LENGTH_MIN = 8

# How the name of a secret ends.
SECRET_NAME = (
    r"(?i:password|passwd|passphrase|[_;-](?:pass|pwd)|secret|token"
    r"|(?:api|access|secret|private)[_-]?key)"
)
_SECRET_FLAG = re.compile(rf"(?=-)[\w-]*{SECRET_NAME}")
# Tried on each word of a command. The one group that matches is the secret.
_SECRET = re.compile(
    rf"\A[\w.-]*{SECRET_NAME}=(.+)"
    rf"|{SECRET_NAME}=('[^']+'|[^&;\s]+)"
    rf"|\s(?=-)[\w-]*{SECRET_NAME}\s+(\S+)"
    r"|\b[Bb]earer\s+(\S+)"
    r"|://[^:/\s]{0,256}:([^@]{1,4096}(?:@[^@/?\s]*)*)@",
    re.S,
)


def separate_secrets(target: str) -> tuple[str, list[str]]:
    """The target as it may be stored, and the secrets that were taken out of it."""
    secrets: list[str] = []

    def take(found: re.Match[str]) -> str:
        group = found.lastindex or 0
        secrets.append(found[group].strip("'\""))
        start, end = (place - found.start() for place in found.span(group))
        return found[0][:start] + REDACTED + found[0][end:]

    kind, _, rest = target.partition(":")
    if kind == "sqlalchemy":
        rest = _SECRET.sub(take, rest)
    elif kind == "exec":
        try:
            words = shlex.split(rest)
        except ValueError:
            words = rest.split()
        kept = []
        for before, word in zip(["", *words], words, strict=False):
            if _SECRET_FLAG.fullmatch(before) and not word.startswith("-"):
                secrets.append(word)
                kept.append(REDACTED)
            else:
                kept.append(_SECRET.sub(take, word))
        rest = shlex.join(kept)
    return (f"{kind}:{rest}" if secrets else target), secrets


def without_secrets(target: str) -> str:
    return separate_secrets(target)[0]


def redact(text: str, secrets: Iterable[str]) -> str:
    patterns = [
        re.escape(secret)
        if len(secret) >= DISTINCT_LENGTH_MIN
        else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for secret in sorted(filter(None, secrets), key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), REDACTED, text) if patterns else text
