"""A handshake that fails is told from a network that is down. The servers are on loopback."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime

import anyio
import httpx
import pytest
from anyio.abc import SocketAttribute
from anyio.streams.tls import TLSStream
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

from soakd.core import vocabulary
from soakd.sheets import SheetsError
from soakd.sheets.wire import exchange, network_transport


def self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=proxy")
    years = [datetime(year, 1, 1, tzinfo=UTC) for year in (2020, 2120)]
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *years).sign(
        key, SHA256()
    )
    pem, private = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path.write_bytes(
        certificate.public_bytes(pem)
        + key.private_bytes(pem, private, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@pytest.mark.parametrize(
    ("server", "code"),
    [
        ("self-signed", "sheets-untrusted"),
        ("plain http", "sheets-tls-failed"),
        ("hangs up", "sheets-unreachable"),
    ],
)
def test_a_failed_handshake_names_its_cause(tmp_path, server, code):
    async def serve(stream):
        with suppress(ssl.SSLError, anyio.BrokenResourceError, anyio.EndOfStream):
            async with stream:
                if server == "self-signed":
                    context = self_signed(tmp_path / "server.pem")
                    await TLSStream.wrap(stream, server_side=True, ssl_context=context)
                else:
                    await stream.receive()
                if server == "plain http":
                    await stream.send(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    async def main():
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        url = f"https://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
        async with listener, anyio.create_task_group() as tasks, network_transport(url) as line:
            tasks.start_soon(listener.serve, serve)
            with pytest.raises(SheetsError) as caught:
                await exchange(line, httpx.Request("GET", url), 60)
            tasks.cancel_scope.cancel()
        return caught.value

    error = anyio.run(main)
    assert (error.code, error.uncertain, error.__context__) == (code, False, None)
    assert code in vocabulary.CODES
