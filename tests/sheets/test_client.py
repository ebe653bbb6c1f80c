import gzip
import itertools
import json
import logging
import re
import traceback
from base64 import urlsafe_b64decode
from urllib.parse import parse_qs

import anyio
import httpx
import pytest
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from google.auth import jwt

from soakd.core import vocabulary
from soakd.core.clock import Deadline, epoch_seconds, monotonic_seconds
from soakd.core.eventlog import EventLog, LogSettings
from soakd.sheets import SheetsClient, SheetsError, SheetsSettings, a1
from tests.sheets.fakes import (
    EMAIL,
    SPREADSHEET_ID,
    URL,
    Server,
    google_error,
    in_virtual_time,
    key_info,
    rsa_key,
)

WHOLE = b'{"valueRanges":[{"range":"A","values":[["x",1]]},{"range":"B"}]}'


async def failure(call):
    with pytest.raises(SheetsError) as caught:
        await call
    return caught.value


@in_virtual_time
async def test_values_are_read_unformatted_and_titles_stay_text():
    server = Server(httpx.Response(200, content=WHOLE))
    ranges = [a1("a&b=c #?/+%"), a1("é", "A1")]
    assert await server.client().batch_get(ranges) == [[["x", 1]], []]
    (row,), empty = await Server(httpx.Response(200, content=WHOLE)).client().batch_get_rows(ranges)
    assert (json.loads(row), empty) == (["x", 1], [])
    query = server.requests[0].url.params
    assert query.get_list("ranges") == ranges
    assert query["valueRenderOption"] == "UNFORMATTED_VALUE"
    assert query["dateTimeRenderOption"] == "SERIAL_NUMBER"


@in_virtual_time
async def test_a_title_cannot_change_the_path_of_an_update():
    server = Server()
    await server.client().update_values(a1("../x?y#z", "A1"), [["=1+1"]])
    url = server.requests[0].url
    assert url.raw_path.count(b"/") == 5
    assert url.path.endswith("/values/'../x?y#z'!A1")
    assert url.params["valueInputOption"] == "RAW"


@in_virtual_time
async def test_ready_bytes_are_sent_as_they_are():
    server = Server()
    await server.client().batch_update(b'{"requests": []}', fields="replies")
    assert server.requests[0].content == b'{"requests": []}'
    assert server.requests[0].url.params["fields"] == "replies"


@in_virtual_time
async def test_a_read_by_filter_is_a_read_although_it_is_posted():
    server = Server(11)
    client = server.client()
    assert await client.batch_get_by_filter_raw([{"a1Range": "A"}]) == b"{}"
    assert (client.counts.reads, client.counts.writes) == (2, 0)
    assert b'"UNFORMATTED_VALUE"' in server.requests[1].content


@in_virtual_time
async def test_a_refused_batch_names_the_request_at_fault():
    said = "Invalid requests[12].copyPaste: not supported on a range with a filtered out row."
    client = Server(google_error(400, said), google_error(400)).client()
    errors = [await failure(client.batch_update({})) for _ in range(2)]
    assert [(e.request_index, e.is_filtered_row) for e in errors] == [(12, True), (None, False)]


@in_virtual_time
async def test_a_body_cut_anywhere_is_an_error():
    client = Server(*(httpx.Response(200, content=WHOLE[:n]) for n in range(len(WHOLE)))).client()
    for _ in WHOLE:
        assert (await failure(client.batch_get_raw(["A"], retry=False))).code == "sheets-bad-reply"


@pytest.mark.parametrize(
    ("answer", "code", "status", "transient", "uncertain"),
    [
        (google_error(400), "sheets-rejected", 400, False, False),
        (google_error(401), "sheets-unauthenticated", 401, True, False),
        (google_error(403), "sheets-forbidden", 403, False, False),
        (
            google_error(403, details=[{"reason": "SERVICE_DISABLED"}]),
            *("sheets-api-disabled", 403, False, False),
        ),
        (google_error(404), "sheets-not-found", 404, False, False),
        (google_error(409), "sheets-server-error", 409, True, True),
        (
            google_error(400, "This operation is not supported for this document"),
            *("sheets-office-file", 400, False, False),
        ),
        (google_error(429), "sheets-throttled", 429, True, False),
        (google_error(503), "sheets-server-error", 503, True, True),
        (httpx.Response(502, text="<html>"), "sheets-server-error", 502, True, True),
        (httpx.Response(302, headers={"location": "/"}), "sheets-bad-reply", 302, True, True),
        (httpx.Response(200, text="<html>"), "sheets-bad-reply", 200, True, True),
        (httpx.ConnectError("host"), "sheets-unreachable", None, True, False),
        (httpx.RemoteProtocolError("cut"), "sheets-unreachable", None, True, True),
        (61, "sheets-timeout", None, True, True),
    ],
)
@in_virtual_time
async def test_a_failed_write_is_classified_and_not_repeated(
    answer, code, status, transient, uncertain
):
    server = Server(answer)
    e = await failure(server.client().batch_update({}))
    assert (e.code, e.status, e.transient, e.uncertain) == (code, status, transient, uncertain)
    assert len(server.requests) == 1
    assert code in vocabulary.CODES


@in_virtual_time
async def test_a_read_backs_off_for_longer_than_a_quota_window_then_gives_up():
    server = Server(*[google_error(429)] * 20)
    client = server.client()
    assert (await failure(client.get())).code == "sheets-throttled"
    gaps = [b - a for a, b in itertools.pairwise(server.starts)]
    assert [int(gap + 1e-6) for gap in gaps] == [2, 2, 4, 8, 16, 32]
    assert (client.counts.reads, client.counts.throttled) == (7, 7)


