"""pyghostty's library and C declarations, without the cost of importing pyghostty.

That import parses 80 KB of C, which takes longer than a short scenario. cffi can write the parsed
declarations out as a module, so that is done once and kept in the user's cache folder.
"""

import importlib.util
import io
import marshal
import os
import runpy
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

lazy import _cffi_backend  # type: ignore[import-untyped]
lazy import cffi  # type: ignore[import-untyped]

from soakd.core.errors import missing_extra
from soakd.core.files import Directory, UnsyncedDisk, open_regular

_CHECKSUM_BYTES = 4


def load() -> tuple[Any, Any]:
    """The `ffi` and the `lib`."""
    if (spec := importlib.util.find_spec("pyghostty")) is None or spec.origin is None:
        raise missing_extra("terminal")
    package, names = Path(spec.origin).parent, dict[str, Any]()
    exec(_declarations(package / "_cdef.py"), names)
    suffix = "dylib" if sys.platform == "darwin" else "so"
    library = os.environ.get("PYGHOSTTY_LIB") or package / "_lib" / f"libghostty-vt.{suffix}"
    return names["ffi"], names["ffi"].dlopen(str(library))


def _declarations(source: Path) -> CodeType:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = Directory(Path(home, "soakd"), UnsyncedDisk())
    versions = sys.implementation.cache_tag, _cffi_backend.__version__
    name = "-".join(["ghostty", *versions, _checksum(source.read_bytes()).hex()])
    if code := _read(cache.path / name):
        return code
    code = _parse(source)
    # With nowhere to keep them, they are parsed each time.
    with suppress(OSError):
        if cache.path.is_absolute():
            cache.create()
            cache.write(name, _checksum(data := marshal.dumps(code)) + data, mode=0o600)
    return code


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _read(path: Path) -> CodeType | None:
    """It is code, so it must be whole and this user's own."""
    with suppress(OSError), open_regular(path) as file:
        checksum, data = file.read(_CHECKSUM_BYTES), file.read()
        is_own = path.is_absolute() and os.fstat(file.fileno()).st_uid == os.geteuid()
        if is_own and data and checksum == _checksum(data):
            code: CodeType = marshal.loads(data)
            return code
    return None


def _parse(source: Path) -> CodeType:
    parser, module = cffi.FFI(), io.StringIO()
    parser.cdef(runpy.run_path(str(source))["CDEF"])
    parser.set_source("ghostty", None, compiler_verbose=False)
    parser.emit_python_code(module)
    return compile(module.getvalue(), "<ghostty declarations>", "exec")
