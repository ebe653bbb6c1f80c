import gc
import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """A developer's own spreadsheet or key must never reach a test."""
    for name in list(os.environ):
        if name.startswith("SOAKD_") and not name.startswith("SOAKD_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)


@pytest.fixture(autouse=True)
def _thawed_heap():
    """Commands freeze the heap, which hides from Hypothesis who holds its generator."""
    yield
    gc.unfreeze()
