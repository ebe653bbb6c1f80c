"""The optional file beside a pygame program, NAME.soakd.toml."""

import re
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from soakd.play.pads import Layout
from soakd.play.protocol import Profile

NOTES_SUFFIX = ".soakd.toml"
_USUAL_KEYS = ("up", "down", "left", "right", "space", "return")
_LIKELY_KEYS = ("w", "a", "s", "d", "z", "x")
# Games tend to quit on these, and a run would then never get far.
_QUITTING_KEYS = ("q", "escape")
SOURCE_FILES_MAX = 500
MOUSE_BUTTONS = {"mouse_left": 1, "mouse_right": 3}


class Notes(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[str] = []
    last_resorts: list[str] = []
    mouse: bool = True
    roles: dict[str, str] = {}
    startup: str = ""
    arguments: list[str] = []
    directory: str = ""
    tile_size: float = 128
    # Python expressions, evaluated among the game's variables at the end of each frame.
    progress: str = ""
    game_over: str = ""
    scene: str = ""
    holder: str = ""
    position: str = ""
    values: str = ""

    def choose_keys(self, named: set[str]) -> None:
        """Unless keys are given: the usual ones, and those that the program's source names."""
        if not self.keys:
            others = sorted(named - {*_USUAL_KEYS, *_QUITTING_KEYS}) if named else _LIKELY_KEYS
            self.last_resorts = self.last_resorts or list(_QUITTING_KEYS)
            self.keys = [key for key in (*_USUAL_KEYS, *others) if key not in self.last_resorts]

    def expressions(self) -> dict[str, str]:
        """By the field of a reply that each fills."""
        views = {name: getattr(self, name) for name in ("scene", "holder", "position", "values")}
        every = {"digest": self.progress, "over": self.game_over, **views}
        return {name: text.strip() for name, text in every.items() if text.strip()}

    def declaration(self) -> dict[str, Any]:
        confirm = next((key for key in ("space", "return") if key in self.keys), None)
        return {
            "last_resorts": self.last_resorts,
            "buttons": self.keys + self.last_resorts + list(MOUSE_BUTTONS) * self.mouse,
            "axes": ["mouse_x", "mouse_y"] * self.mouse,
            "roles": ({"confirm": confirm} if confirm else {}) | self.roles,
            "tile_size": self.tile_size,
            "parts": ["picture", *self.expressions().keys() - {"digest", "over"}],
        }

    def layout(self) -> Layout:
        return Layout(msgspec.convert(self.declaration(), Profile))


def key_names_in(program: Path) -> set[str]:
    """The K_ constants in this file and in the files of its project that it imports."""
    names: set[str] = set()
    files = (
        [program, *program.parent.glob("__main__.py")] if program.stem == "__init__" else [program]
    )
    for file in files:
        source = file.read_text("utf-8", "replace")
        names.update(name.lower() for name in re.findall(r"\bK_(\w+)", source))
        for line in re.findall(r"(?m)^[ \t]*(?:from|import) .*", source):
            words = [word.strip(".").replace(".", "/") for word in re.findall(r"[\w.]+", line)]
            stems = [*words, *(f"{words[1]}/{word}" for word in words[2:] if words[1])]
            for folder, stem in product((file.parent, program.parent, Path.cwd()), stems):
                for imported in (folder / f"{stem}.py", folder / stem / "__init__.py"):
                    if (
                        len(files) < SOURCE_FILES_MAX
                        and imported not in files
                        and imported.is_file()
                    ):
                        files.append(imported)
    return names


class Program(NamedTuple):
    name: str
    path: Path
    is_module: bool
    notes: Notes
