from contextlib import suppress
from functools import partial

import anyio
import httpx
import orjson
import pytest

from soakd.cli.main import execute
from soakd.core.clock import Deadline, monotonic_seconds
from soakd.core.errors import Refusal
from soakd.core.virtual import run_virtual
from soakd.emulator import ApiError, Emulator, Faults, Person, Switches
from soakd.sheets import Pacer, SheetsClient, SheetsError, SheetsSettings
from soakd.sheets.doctor import CLAIMS, examine, require_healthy
from tests.emulator.discovery import check_call
from tests.sheets.fakes import in_virtual_time, key_info


class Meddler(httpx.AsyncBaseTransport):
    """Makes the emulator misbehave, by changing what it is asked and what it answers."""

    def __init__(self, emulator, requests=None, reply=None, in_parts=False):
        self.inner = emulator.transport()
        self.requests, self.reply, self.in_parts = requests, reply, in_parts

    async def handle_async_request(self, request):
        if request.url.path.endswith(":batchUpdate"):
            body = orjson.loads(request.content)
            if self.requests:
                body["requests"] = self.requests(body["requests"])
            if self.in_parts and len(body["requests"]) == 2:
                await self.send(request, {"requests": body["requests"][:1]})
            response = await self.send(request, body)
        else:
            response = await self.inner.handle_async_request(request)
        if self.reply:
            text = self.reply(request.url.path, (await response.aread()).decode())
            return httpx.Response(response.status_code, text=text)
        return response

    async def send(self, request, body):
        headers = {"authorization": request.headers["authorization"]}
        changed = httpx.Request("POST", request.url, json=body, headers=headers)
        return await self.inner.handle_async_request(changed)


def client_of(emulator, transport=None, url=None, key=None):
    url, key = url or emulator.spreadsheet_url, key or emulator.key_info
    settings = SheetsSettings.from_url(url, key, emulator.endpoint)
    transport = transport or emulator.transport()
    return SheetsClient(settings, transport=transport, pacer=Pacer.single_gate())


async def whole_spreadsheet(emulator):
    return await client_of(emulator).get(fields="sheets,developerMetadata")


def failed(checks):
    return [check.name for check in checks if not check.ok]


def without(kind, when=lambda body: True):
    return lambda batch: [r for r in batch if not (kind in r and when(r[kind]))]


def copies_last(*to_rows):
    def is_late(request):
        return request.get("copyPaste", {}).get("destination", {}).get("startRowIndex") in to_rows

    return lambda batch: sorted(batch, key=is_late)


def copies_the_next_row_under_a_filter(batch):
    if "setBasicFilter" in batch[0]:
        batch[1]["copyPaste"]["source"].update(startRowIndex=3, endRowIndex=4)
    return batch


def tags_stay_put(batch):
    return sorted(batch, key=lambda r: "dimensionRange" in str(r))


def replaces(old, new, path=""):
    return lambda asked, text: text.replace(old, new) if path in asked else text


@pytest.mark.parametrize("switches", ["none", "all"])
@in_virtual_time
async def test_a_sound_server_passes_quickly_and_is_left_as_it_was(switches):
    emulator = Emulator(switches=Switches.parse(switches))
    emulator.before.append(check_call)
    person = Person(emulator)
    person.add_tab("__soakd_doctor_notes")
    person.type("Sheet1", 0, 0, "mine")
    before, started = await whole_spreadsheet(emulator), monotonic_seconds()
    checks = await examine(client_of(emulator))
    assert [(check.name, check.ok) for check in checks] == [(name, True) for name in CLAIMS]
    assert monotonic_seconds() - started == 20
    assert await whole_spreadsheet(emulator) == before
    require_healthy(checks)


DEFECTS = [
    ("tabs", {"requests": lambda batch: [*batch, {"deleteSheet": {"sheetId": 7}}]}),
    ("batch", {"requests": lambda b: [*b, b[0]] if "sortRange" in b[-1] else b}),
    ("fence", {"requests": lambda batch: batch[:1] if len(batch) == 2 else batch}),
    ("fence", {"reply": replaces("requests[1].create", "create")}),
    ("atomic", {"in_parts": True}),
    ("values", {"reply": replaces('"0042"', "42")}),
    ("values", {"reply": replaces("0.30000000000000004", "0.3")}),
    ("values", {"reply": replaces("true", "1")}),
    ("writes", {"requests": without("updateCells", lambda body: "after" in str(body))}),
    ("pre-images", {"requests": copies_last(0, 2)}),
    ("pre-images", {"requests": without("updateCells", lambda body: "range" in body)}),
    ("stamp", {"requests": copies_last(3)}),
    ("stamp", {"requests": copies_last(4)}),
    ("stamp", {"requests": without("updateCells", lambda body: "this batch" in str(body))}),
    ("reply", {"reply": replaces('"before"', '"stale"', ":batchUpdate")}),
    ("grid-size", {"reply": replaces("!A1:H5", "!A1:G5")}),
    ("tags", {"requests": tags_stay_put}),
    ("tags", {"reply": replaces('"dataFilters"', '"other"')}),
    ("markers", {"requests": without("deleteDeveloperMetadata", lambda b: "metadataId" in str(b))}),
    ("markers", {"reply": replaces('"metadataId":9', '"metadataId":8', "")}),
    ("filter", {"requests": copies_the_next_row_under_a_filter}),
    ("filter", {"reply": replaces("filtered out row", "something else")}),
    ("filter", {"reply": replaces("requests[1].copy", "copy")}),
    ("clean-up", {"requests": without("deleteDeveloperMetadata", lambda b: "Key" in str(b))}),
]


