import pytest

from soakd.core.errors import SoakdError
from soakd.store import open_store
from tests.sync.support import SYSTEM, Task, simulated


@simulated
async def test_the_pacing_variable_is_for_the_real_transport_alone(rig, monkeypatch):
    variables = rig.emulator.environment(rig.folder) | {"SOAKD_SYNC_RATE_LIMIT_INTERVAL_MS": "x"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    path = rig.folder / "app.sqlite"
    with pytest.raises(SoakdError) as refused:
        open_store(path, [Task])
    assert refused.value.code == "bad-interval"

    async with open_store(path, [Task], transport=rig.emulator.transport()) as store:
        await store.sync.settle()
    async with rig.client() as client:
        sheets = (await client.get(fields="sheets.properties.title"))["sheets"]
    assert SYSTEM in [sheet["properties"]["title"] for sheet in sheets]
