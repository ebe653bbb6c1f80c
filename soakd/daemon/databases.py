"""What the daemon must know of a `sqlalchemy:` target, without importing SQLAlchemy."""

import re

from soakd.core.errors import Refusal
from soakd.core.redaction import SECRET_NAME

# As SQLAlchemy splits a URL.
_POSTGRES = re.compile(
    r"(?P<start>sqlalchemy:postgres[\w+]*://)"
    r"(?:(?P<user>[^:/]*)(?::(?P<password>[^@]*))?@)?"
    r"(?P<place>[^?]*)\??(?P<query>.*)",
    re.S,
)
_SQLITE_FILE = re.compile(r"sqlalchemy:sqlite[\w+]*:///[^?]")


def shared_database(target: str) -> str | None:
    """The target without any password, if it names a database outside the run's directory."""
    kind, _, rest = target.partition(":")
    target = kind + ":" + rest.strip().strip("\"'")
    if not (url := _POSTGRES.fullmatch(target)):
        return target if _SQLITE_FILE.match(target) else None
    if url["password"] and "@" in url["place"]:
        raise Refusal("bad-target", "write an @ in the database password as %40")
    kept = [pair for pair in url["query"].split("&") if not re.search(f"{SECRET_NAME}=", pair)]
    user = "" if url["user"] is None else url["user"] + "@"
    return f"{url['start']}{user}{url['place']}?{'&'.join(filter(None, kept))}".removesuffix("?")
