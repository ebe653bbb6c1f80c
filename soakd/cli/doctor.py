import os
import sys

import anyio

from soakd.cli.flags import flags_from
from soakd.core.errors import Refusal
from soakd.core.options import Options
from soakd.core.stopping import stop_on_signals
from soakd.sheets import Pacer, SheetsSettings
from soakd.sheets.key import KEY_VARIABLE
from soakd.sheets.settings import URL_VARIABLE
lazy from soakd.sheets.client import SheetsClient
lazy from soakd.sheets.doctor import CLAIMS, examine


@flags_from(Options)
def command(_: Options) -> int:
    """Check the key, the sharing and the API behaviour that sync relies on.

    Reads SOAKD_SYNC_SPREADSHEET_URL and GOOGLE_APPLICATION_CREDENTIALS. It works on two hidden
    tabs of its own, which it removes.
    """
    settings = SheetsSettings.from_environment(os.environ)
    if settings is None:
        raise Refusal("bad-setting", f"set {URL_VARIABLE} and {KEY_VARIABLE} first")
    server = "Google Sheets" if settings.is_google else "a server that is not Google's"
    print(f"Checking {server}; this takes about 20 seconds.", file=sys.stderr, flush=True)
    return anyio.run(_examine, settings)


async def _examine(settings: SheetsSettings) -> int:
    async with (
        stop_on_signals() as stop,
        SheetsClient(settings, pacer=Pacer.single_gate()) as client,
    ):
        with stop.interruptible():
            checks = {check.name: check for check in await examine(client)}
        if stop.signal_number:
            return 128 + stop.signal_number
    for name in CLAIMS:
        if check := checks.get(name):
            print(f"{'ok' if check.ok else 'FAILED':<8}{name:<12}{check.detail}")
    if missing := [name for name in CLAIMS if name not in checks]:
        print(f"not run: {', '.join(missing)}")
    return 0 if all(check.ok for check in checks.values()) else 1
