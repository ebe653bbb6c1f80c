"""Which spreadsheet, as whom and how fast. Everything is checked before the first request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from soakd.core.errors import Refusal
from soakd.sheets import addresses
from soakd.sheets.key import KEY_VARIABLE, ServiceKey, read_key_file

URL_VARIABLE = "SOAKD_SYNC_SPREADSHEET_URL"
ENDPOINT_VARIABLE = "SOAKD_SHEETS_ENDPOINT"
INTERVAL_VARIABLE = "SOAKD_SYNC_RATE_LIMIT_INTERVAL_MS"
SYNC_VARIABLES = (URL_VARIABLE, KEY_VARIABLE, ENDPOINT_VARIABLE, INTERVAL_VARIABLE)

GOOGLE_ENDPOINT = "https://sheets.googleapis.com"
INTERVAL_MS_MIN = 2000
INTERVAL_MS_MAX = 9999

# `/d/e/` starts a "publish to the web" link, whose token is not the spreadsheet's id.
_SPREADSHEET_URL = re.compile(r"\S*/spreadsheets/(?:u/[0-9]+/)?d/(?!e/)([\w-]+)(?:[/?#]\S*)?", re.A)


@dataclass(frozen=True)
class SheetsSettings:
    spreadsheet_id: str = field(repr=False)
    key: ServiceKey = field(repr=False)
    endpoint: str = field(default=GOOGLE_ENDPOINT, repr=False)
    interval_ms: int = INTERVAL_MS_MIN
    admission_wait_ms: int = 5000
    read_timeout_ms: int = 10_000
    write_timeout_ms: int = 60_000
    lease_ms: int = 120_000
    lease_headroom_ms: int = 30_000

    def __post_init__(self) -> None:
        self._check_destinations()
        self._check_lease()

    @classmethod
    def from_url(
        cls, url: str, key: object, endpoint: str | None = None, **timings_ms: int
    ) -> SheetsSettings:
        """`key` is the parsed JSON of a key file."""
        return cls(
            spreadsheet_id(url),
            ServiceKey.from_info(key),
            (endpoint or GOOGLE_ENDPOINT).rstrip("/"),
            **timings_ms,
        )

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> SheetsSettings | None:
        """None when no spreadsheet is named."""
        url, key_path, endpoint, interval = (
            unquoted(environment.get(name, "")) for name in SYNC_VARIABLES
        )
        if not url:
            return None
        if not key_path:
            raise Refusal(
                "bad-key",
                f"{URL_VARIABLE} is set, so {KEY_VARIABLE} must name a service-account key file",
            )
        return cls.from_url(
            url, read_key_file(key_path), endpoint, interval_ms=_interval_ms(interval)
        )

    @property
    def is_google(self) -> bool:
        return addresses.is_google(self.endpoint)

    def _check_destinations(self) -> None:
        if not addresses.is_confidential(self.endpoint):
            raise Refusal(
                "bad-endpoint", f"{ENDPOINT_VARIABLE} must be an https URL, or http on loopback"
            )
        # Either mix would contact Google unasked, and one would hand its token to another server.
        if self.is_google and not addresses.is_google(self.key.token_uri):
            raise Refusal(
                "bad-endpoint",
                f"the key is not from Google: set {ENDPOINT_VARIABLE} to the server that made it",
            )
        if not self.is_google and addresses.is_google(self.key.token_uri):
            raise Refusal(
                "bad-endpoint",
                f"the key is from Google but {ENDPOINT_VARIABLE} names another server: "
                "unset it, or use that server's key",
            )

    def _check_lease(self) -> None:
        # The slowest delivery waits for a slot, then makes one write and two reads.
        read_ms = max(self.read_timeout_ms, self.interval_ms)
        needed_ms = self.write_timeout_ms + self.interval_ms + 2 * read_ms + self.lease_headroom_ms
        if self.lease_ms <= needed_ms:
            raise Refusal(
                "bad-interval",
                f"with an interval of {self.interval_ms} ms a delivery can outlast the writer "
                f"lease: the lease must be longer than {needed_ms} ms",
            )


def unquoted(value: str) -> str:
    """docker --env-file and Windows' set leave the quotes in a variable."""
    return re.sub(r"""\A(["'])(.*)\1\Z""", r"\2", value.strip(), flags=re.S)


def spreadsheet_id(url: str) -> str:
    found = _SPREADSHEET_URL.fullmatch(url)
    if found is None:
        raise Refusal(
            "bad-spreadsheet-url",
            f"{URL_VARIABLE} must be the address in the browser while the spreadsheet is open, "
            "which has /spreadsheets/d/ID in it",
        )
    return found[1]


def _interval_ms(text: str) -> int:
    if not text:
        return INTERVAL_MS_MIN
    if re.fullmatch(r"[0-9]{1,9}", text) and INTERVAL_MS_MIN <= int(text) <= INTERVAL_MS_MAX:
        return int(text)
    raise Refusal(
        "bad-interval",
        f"{INTERVAL_VARIABLE} must be a whole number from {INTERVAL_MS_MIN} to {INTERVAL_MS_MAX}",
    )
