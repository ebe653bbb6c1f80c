import os
from pathlib import Path
from typing import Annotated

import anyio

from soakd.cli.flags import flags_from
from soakd.cli.progress import Lines
from soakd.core.clock import timestamp
from soakd.core.options import Options, option
from soakd.core.stopping import stop_on_signals
from soakd.daemon.config import Config, check_faults, load_config
from soakd.daemon.environment import job_environments, refuse_shared_spreadsheets, spreadsheet_url
from soakd.daemon.service import serve
from soakd.daemon.status import read_status
from soakd.sheets.key import KEY_VARIABLE
from soakd.sheets.settings import URL_VARIABLE


class _Journal(Lines):
    def notice(self, text: str) -> None:
        super().notice(f"{timestamp()} {text}")


class ServeOptions(Options, kw_only=True):
    config: Annotated[str, option("A TOML file of jobs.", positional=True, metavar="CONFIG")]
    check: Annotated[bool, option("Check the file, and exit.")] = False
    output_dir: Annotated[str, option("Replaces the file's output_dir.", metavar="DIR")] | None = (
        None
    )


@flags_from(ServeOptions)
def command(options: ServeOptions) -> int:
    """Run the jobs of a config file, unattended. Start it again to resume them."""
    config = load_config(
        Path(options.config), Path(options.output_dir) if options.output_dir else None
    )
    if options.check:
        return _check(config)

    async def main() -> int:
        async with stop_on_signals() as stop:
            return await serve(config, os.environ, stop, _Journal())

    code = anyio.run(main)
    _Journal().notice(
        f"{read_status(config.output_dir).headline()}; see {config.output_dir / 'report.html'}"
    )
    return code


def _check(config: Config) -> int:
    check_faults(config)
    unset = [
        name
        for name, job in config.jobs.items()
        if job.keys.live and not (spreadsheet_url(job, os.environ) and KEY_VARIABLE in os.environ)
    ]
    if unset:
        # The variables may be set only where the service runs.
        refuse_shared_spreadsheets(config, os.environ)
    else:
        job_environments(config, os.environ)
    for name, job in config.jobs.items():
        notes = [
            job.keys.kind,
            job.keys.live and "live",
            job.keys.repeat and "repeating",
            job.keys.after and f"after {job.keys.after}",
            name in unset and f"will need {URL_VARIABLE} and {KEY_VARIABLE}",
        ]
        print(f"{name}: {', '.join(filter(None, notes))}")  # type: ignore[arg-type]
    print(f"The config is valid. Results will be in {config.output_dir}")
    return 0
