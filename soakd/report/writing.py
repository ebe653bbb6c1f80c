"""From an output directory to its report.html."""

import importlib
import os
from pathlib import Path

import msgspec

from soakd.core.errors import Refusal
from soakd.core.files import Directory
from soakd.core.paths import is_folder
from soakd.report.folder import REPORT, STATE, SUMMARY, Folder
from soakd.report.page import TITLES, Page
lazy from soakd.core.clock import timestamp

ATTEMPTS = 3

# Each module's `build` makes a page. They are imported singly, since imports are most of the time.
_MODULES = {"run": "store", "play": "play", "scenario": "scenario"}


class _Header(msgspec.Struct, rename="camel"):
    kind: str | None = None
    # A store soak's state has this in place of a kind.
    run_id: str | None = None


def write_report(path: Path, failed_with: str | None = None) -> Page:
    """`failed_with` is a supervisor's reason to fail the run, which its files may not show."""
    if not is_folder(path):
        raise Refusal("no-run", f"there is no directory {path}")
    directory = Directory(path)
    for _ in range(ATTEMPTS):
        before = _phase(directory)
        page, html = _draw(path, before[0], failed_with)
        directory.write(REPORT, html)
        # Taking the lock would turn a starting run away, so look for one afterwards.
        if _phase(directory) == before:
            return page
        directory.remove([REPORT])
    raise Refusal("directory-in-use", f"runs keep starting and ending in {path}")


def _phase(directory: Directory) -> tuple[bool, int | None]:
    """What changes when a run starts or ends."""
    is_running = directory.is_locked()
    try:
        return is_running, os.lstat(directory.path / SUMMARY).st_mtime_ns
    except FileNotFoundError:
        return is_running, None


def _draw(path: Path, is_running: bool, failed_with: str | None) -> tuple[Page, bytes]:
    folder = Folder(path)
    kind = _kind(folder, path)
    module = importlib.import_module(f"soakd.report.{_MODULES[kind]}")
    try:
        page: Page = module.build(folder, is_running)
        if failed_with and page.status != "failed":
            page.overrule("failed", f"The daemon failed this run with {failed_with}.")
        if is_running:
            page.written_at = timestamp()
        return page, page.html()
    except (Refusal, ArithmeticError) as error:
        # A page all the same, so that an older one that says passed does not stay.
        cause = error.message if isinstance(error, Refusal) else "a number is out of range"
        page = Page(TITLES[kind], "damaged", f"The run's files cannot be read: {cause}.")
        return page, page.html()


def _kind(folder: Folder, path: Path) -> str:
    problem = ""
    for name in filter(folder.has, (STATE, SUMMARY)):
        try:
            header = folder.document(name, _Header)
        except Refusal as error:
            problem = f": {error.message}"
            continue
        if (kind := header.kind or (header.run_id and "run")) in _MODULES:
            return kind
    raise Refusal("no-run", f"{path} holds neither a run nor a daemon's jobs{problem}")
