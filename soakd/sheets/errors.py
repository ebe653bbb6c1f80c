"""What a failed request means to its caller."""

import re

import msgspec

from soakd.core.errors import SoakdError

_MESSAGES = {
    "deadline-expired": "the deadline passed before Google Sheets answered",
    "sheets-request-start-refused": "too many requests are already waiting for their turn",
    "sheets-unreachable": "cannot reach Google Sheets",
    "sheets-untrusted": (
        "the server's TLS certificate is not trusted: check this machine's clock, "
        "and behind a proxy that inspects traffic set SSL_CERT_FILE to its certificate"
    ),
    "sheets-tls-failed": "the TLS handshake with Google Sheets, or with the proxy, failed",
    "sheets-timeout": "Google Sheets did not answer in time",
    "sheets-bad-reply": "the answer from Google Sheets was cut short or is not JSON",
    "sheets-server-error": "Google Sheets reported an error of its own",
    "sheets-throttled": "the Google Sheets quota for this minute is used up",
    "sheets-key-rejected": (
        "the service-account key was rejected: check that it has not been deleted "
        "and that this machine's clock is right"
    ),
    "sheets-unauthenticated": "Google Sheets rejected the access token",
    "sheets-api-disabled": "the Google Sheets API is not enabled in the key's project",
    "sheets-forbidden": "the spreadsheet is not shared with the service account as an editor",
    "sheets-not-found": "there is no spreadsheet at that URL",
    "sheets-office-file": (
        "the file at that URL is not a Google spreadsheet: "
        "if it is an Excel file, choose File, Save as Google Sheets, and use the new URL"
    ),
    "sheets-rejected": "Google Sheets rejected the request",
}

_CODES_BY_STATUS = {
    401: "sheets-unauthenticated",
    403: "sheets-forbidden",
    404: "sheets-not-found",
    408: "sheets-timeout",
    429: "sheets-throttled",
}


class SheetsError(SoakdError):
    """A request failed. The message holds no id, value or address.

    `transient`: the same request may succeed later. `uncertain`: treat a write as possibly
    applied. `google_message` can quote cells and titles: inspect it, never record it.
    """

    def __init__(
        self,
        code: str,
        *,
        status: int | None = None,
        transient: bool = False,
        uncertain: bool = False,
        google_message: str = "",
    ) -> None:
        super().__init__(code, _MESSAGES[code])
        self.args = (code,)
        self.status = status
        self.transient = transient
        self.uncertain = uncertain
        self.google_message = google_message

    @property
    def request_index(self) -> int | None:
        """Which request of a batch was refused."""
        found = re.match(r"Invalid requests\[([0-9]{1,9})\]", self.google_message)
        return int(found[1]) if found else None

    @property
    def is_too_large(self) -> bool:
        """Whether a smaller batch might do: by its bytes, or by the metadata that it adds."""
        hints = ("payload size exceeds", "exceed the allowed storage")
        return self.status == 413 or any(hint in self.google_message for hint in hints)

    @property
    def is_filtered_row(self) -> bool:
        """Whether a batch was refused because a filter hides a row that it copies."""
        return self.status == 400 and "filtered out row" in self.google_message


class _Detail(msgspec.Struct):
    reason: str = ""


class _Status(msgspec.Struct):
    message: str = ""
    details: list[_Detail] = []


class _ErrorBody(msgspec.Struct):
    error: _Status


def error_from_reply(status: int, body: bytes) -> SheetsError:
    """Classifies any answer but a 200."""
    try:
        said = msgspec.json.decode(body, type=_ErrorBody).error
    except ValueError, RecursionError:
        # Google's front end and proxies answer in HTML.
        said = _Status()
    # 409 is ABORTED and 499 CANCELLED: Google gave the request up, and did not judge it.
    is_given_up = status >= 500 or status in (409, 499)
    if is_given_up:
        code = "sheets-server-error"
    elif status < 400:
        code = "sheets-bad-reply"
    elif any(detail.reason == "SERVICE_DISABLED" for detail in said.details):
        code = "sheets-api-disabled"
    elif said.message.startswith("This operation is not supported for this document"):
        code = "sheets-office-file"
    else:
        code = _CODES_BY_STATUS.get(status, "sheets-rejected")
    uncertain = is_given_up or status == 408 or status < 400
    return SheetsError(
        code,
        status=status,
        transient=uncertain or status == 429,
        uncertain=uncertain,
        google_message=said.message,
    )
