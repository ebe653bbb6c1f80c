"""Collects scenario files as tests. Every pytest run loads this, so it imports nothing heavy."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("soakd", "terminal scenarios").addoption
    add("--scenario-update", action="store_true", help="write goldens that are missing or differ")
    add("--scenario-virtual-time", action="store_true", help="skip waits where nothing is spawned")
    add("--scenario-gif", action="store_true", help="record each scenario as a GIF")
    add("--scenario-golden-dir", metavar="DIR", help="default: golden/ beside each file")
    add("--scenario-output-dir", metavar="DIR", help="default: out/ beside each file")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() != ".scenario" or file_path.name.startswith("."):
        return None
    # Not a lazy import: pytest reads every name of a plugin, and would load it for any run.
    from soakd.scenario.pytest_items import ScenarioFile

    return ScenarioFile.from_parent(parent, path=file_path)
