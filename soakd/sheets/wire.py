"""One HTTP exchange, with a time limit and every failure turned into a SheetsError."""

import ssl
import urllib.request

import anyio
import httpx

from soakd.core.errors import Refusal
from soakd.sheets.addresses import is_loopback
from soakd.sheets.errors import SheetsError

# Google compresses an answer only if the user agent has "gzip" in it too.
COMMON_HEADERS = {"accept-encoding": "gzip", "user-agent": "soakd (gzip)"}
# A handshake that was waiting for the network, or that the network cut.
_NOT_A_TLS_FAULT = (ssl.SSLWantReadError, ssl.SSLWantWriteError, ssl.SSLEOFError)


def network_transport(endpoint: str) -> httpx.AsyncBaseTransport:
    """A bare transport: httpx's client logs each URL, and so the spreadsheet's id."""
    proxy = None
    if not is_loopback(endpoint) and not urllib.request.proxy_bypass(httpx.URL(endpoint).host):
        proxy = urllib.request.getproxies().get("https")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    try:
        return httpx.AsyncHTTPTransport(proxy=proxy)
    except ValueError, ImportError, httpx.InvalidURL:
        raise Refusal("bad-setting", "HTTPS_PROXY must be an http or https URL") from None
    except OSError:
        raise Refusal("bad-setting", "SSL_CERT_FILE must name a file of PEM certificates") from None


async def exchange(
    transport: httpx.AsyncBaseTransport, request: httpx.Request, timeout_seconds: float
) -> tuple[int, bytes]:
    """The status and the whole body."""
    try:
        # In-process transports ignore httpx's own timeouts, which also restart with each chunk.
        with anyio.fail_after(timeout_seconds):
            response = await transport.handle_async_request(request)
            try:
                return response.status_code, await response.aread()
            finally:
                await response.aclose()
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        code, uncertain = _why_unconnected(error), False
    except TimeoutError, httpx.TimeoutException:
        code, uncertain = "sheets-timeout", True
    except httpx.DecodingError:
        code, uncertain = "sheets-bad-reply", True
    except httpx.TransportError, OSError:
        code, uncertain = "sheets-unreachable", True
    # Raised out here so that it does not carry the library's error, which can name the host.
    raise SheetsError(code, transient=True, uncertain=uncertain)


def _why_unconnected(error: BaseException | None) -> str:
    """Each is still worth retrying: a hotel's login page has a wrong certificate too."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return "sheets-untrusted"
        if isinstance(error, ssl.SSLError) and not isinstance(error, _NOT_A_TLS_FAULT):
            return "sheets-tls-failed"
        error = error.__cause__ or error.__context__
    return "sheets-unreachable"
