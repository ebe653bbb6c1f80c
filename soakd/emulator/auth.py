"""The service account, its token grant, and who a bearer token belongs to."""

import base64
import hashlib
import hmac
from collections import deque
from functools import cache, cached_property
from typing import Any
from urllib.parse import parse_qs

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from soakd.core.clock import epoch_seconds
from soakd.emulator.calls import User
from soakd.emulator.errors import ApiError

CLIENT_EMAIL = "soakd@soakd-emulator.iam.gserviceaccount.com"
TOKEN_SECONDS = 3599
_AUDIENCES = ("https://oauth2.googleapis.com/token", "https://www.googleapis.com/oauth2/v4/token")
_SELF_SIGNED_AUDIENCE = "https://sheets.googleapis.com/"
_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_SKEW_SECONDS = 300
_SCOPE = "https://www.googleapis.com/auth/"
_WRITE_SCOPES = {_SCOPE + name for name in ("spreadsheets", "drive", "drive.file")}
_READ_SCOPES = {_SCOPE + name for name in ("spreadsheets.readonly", "drive.readonly")}


class GrantError(Exception):
    """OAuth's errors have their own shape: the two arguments are `error` and its description."""


class _Claims(msgspec.Struct):
    iss: str
    iat: float
    exp: float
    aud: str = ""
    scope: str = ""


def new_private_key(bits: int = 2048) -> str:
    key = rsa.generate_private_key(public_exponent=65537, key_size=bits)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


@cache
def _process_key() -> str:
    """Short, because it guards nothing and every simulated client loads and validates it."""
    return new_private_key(1024)


@cache
def public_key(private_key: str) -> rsa.RSAPublicKey:
    key = serialization.load_pem_private_key(private_key.encode(), None)
    if not isinstance(key, rsa.RSAPrivateKey):
        raise ValueError("not an RSA key")
    return key.public_key()


def _decoded(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


def _access(scope: str) -> str:
    scopes = set(scope.replace(",", " ").split())
    return "write" if scopes & _WRITE_SCOPES else "read" if scopes & _READ_SCOPES else "none"


class Accounts:
    """Tokens carry their own signed expiry, so they outlive a restart as Google's would."""

    def __init__(self, seed: int, private_key: str | None, accepts_self_signed: bool) -> None:
        self._given_key = private_key
        self._accepts_self_signed = accepts_self_signed
        self._secret = hashlib.sha256(f"{seed}/{private_key}".encode()).digest()
        self._issued = 0
        self._revoked: deque[str] = deque(maxlen=256)
        self.observer_token = self._signed("ya29.observer")

    @cached_property
    def _private_key(self) -> str:
        return self._given_key or _process_key()

    def key_info(self, token_uri: str) -> dict[str, str]:
        return {
            "type": "service_account",
            "project_id": "soakd-emulator",
            "private_key_id": self._signed("key")[-32:],
            "private_key": self._private_key,
            "client_email": CLIENT_EMAIL,
            "client_id": "100000000000000000001",
            "token_uri": token_uri,
        }

    def grant(self, form: bytes, token_uri: str) -> dict[str, Any]:
        given = parse_qs(form.decode(errors="replace"))
        if given.get("grant_type") != [_GRANT_TYPE]:
            raise GrantError("unsupported_grant_type", "Invalid grant_type.")
        claims = self._verified(given.get("assertion", [""])[0])
        # Some libraries name Google whatever the key says, and others the key's token_uri.
        if claims.aud not in (*_AUDIENCES, token_uri):
            raise GrantError("invalid_grant", "Invalid JWT: Failed audience check.")
        if not claims.scope.strip():
            raise GrantError("invalid_scope", "Invalid OAuth scope or ID token audience provided.")
        self._issued += 1
        expiry_ms = int((epoch_seconds() + TOKEN_SECONDS) * 1000)
        token = self._signed(f"ya29.{_access(claims.scope)}.{expiry_ms}.{self._issued}")
        return {"access_token": token, "expires_in": TOKEN_SECONDS, "token_type": "Bearer"}

    def revoke(self, authorization: str) -> None:
        self._revoked.append(authorization)

    def is_observer(self, authorization: str) -> bool:
        return authorization.partition(" ")[2] == self.observer_token

    def user(self, authorization: str, *, is_write: bool) -> User:
        scheme, _, token = authorization.partition(" ")
        access = None
        if scheme.lower() == "bearer" and authorization not in self._revoked:
            if token == self.observer_token:
                return "observer"
            access = self._granted_access(token) or self._self_signed_access(token)
        if access is None:
            raise ApiError(
                401,
                "Request had invalid authentication credentials. Expected OAuth 2 access token,"
                " login cookie or other valid authentication credential.",
            )
        if access == "none" or (is_write and access == "read"):
            raise ApiError(403, "Request had insufficient authentication scopes.")
        return "service"

    def _signed(self, text: str) -> str:
        return f"{text}.{hmac.digest(self._secret, text.encode(), 'sha256')[:16].hex()}"

    def _granted_access(self, token: str) -> str | None:
        parts = token.split(".")
        if len(parts) != 5 or token != self._signed(token.rpartition(".")[0]):
            return None
        return parts[1] if epoch_seconds() * 1000 < int(parts[2]) else None

    def _self_signed_access(self, token: str) -> str | None:
        if not self._accepts_self_signed:
            return None
        try:
            claims = self._verified(token)
        except GrantError:
            return None
        return "write" if claims.aud == _SELF_SIGNED_AUDIENCE else _access(claims.scope)

    def _verified(self, assertion: str) -> _Claims:
        try:
            header, payload, signature = assertion.split(".")
            algorithm = msgspec.json.decode(_decoded(header), type=dict).get("alg")
            claims = msgspec.json.decode(_decoded(payload), type=_Claims)
            signed = f"{header}.{payload}".encode()
            key = public_key(self._private_key)
            key.verify(_decoded(signature), signed, padding.PKCS1v15(), hashes.SHA256())
        except ValueError, msgspec.DecodeError, RecursionError:
            raise GrantError("invalid_request", "Bad Request") from None
        except InvalidSignature:
            algorithm = None
        if algorithm != "RS256":
            raise GrantError("invalid_grant", "Invalid JWT Signature.")
        if claims.iss != CLIENT_EMAIL:
            raise GrantError("invalid_grant", "Invalid grant: account not found")
        now = epoch_seconds()
        is_short = 0 < claims.exp - claims.iat <= 3600 + _SKEW_SECONDS
        if not is_short or not claims.iat - _SKEW_SECONDS <= now < claims.exp:
            raise GrantError(
                "invalid_grant",
                "Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable"
                " timeframe. Check your iat and exp values in the JWT claim.",
            )
        return claims
