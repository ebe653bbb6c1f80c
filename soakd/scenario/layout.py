"""Finds the scenario files, and gives each its golden and output folders."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from soakd.core.errors import Refusal
from soakd.core.paths import exists, files_below

SUFFIX = ".scenario"


class Case(NamedTuple):
    name: str
    file: Path
    golden_folder: Path
    output_folder: Path


def find_files(arguments: Iterable[str]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in map(Path, arguments):
        if not exists(path):
            raise Refusal("no-scenario", f"there is no file or folder {path}")
        found = list(files_below(path, SUFFIX)) if path.is_dir() else [path]
        if not found:
            raise Refusal("no-scenario", f"there is no *{SUFFIX} file in {path}")
        for file in found:
            files.setdefault(file.parent.resolve() / file.name, file)
    return list(files.values())


class Layout:
    """No two files share a folder, and no run's output lands among goldens."""

    def __init__(self, golden_dir: str | None = None, output_dir: str | None = None) -> None:
        self._golden_dir = golden_dir
        self._output_dir = output_dir
        self._cases: dict[Path, Case] = {}
        self._uses: Counter[str] = Counter()
        self._golden_owners: dict[Path, Path] = {}
        self._outputs: set[Path] = set()

    def add(self, file: Path) -> Case:
        if file not in self._cases:
            self._cases[file] = self._place(file)
        return self._cases[file]

    def _place(self, file: Path) -> Case:
        stem = file.stem
        if not file.name.removesuffix(".scenario").strip("."):
            raise Refusal("bad-name", f"{file} needs a name before its suffix")
        if re.search("[\ud800-\udfff]", str(file)):
            raise Refusal("bad-name", f"the path {file!r} is not UTF-8; rename it")
        self._uses[stem] += 1
        name = stem if self._uses[stem] == 1 else f"{stem}~{self._uses[stem]}"
        beside = file.parent / "golden" / stem
        golden = Path(self._golden_dir, stem) if self._golden_dir else beside
        output = Path(self._output_dir, name) if self._output_dir else file.parent / "out" / stem
        if (owner := self._golden_owners.setdefault(golden.resolve(), file)) != file:
            raise Refusal("bad-name", f"{owner} and {file} would share {golden}; rename one")
        self._outputs.add(output.resolve())
        for folder in (golden, beside, output):
            real = folder.resolve()
            if real in self._outputs and (real in self._golden_owners or folder is beside):
                raise Refusal("bad-option", f"{folder} is for goldens; put the output elsewhere")
        return Case(name, file, golden, output)
