"""The demo as soakd sees it: every optional part of the game protocol."""

import copy
import math
from typing import Any, ClassVar

import msgspec
lazy from PIL import Image, ImageDraw

from soakd.play.demo import world
from soakd.play.demo.engine import Engine
from soakd.play.demo.world import CELL, MAPS, State

_WELL = world.centre(world.cells_of("town", "W")[0])
_PIXELS_PER_CELL = 24
_COLOURS = {"#": "#39404d", '"': "#4f9153", "o": "black", "k": "gold", "d": "sienna"}


class DemoGame(Engine):
    buttons = world.BUTTONS
    scenes = tuple(MAPS)
    saves = world.SAVES
    switches = ("no-encounters", "retail", "bare")
    variants: ClassVar = {
        "talk": ("town", "house", "cave"),
        "shop": ("house",),
        "mg": ("casino",),
        "rage": ("meadow",),
        "rt": ("town", "meadow"),
    }

    def configure(self, switches: list[str]) -> None:
        self.switched_on = switches

    def vary(self, name: str) -> None:
        self.state.variants += (name,)
        if name == "mg":
            self.state.gold += 100
        if name == "rt":
            self.state.card = msgspec.json.encode(self.save())

    def digest(self) -> object:
        return msgspec.structs.astuple(self.state)[: world.VISIBLE_FIELDS]

    def cell(self) -> object:
        state = self.state
        return state.scene, state.x // CELL, state.y // CELL, state.mode, state.room, state.has_key

    def snapshot(self) -> State:
        return copy.copy(self.state)

    def restore(self, snapshot: State) -> None:
        self.state = copy.copy(snapshot)

    def scene(self) -> str:
        return self.state.scene

    def holder(self) -> str:
        state = self.state
        if state.mode == "menu":
            return f"menu:{state.page or 'top'}"
        return f"battle:{state.foe}" if state.mode == "battle" else state.mode

    def position(self) -> tuple[int, int]:
        return self.state.x, self.state.y

    def script(self) -> dict[str, Any] | None:
        state = self.state
        if not state.script:
            return None
        operation, argument = self.instruction()
        return {
            "pc": f"{state.script}:{state.pc}",
            "walking": operation == "walk" and state.timer > 0,
            "polls": argument if operation == "poll" else None,
            "body": world.SCRIPTS[state.script],
        }

    def picker(self) -> dict[str, Any] | None:
        if self.state.mode != "picker":
            return None
        rows = len(self.instruction()[1])
        return {"id": self.state.script, "rows": rows, "ready": self.state.timer == 0}

    def advice(self) -> dict[str, Any]:
        wanted_row = int(self.state.hp < 15 and self.state.potions > 0)
        return {"press": "confirm" if self.state.cursor == wanted_row else "down"}

    def floats(self) -> dict[str, float]:
        state, zoom = self.state, 1.0
        if "non_finite" in self.defects and state.scene == "town":
            cells = abs(state.x - _WELL[0]) // CELL + abs(state.y - _WELL[1]) // CELL
            zoom = 1 / cells if cells else math.inf
        return {"camera.zoom": zoom}

    def values(self) -> dict[str, tuple[int, int, int]]:
        state = self.state
        return {"hp": (state.hp, 0, world.HP_MAX), "potions": (state.potions, 0, world.STACK_MAX)}

    def queues(self) -> dict[str, int]:
        return {"sounds": self.state.sounds}

    def effects(self) -> tuple[str, ...]:
        return self.state.effects

    def capped(self) -> str:
        return self.state.capped

    def describe(self, topics: dict[str, str]) -> str:
        state = self.state
        text = f"hp={state.hp} gold={state.gold} potions={state.potions}"
        if state.foe:
            text += f" {state.foe}={state.foe_hp}"
        for letter, name in world.TALKERS.items():
            if name == topics.get("npc") and state.scene in MAPS:
                text += f" {name}={[world.centre(c) for c in world.cells_of(state.scene, letter)]}"
        if "walls" in topics:
            rows = [list(row.replace("@", ".")) for row in MAPS.get(state.scene, ())]
            if rows:
                rows[state.y // CELL][state.x // CELL] = "@"
            text += "".join("\n" + "".join(row) for row in rows)
        return text

    def picture(self) -> Image.Image:
        state, size = self.state, _PIXELS_PER_CELL
        image = Image.new("RGB", (11 * size, 8 * size), "#14171c")
        draw = ImageDraw.Draw(image)
        for y, row in enumerate(MAPS.get(state.scene, ())):
            for x, letter in enumerate(row):
                colour = _COLOURS.get(letter, "#c9b98f" if letter in ".@" else "#7a9cc6")
                draw.rectangle((x * size, y * size, x * size + size, y * size + size), colour)
        draw.circle((state.x * size // CELL, state.y * size // CELL), size // 3, "crimson")
        caption = f"{state.scene}  {self.holder()}  row {state.cursor}  t{state.timer}"
        draw.text((4, 6 * size + 6), f"{caption}\n{self.describe({})}", "white")
        return image
