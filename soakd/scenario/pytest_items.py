"""A scenario file as a pytest item."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from soakd.core.errors import SoakdError
from soakd.scenario.layout import Case, Layout
from soakd.scenario.options import update_requested
from soakd.scenario.results import EXIT_CODES
lazy from soakd.scenario.runner import Settings, play

_LAYOUT = pytest.StashKey[Layout]()


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        config = self.config
        folders = (config.getoption(f"scenario_{kind}_dir") for kind in ("golden", "output"))
        start = config.invocation_params.dir
        fresh = Layout(*(folder and str(start / folder) for folder in folders))
        try:
            case = config.stash.setdefault(_LAYOUT, fresh).add(self.path)
            is_update = update_requested(os.environ) or config.getoption("scenario_update")
        except SoakdError as error:
            raise self.CollectError(str(error)) from None
        yield ScenarioItem.from_parent(self, name=self.path.stem, case=case, is_update=is_update)


class ScenarioItem(pytest.Item):
    def __init__(self, *, case: Case, is_update: bool, **settings: Any) -> None:
        super().__init__(**settings)
        self._case = case
        self._is_update = is_update

    def runtest(self) -> None:
        settings = Settings(
            self._is_update,
            self.config.getoption("scenario_virtual_time"),
            self.config.getoption("scenario_gif"),
            "pytest --scenario-update",
        )
        result = play(self._case, settings)
        if result.exit_code == EXIT_CODES["late"]:
            # pytest has no exit code that would tell CI to retry.
            result = play(self._case, settings)
        if result.failures:
            pytest.fail("\n".join(map(result.explain, result.failures)), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, SoakdError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario {self.name}"
