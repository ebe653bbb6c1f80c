"""Reads the rows that a finished run left, without changing its directory."""

import os
import shutil
import tempfile
from pathlib import Path

import anyio

from soakd.soak.artifacts import DATABASE, DATABASE_FILES, DOCUMENTS, STREAMS, RunDirectory
from soakd.soak.history import Rows
from soakd.soak.judge import OPERATION_TIMEOUT_SECONDS
from soakd.soak.proof import check_database, read_rows
from soakd.soak.records import State
from soakd.soak.runtime import Runtime
from soakd.soak.start import refusing
from soakd.soak.tables import TABLES
from soakd.soak.targets.protocol import Factory, Setup


def stored_rows(directory: RunDirectory, state: State, factory: Factory) -> Rows:
    """The target is opened on a copy, since opening and closing a store may write to its files."""
    check_database(directory, state)
    tables = state.params.tables

    async def read(database_path: Path) -> Rows:
        runtime = Runtime(factory, Setup([TABLES[name] for name in tables], database_path))
        with refusing("read the target"):
            await runtime.open(read_only=True)
            try:
                with anyio.fail_after(OPERATION_TIMEOUT_SECONDS):
                    return await read_rows(runtime.target, tables)
            finally:
                await runtime.close()

    names = set(DATABASE_FILES)
    if state.params.target != "builtin":
        # It may keep files under any name beside the one that it was given.
        names = set(os.listdir(directory.path)) - {*DOCUMENTS, *STREAMS}
    with tempfile.TemporaryDirectory(prefix="soakd-verify-") as aside:
        for name in names:
            _copy(directory.path / name, Path(aside, name))
        return anyio.run(read, Path(aside, DATABASE))


def _copy(source: Path, destination: Path) -> None:
    """Without its permissions: an archived run may be read-only."""
    if source.is_file():
        shutil.copyfile(source, destination)
    elif source.is_dir() and not source.is_symlink():
        destination.mkdir()
        for path in source.iterdir():
            _copy(path, destination / path.name)