@pytest.mark.parametrize(("name", "defect"), DEFECTS, ids=[name for name, _ in DEFECTS])
@in_virtual_time
async def test_each_check_fires_on_its_own_defect(name, defect):
    emulator = Emulator()
    checks = await examine(client_of(emulator, Meddler(emulator, **defect)))
    assert failed(checks) == [name]
    assert Person(emulator).tabs() == ["Sheet1"]
    with pytest.raises(Refusal, match=f"the {name} check failed"):
        require_healthy(checks)


def test_no_check_is_without_a_defect_that_shows_it():
    assert {name for name, _ in DEFECTS} | {"key", "access"} == CLAIMS.keys()


@in_virtual_time
async def test_a_wrong_key_url_or_sharing_is_named():
    async def problem(**arguments):
        last = (await examine(client_of(emulator, **arguments)))[-1]
        assert not last.ok
        return f"{last.name}: {last.detail}"

    def view_only(call):
        if call.is_write:
            raise ApiError(403, "The caller does not have permission")

    emulator = Emulator()
    share = f"share the spreadsheet with {emulator.key_info['client_email']} as an editor"
    other_key = emulator.key_info | {"private_key": key_info()["private_key"]}
    assert (await problem(key=other_key)).startswith("key: the service-account key was rejected")
    assert await problem(url="/spreadsheets/d/x") == "access: there is no spreadsheet at that URL"
    emulator.before.append(view_only)
    assert await problem() == f"tabs: {share}"
    emulator.is_shared = False
    assert await problem() == f"access: {share}"


@pytest.mark.parametrize("requests_served", range(9))
@in_virtual_time
async def test_an_outage_is_raised_and_the_next_attempt_clears_up(requests_served):
    def outage(call):
        if sum(vars(emulator.counts["service"]).values()) > requests_served + 1:
            raise ApiError(503, "unavailable")

    emulator = Emulator()
    before = await whole_spreadsheet(emulator)
    emulator.before.append(outage)
    with pytest.raises(SheetsError) as caught:
        await examine(client_of(emulator))
    assert caught.value.transient
    emulator.before.clear()
    assert failed(await examine(client_of(emulator))) == []
    assert await whole_spreadsheet(emulator) == before


@in_virtual_time
async def test_a_cancelled_examination_removes_its_tabs_and_a_deadline_is_no_verdict():
    emulator = Emulator()
    with anyio.move_on_after(9):
        await examine(client_of(emulator))
    assert Person(emulator).tabs() == ["Sheet1"]
    with pytest.raises(SheetsError, match="deadline-expired"):
        await examine(client_of(emulator), Deadline.after(9))


def test_a_bad_network_never_gives_a_false_diagnosis():
    async def main(seed):
        emulator = Emulator(faults=Faults(["network", "quota"], seed=seed))
        client = client_of(emulator)
        for _ in range(20):
            with suppress(SheetsError):
                assert failed(await examine(client)) == []
                completed.append(seed)

    completed = []
    for seed in range(10):
        run_virtual(partial(main, seed), seed=seed)
    assert 20 < len(completed) < 200


def test_the_command_prints_each_check(tmp_path, monkeypatch, capsys):
    assert execute(["doctor"]) == 2
    emulator = Emulator()
    for name, value in emulator.environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("soakd.sheets.client.network_transport", lambda _: emulator.transport())
    monkeypatch.setattr(Pacer, "single_gate", partial(Pacer.single_gate, 0))
    assert execute(["doctor"]) == 0
    assert [line.split()[:2] for line in capsys.readouterr().out.splitlines()] == [
        ["ok", name] for name in CLAIMS
    ]
    emulator.is_shared = False
    assert execute(["doctor"]) == 1
    assert emulator.key_info["client_email"] in capsys.readouterr().out
