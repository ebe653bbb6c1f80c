"""A paced Google Sheets client. httpx and google-auth load only when a sheet is really used."""

from soakd.sheets.errors import SheetsError
from soakd.sheets.key import ServiceKey
from soakd.sheets.pacing import Pacer, RequestCounts, TimelineName
from soakd.sheets.ranges import a1, column_letters
from soakd.sheets.settings import INTERVAL_VARIABLE, SYNC_VARIABLES, SheetsSettings
lazy from soakd.sheets.client import SheetsClient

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