@in_virtual_time
async def test_a_read_recovers_from_passing_trouble_only():
    assert await Server(google_error(500), 11, OSError()).client().get() == {}
    for answer, retry in ((google_error(400), True), (google_error(500), False)):
        server = Server(answer)
        await failure(server.client().get(retry=retry))
        assert len(server.requests) == 1


@in_virtual_time
async def test_nothing_starts_after_the_deadline():
    server = Server()
    error = await failure(server.client().batch_update({}, deadline=Deadline.after(0)))
    assert (error.code, error.transient, error.uncertain) == ("deadline-expired", False, False)
    assert server.requests == server.token_requests == []


@pytest.mark.parametrize(
    ("server", "code"),
    [
        (Server(9), "deadline-expired"),
        (Server(grants=[9]), "deadline-expired"),
        (Server(*[google_error(503)] * 9), "sheets-server-error"),
    ],
)
@in_virtual_time
async def test_a_read_ends_at_its_deadline(server, code):
    assert (await failure(server.client().get(deadline=Deadline.after(6)))).code == code
    assert monotonic_seconds() == pytest.approx(6, abs=1e-3)


@in_virtual_time
async def test_a_write_cut_by_its_deadline_is_uncertain():
    assert (
        await failure(Server(9).client().batch_update({}, deadline=Deadline.after(1)))
    ).uncertain


@in_virtual_time
async def test_the_assertion_is_signed_on_our_clock():
    server = Server()
    await server.client().get()
    form = parse_qs(server.token_requests[0].content.decode())
    assert form["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
    signed, _, signature = form["assertion"][0].rpartition(".")
    rsa_key().public_key().verify(
        urlsafe_b64decode(signature + "=="), signed.encode(), PKCS1v15(), SHA256()
    )
    assert jwt.decode(form["assertion"][0], verify=False) == {
        "iss": EMAIL,
        "scope": "https://www.googleapis.com/auth/spreadsheets",
        "aud": "https://oauth2.googleapis.com/token",
        "iat": epoch_seconds(),
        "exp": epoch_seconds() + 3600,
    }


@in_virtual_time
async def test_a_token_is_kept_until_shortly_before_it_expires():
    server = Server()
    client = server.client()
    for pause in (0, 3370, 10):
        await anyio.sleep(pause)
        await client.get()
    assert [r.headers["authorization"][-1] for r in server.requests] == ["1", "1", "2"]


@in_virtual_time
async def test_a_rejected_token_is_replaced_until_three_new_ones_have_failed():
    server = Server(0, google_error(401), 0, *[google_error(401)] * 9)
    client = server.client()
    await client.get()
    await client.get()
    assert not (await failure(client.get())).transient
    assert [r.headers["authorization"][-1] for r in server.requests] == list("1122345")


@pytest.mark.parametrize(
    ("grant", "code", "transient"),
    [
        (httpx.Response(400, json={"error": "invalid_grant"}), "sheets-key-rejected", False),
        (httpx.Response(503), "sheets-server-error", True),
        (
            httpx.Response(200, json={"access_token": "a\n", "expires_in": 9}),
            "sheets-bad-reply",
            True,
        ),
        (11, "sheets-timeout", True),
    ],
)
@in_virtual_time
async def test_a_write_without_a_token_is_certainly_not_sent(grant, code, transient):
    server = Server(grants=[grant])
    error = await failure(server.client().batch_update({}))
    assert (error.code, error.transient, error.uncertain) == (code, transient, False)
    assert server.requests == []


@in_virtual_time
async def test_no_error_or_log_holds_a_secret(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    said = f"{SPREADSHEET_ID} {EMAIL}"
    log = EventLog(LogSettings(tmp_path / "log.txt"))
    client = Server(google_error(400, said), httpx.ReadError(said)).client(log=log)
    errors = [await failure(client.batch_update({})) for _ in range(2)]
    assert errors[0].google_message == said
    shown = "".join(repr(e) + "".join(traceback.format_exception(e)) for e in errors)
    logged = (tmp_path / "log.txt").read_text()
    assert '"code":"sheets-rejected"' in logged
    assert SPREADSHEET_ID not in shown + logged + caplog.text


@pytest.mark.anyio
async def test_over_a_socket_gzip_is_read_a_cut_is_noticed_and_no_proxy_is_used(monkeypatch):
    packed = gzip.compress(WHOLE)
    head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n{}\r\n"
    token = b'{"access_token":"t","expires_in":3600}'
    zipped = head.format(len(packed), "content-encoding: gzip\r\n").encode() + packed
    replies = [head.format(len(token), "").encode() + token, zipped, zipped[:-12]]
    paths = []

    async def answer(stream):
        async with stream:
            reader = BufferedByteReceiveStream(stream)
            request = await reader.receive_until(b"\r\n\r\n", 9999)
            paths.append(request.split()[1])
            if length := re.search(rb"(?i)content-length: (\d+)", request):
                await reader.receive_exactly(int(length[1]))
            await stream.send(replies.pop(0))

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    endpoint = f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
    monkeypatch.setenv("https_proxy", endpoint)
    key = key_info(token_uri=f"{endpoint}/token")
    settings = SheetsSettings.from_url(URL, key, endpoint, interval_ms=0)
    async with listener, anyio.create_task_group() as tasks, SheetsClient(settings) as client:
        tasks.start_soon(listener.serve, answer)
        assert await client.batch_get_raw(["A"]) == WHOLE
        assert (await failure(client.batch_get_raw(["A"], retry=False))).transient
        tasks.cancel_scope.cancel()
    assert paths[0] == b"/token"
