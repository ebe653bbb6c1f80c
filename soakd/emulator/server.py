"""The emulator on a loopback socket."""

import re
import shlex
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
import msgspec
import uvicorn

from soakd.core.errors import Refusal, first_leaf
from soakd.core.files import Directory
from soakd.core.progress import Progress
from soakd.core.stopping import stop_on_signals
from soakd.emulator import auth
from soakd.emulator.faults import Faults
from soakd.emulator.options import EmulatorOptions
from soakd.emulator.service import KEY_FILE, Emulator
from soakd.emulator.switches import Switches

HOST = "127.0.0.1"
ENV_FILE = "env"
PORT_FILE = "port"
# Longer than any client keeps an idle connection, so that the two never close it at once.
KEEP_ALIVE_SECONDS = 600


class _Key(msgspec.Struct):
    client_email: str
    private_key: str


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's."""
        yield


def listen(port: int = 0) -> socket.socket:
    """Connections queue from now on, and are answered once the socket is served."""
    # With the protocol named, asyncio turns Nagle's algorithm off; it would add 40 ms a reply.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((HOST, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise Refusal("port-unavailable", f"cannot use port {port}: {error.strerror}") from None
    return listener


@asynccontextmanager
async def serving(emulator: Emulator, listener: socket.socket | None = None) -> AsyncIterator[None]:
    """Serves the emulator for the length of the block, and points its `endpoint` at the socket."""
    with listener or listen() as listener:
        emulator.endpoint = f"http://{HOST}:{listener.getsockname()[1]}"
        config = uvicorn.Config(
            emulator.app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            # uvicorn would report each reply that a fault cuts short as an error.
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
        )
        server = _Server(config)

        async def run() -> None:
            with anyio.CancelScope(shield=True):
                await server.serve([listener])

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(run)
                try:
                    yield
                finally:
                    server.should_exit = True
        except ExceptionGroup as group:
            raise first_leaf(group) from None


def _private_key(directory: Directory) -> str:
    try:
        key = msgspec.json.decode(directory.read(KEY_FILE), type=_Key)
        if key.client_email != auth.CLIENT_EMAIL:
            raise ValueError
        auth.public_key(key.private_key)
    except FileNotFoundError:
        return auth.new_private_key()
    except ValueError, TypeError, msgspec.DecodeError:
        raise Refusal(
            "emulator-key",
            f"{directory.path / KEY_FILE} is not an emulator's key: move it, or use another --dir",
        ) from None
    return key.private_key


def _withdraw_env(directory: Directory) -> None:
    """A killed emulator leaves its env file, which must not be taken for the next one's."""
    with suppress(FileNotFoundError):
        if b"SOAKD_EMULATOR_TOKEN=" not in directory.read(ENV_FILE):
            raise Refusal(
                "emulator-env",
                f"{directory.path / ENV_FILE} is not an emulator's: move it, or use another --dir",
            )
    directory.remove([ENV_FILE, *directory.stale_staging([ENV_FILE, KEY_FILE, PORT_FILE])])


def _listener(directory: Directory, port: int) -> socket.socket:
    """The last port is tried first, so that running clients find a restarted emulator."""
    with suppress(FileNotFoundError, Refusal):
        last = re.fullmatch(rb"[0-9]{1,5}\n", directory.read(PORT_FILE))
        if not port and last and int(last[0]) < 2**16:
            return listen(int(last[0]))
    return listen(port)


async def serve(options: EmulatorOptions, progress: Progress) -> tuple[Emulator, int]:
    """Runs until SIGINT or SIGTERM, and gives the emulator and the signal's number."""
    switches = Switches.parse(options.switches, options.seed)
    faults = Faults(options.faults, seed=options.seed, outage_at_seconds=options.outage_at_seconds)
    directory = Directory(Path(options.dir).absolute())
    directory.create()
    with directory.locked():
        _withdraw_env(directory)
        emulator = Emulator(
            directory=directory.path,
            switches=switches,
            faults=faults,
            seed=options.seed,
            quota_per_minute=options.quota or None,
            locale=options.locale,
            private_key=_private_key(directory),
        )
        listener = _listener(directory, options.port)
        async with stop_on_signals() as stop, serving(emulator, listener):
            directory.write(PORT_FILE, b"%d\n" % listener.getsockname()[1])
            variables = emulator.environment(directory.path)
            lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
            directory.write(ENV_FILE, lines.encode(), mode=0o600)
            path = shlex.quote(str(directory.path / ENV_FILE))
            progress.notice(
                f"Listening on {emulator.endpoint}. To use it: set -a; . {path}; set +a"
            )
            with stop.interruptible():
                await anyio.sleep_forever()
            directory.remove([ENV_FILE])
    return emulator, stop.signal_number or 0
