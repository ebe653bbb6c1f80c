"""One scenario's two folders: its goldens, and the pictures that a run leaves."""

import difflib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from soakd.core.files import Directory, UnsyncedDisk
from soakd.scenario import imagediff, pictures
from soakd.scenario.directives import Mask, Tolerance
from soakd.scenario.imagediff import Difference, Pixels
from soakd.scenario.results import Failure
from soakd.scenario.screen import CELL_HEIGHT, CELL_WIDTH


class Comparison(NamedTuple):
    """`problem` is None for a match."""

    problem: str | None = None
    difference: Difference | None = None
    golden: pictures.Decoded | None = None
    # The golden's file, if it is the very picture. Decoding costs far less than encoding.
    identical_file: bytes | None = None


class Goldens:
    """A picture's `name` is a checked label, with `.cell-R-C` after it for a single cell."""

    def __init__(self, golden_folder: Path, output_folder: Path, update_hint: str) -> None:
        self.output = Directory(output_folder, UnsyncedDisk())
        self._goldens = Directory(golden_folder)
        self._update_hint = update_hint

    def clear_output(self, names: Iterable[str]) -> None:
        """An earlier run's pictures must not pass for this one's."""
        owned = {name + end for name in names for end in (".png", ".diff.png", ".golden.png")}
        owned |= {"bench.json", "scenario.gif"}
        self.output.create()
        found = (path for path in self.output.path.iterdir() if path.name in owned)
        self.output.remove(path.name for path in found if not path.is_dir())

    def write_output(self, file_name: str, data: bytes) -> str:
        self.output.write(file_name, data)
        return str(self.output.path / file_name)

    def write_golden(self, name: str, data: bytes) -> str:
        self._goldens.create()
        self._goldens.write(f"{name}.png", data)
        return str(self._path(name))

    def compare(
        self,
        name: str,
        picture: Image.Image,
        text: str | None,
        masks: Iterable[Mask],
        tolerance: Tolerance,
    ) -> Comparison:
        path = self._path(name)
        try:
            stored = path.read_bytes()
        except FileNotFoundError:
            return Comparison(f"there is no golden {path}; make it with {self._update_hint}")
        try:
            golden = pictures.decode(stored)
        except ValueError as error:
            return Comparison(
                f"the golden {path} is damaged ({error}); make it again with {self._update_hint}"
            )
        if golden.text == text and pictures.are_identical(golden.picture, picture):
            return Comparison(identical_file=stored)
        expected, actual = pictures.rgb(golden.picture), pictures.rgb(picture)
        if expected.shape != actual.shape:
            sizes = f"the screen is {_cells(actual)} and the golden {path} is {_cells(expected)}"
            return Comparison(sizes, None, golden)
        difference = imagediff.compare(expected, actual, masks)
        if difference.is_within(tolerance):
            return Comparison()
        problem = f"differs from the golden {path}: {difference.describe()}"
        if golden.version not in (None, pictures.FORMAT_VERSION):
            problem += "; another release of soakd drew that golden"
        return Comparison(problem, difference, golden)

    def illustrate(
        self, failure: Failure, name: str, picture: Image.Image, text: str | None, found: Comparison
    ) -> None:
        """Puts the golden and a heat map beside the actual picture, and diffs their text."""
        if found.golden is None:
            return
        golden, actual = pictures.rgb(found.golden.picture), pictures.rgb(picture)
        difference = found.difference
        if difference is None:
            height, width = map(max, golden.shape[:2], actual.shape[:2], strict=True)
            actual = imagediff.pad(actual, height, width)
            difference = imagediff.compare(imagediff.pad(golden, height, width), actual)
        heat_map = Image.fromarray(imagediff.heat_map(actual, difference.heat))
        failure.diff = self.write_output(f"{name}.diff.png", pictures.encode(heat_map))
        failure.golden = self.write_output(f"{name}.golden.png", self._path(name).read_bytes())
        if text is not None and found.golden.text is not None:
            lines = difflib.unified_diff(
                found.golden.text.split("\n"), text.split("\n"), lineterm=""
            )
            body = list(itertools.islice(lines, 2, None))
            if body:
                failure.text_diff = "\n".join(["--- golden", "+++ actual", *body])
            elif found.difference:
                failure.message += "; the text is the same, so colours, styles or the cursor differ"

    def _path(self, name: str) -> Path:
        return self._goldens.path / f"{name}.png"


def _cells(pixels: Pixels) -> str:
    return f"{pixels.shape[1] / CELL_WIDTH:g}x{pixels.shape[0] / CELL_HEIGHT:g}"
