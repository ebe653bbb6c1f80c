"""Service-account keys."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

lazy from cryptography.exceptions import UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
lazy from cryptography.hazmat.primitives.serialization import load_pem_private_key
lazy from google.auth.crypt import RSASigner

from soakd.core.errors import Refusal
from soakd.sheets.addresses import is_confidential

KEY_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
KEY_BYTES_MAX = 1024 * 1024


@dataclass(frozen=True, repr=False)
class ServiceKey:
    email: str
    token_uri: str
    signer: Any

    @classmethod
    def from_info(cls, info: object) -> ServiceKey:
        """`info` is the parsed JSON of a key file."""
        if not isinstance(info, Mapping) or info.get("type") != "service_account":
            raise _bad_key("is not a service account's; make one under IAM, Service accounts, Keys")
        for name in ("client_email", "private_key", "token_uri"):
            if not isinstance(info.get(name), str) or not info[name]:
                raise _bad_key(f"has no {name}")
        if not is_confidential(info["token_uri"]):
            raise _bad_key("has a token_uri that is neither https nor http on loopback")
        signer = _signer(info["private_key"], str(info.get("private_key_id") or ""))
        return cls(info["client_email"], info["token_uri"], signer)


def read_key_file(path: str) -> object:
    # No message repeats `path`: people put the key itself in the variable.
    if path.startswith("{"):
        raise Refusal("bad-key", f"{KEY_VARIABLE} must hold the key file's path, not its content")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(KEY_BYTES_MAX + 1)
    except OSError as error:
        message = f"cannot read the file that {KEY_VARIABLE} names: {error.strerror}"
        raise Refusal("bad-key", message) from None
    if not content:
        raise _bad_key("file is empty")
    if len(content) > KEY_BYTES_MAX:
        raise _bad_key("file is over 1 MB, so it is not a key")
    try:
        return json.loads(content)
    except ValueError, RecursionError:
        raise _bad_key("file is not valid JSON; download the key again, as JSON") from None


def _bad_key(problem: str) -> Refusal:
    return Refusal("bad-key", f"{KEY_VARIABLE}: the key {problem}")


# Loading checks the key's primes, which takes longer than a thousand simulated requests.
@lru_cache(maxsize=4)
def _signer(pem: str, key_id: str) -> Any:
    try:
        private_key = load_pem_private_key(pem.encode(), password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        private_key = None
    if not isinstance(private_key, RSAPrivateKey):
        raise _bad_key("has a private_key that is damaged or not RSA; download a new key")
    return RSASigner(private_key, key_id or None)  # type: ignore[no-untyped-call]
