"""The secrets in an `exec:` or `sqlalchemy:` target, and keeping them out of what is stored."""

import re
import shlex
from collections.abc import Iterable
from functools import partial

REDACTED = "[redacted]"
# A shorter secret may well be part of an ordinary word, so it counts only as a word of its own.
DISTINCT_LENGTH_MIN = 8

# How the name of a secret ends.
SECRET_NAME = (
    r"(?i:password|passwd|passphrase|(?:\b|_|db|pg)pass|(?<=[_;?&.-])pwd|secret|token"
    r"|(?:\b|_|api|access|secret|private)key)"
)
# Pass, secret, token and key are everyday words too, and taking a setting for a secret would make
# two different targets look the same. Both are tried on NAME=VALUE.
_ALWAYS_SECRET = re.compile(
    r"(?i)[^=]*(password|passwd|passphrase|pwd|client.?secret"
    r"|(api|auth|access|secret|private).?(key|token))="
)
_SETTING = re.compile(
    r"(?is)[^=]*(=([\d.]{1,3}|true|false|yes|no|on|off)"
    r"|(secret|token|bearer|render.pass)=(?-i:[a-z]{1,7})"
    r"|key=(?!.*(?<![a-z\d])(?=[a-z]*\d)[a-z\d]{16}).*)"
)

_NAME = rf"(?<![\w.-])(?P<name>[\w.-]*{SECRET_NAME})"
_VALUE = r"""(?P<value>'[^']+'|"[^"]+"|[^&;\s]+)"""
# A switch such as --no-password takes no value.
_FLAG = rf"(?=-)(?!--?(?:no|ask|prompt|show|skip)-){_NAME}"
_SECRET_FLAG = re.compile(_FLAG)
# A whole argument, unless it is a connection string that goes on.
_ASSIGNMENT = re.compile(rf"\A(?![Pp]assword=.*[;\s]\w+=){_NAME}=(?P<value>.+)", re.S)
_WITHIN_TEXT = [
    re.compile(pattern)
    for pattern in (
        rf"{_NAME}={_VALUE}",
        rf"\s{_FLAG}\s+(?!-){_VALUE}",
        rf"\b(?P<name>[Bb]earer|Authorization: Basic)\s+{_VALUE}",
        rf'{_NAME}(?:":\s*(?=")|:\s+(?![Bb]earer\s)){_VALUE}',
    )
]
_URL_START = r"://[^:/\s[]{0,256}:"
_URL_PASSWORD = r"(?P<value>[^@]{1,4096}(?:@[^@/?\s]*)*)@"
# SQLAlchemy reads db:5432/x@y as a user and a password; other programs read a host and a port.
_IN_DATABASE_URL = [*_WITHIN_TEXT, re.compile(_URL_START + _URL_PASSWORD)]
_IN_ARGUMENT = [*_WITHIN_TEXT, re.compile(rf"{_URL_START}(?!\d{{1,5}}[/?\s]){_URL_PASSWORD}")]
_SCRIPT_FLAG = re.compile(r"-[elux]*c")


def _is_secret(name: str, value: str) -> bool:
    pair = f"{name}={value}"
    return value != REDACTED and bool(_ALWAYS_SECRET.match(pair) or not _SETTING.fullmatch(pair))


def separate_secrets(target: str) -> tuple[str, list[str]]:
    """The target as it may be stored, and the secrets that were taken out of it."""
    secrets: list[str] = []

    def take(found: re.Match[str], is_script: bool) -> str:
        value = found["value"].strip("'\"")
        is_variable = is_script and found["value"].startswith(("$", '"$'))
        if is_variable or not _is_secret(found.groupdict().get("name", "password"), value):
            return found[0]
        secrets.append(value)
        start, end = (place - found.start() for place in found.span("value"))
        return found[0][:start] + REDACTED + found[0][end:]

    def take_all(text: str, patterns: list[re.Pattern[str]], *, is_script: bool = False) -> str:
        for pattern in patterns:
            text = pattern.sub(partial(take, is_script=is_script), text)
        return text

    kind, _, rest = target.partition(":")
    if kind == "sqlalchemy":
        rest = take_all(rest, _IN_DATABASE_URL)
    elif kind == "exec":
        try:
            words = shlex.split(rest)
        except ValueError:
            words = rest.split()
        kept = []
        for before, word in zip(["", *words], words, strict=False):
            is_value = _SECRET_FLAG.fullmatch(before) and not word.startswith("-")
            if is_value and _is_secret(before, word):
                secrets.append(word)
                kept.append(REDACTED)
            elif _SCRIPT_FLAG.fullmatch(before):
                kept.append(take_all(word, _IN_ARGUMENT, is_script=True))
            else:
                kept.append(take_all(word, [_ASSIGNMENT, *_IN_ARGUMENT]))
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
