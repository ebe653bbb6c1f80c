"""Access tokens by the JWT grant. google-auth only signs: its own refresh would block the loop."""

from typing import Annotated

import anyio
import httpx
import msgspec
from google.auth import jwt

from soakd.core.blocking import run_blocking
from soakd.core.clock import Deadline, epoch_seconds
from soakd.sheets.errors import SheetsError, error_from_reply
from soakd.sheets.key import ServiceKey
from soakd.sheets.wire import COMMON_HEADERS, exchange

SCOPE = "https://www.googleapis.com/auth/spreadsheets"
# The audience is this constant whatever the key's token_uri.
AUDIENCE = "https://oauth2.googleapis.com/token"
GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
ASSERTION_SECONDS = 3600
RENEW_EARLY_SECONDS = 225


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: float


class Tokens:
    def __init__(
        self, key: ServiceKey, transport: httpx.AsyncBaseTransport, timeout_seconds: float
    ) -> None:
        self._key = key
        self._transport = transport
        self._timeout_seconds = timeout_seconds
        self._token = ""
        self._renew_at = Deadline(0)
        self._renewing = anyio.Lock()

    def cached(self) -> str | None:
        return None if self._renew_at.expired() else self._token

    def forget(self, token: str) -> None:
        if token == self._token:
            self._renew_at = Deadline(0)

    async def renewed(self) -> str:
        async with self._renewing:
            if self.cached() is None:
                asked_at = epoch_seconds()
                grant = await self._ask(await run_blocking(self._assertion, int(asked_at)))
                early_seconds = min(RENEW_EARLY_SECONDS, grant.expires_in / 2)
                self._token = grant.access_token
                self._renew_at = Deadline(asked_at + grant.expires_in - early_seconds)
            return self._token

    def _assertion(self, now_seconds: int) -> str:
        claims = {
            "iss": self._key.email,
            "scope": SCOPE,
            "aud": AUDIENCE,
            "iat": now_seconds,
            "exp": now_seconds + ASSERTION_SECONDS,
        }
        signed: bytes = jwt.encode(self._key.signer, claims)  # type: ignore[no-untyped-call]
        return signed.decode()

    async def _ask(self, assertion: str) -> _Grant:
        form = {"grant_type": GRANT_TYPE, "assertion": assertion}
        request = httpx.Request("POST", self._key.token_uri, data=form, headers=COMMON_HEADERS)
        try:
            return _read_grant(*await exchange(self._transport, request, self._timeout_seconds))
        except SheetsError as error:
            # The request that needed this token was never sent.
            error.uncertain = False
            raise


def _read_grant(status: int, body: bytes) -> _Grant:
    if status != 200:
        error = error_from_reply(status, body)
        raise error if error.transient else SheetsError("sheets-key-rejected", status=status)
    try:
        return msgspec.json.decode(body, type=_Grant)
    except ValueError, RecursionError:
        raise SheetsError("sheets-bad-reply", status=status, transient=True) from None
