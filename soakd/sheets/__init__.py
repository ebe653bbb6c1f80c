"""A paced Google Sheets client. httpx and google-auth load only when a sheet is really used."""

from typing import TYPE_CHECKING, Any

from soakd.sheets.errors import SheetsError
from soakd.sheets.key import ServiceKey
from soakd.sheets.pacing import Pacer, RequestCounts, TimelineName
from soakd.sheets.ranges import a1, column_letters
from soakd.sheets.settings import INTERVAL_VARIABLE, SYNC_VARIABLES, SheetsSettings

if TYPE_CHECKING:
    from soakd.sheets.client import SheetsClient

__all__ = [
    "INTERVAL_VARIABLE",
    "SYNC_VARIABLES",
    "Pacer",
    "RequestCounts",
    "ServiceKey",
    "SheetsClient",
    "SheetsError",
    "SheetsSettings",
    "TimelineName",
    "a1",
    "column_letters",
]


def __getattr__(name: str) -> Any:
    if name == "SheetsClient":
        from soakd.sheets.client import SheetsClient

        return SheetsClient
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
