"""Each detector's threshold and exemptions, on a game that shows whatever the test tells it to."""

import math
from itertools import pairwise

import pytest

from soakd.play.detectors import first_difference
from soakd.play.findings import KINDS
from tests.play.support import signatures_after

TAP = "1 confirm\n1\n"
ROUND = "225 up\n225 down\n225 left\n"


class Puppet:
    buttons = ("up", "down", "left", "right", "confirm", "cancel")

    def __init__(self, **parts):
        """Each part is a function of the frame number."""
        for name, part in parts.items():
            setattr(self, name, lambda part=part: part(self.frame))

    def reset(self, scene, seed):
        self.frame = 0

    def step(self, pad):
        self.frame += 1

    def digest(self):
        return self.frame


def fired(text, **parts):
    return signatures_after(Puppet(**parts), text)


def test_a_script_stalls_after_its_window():
    parked = {"script": lambda n: {"pc": 4}}
    assert fired("1799", **parked) == []
    assert fired("1800", **parked) == ["script_stall|main|script@4"]


@pytest.mark.parametrize("excuse", [{"walking": True}, {"repolled": True}, {"polls": "cancel"}])
def test_a_script_that_waits_for_something_is_not_stalled(excuse):
    assert fired("4000", script=lambda n: {"pc": 4, **excuse}) == []


def test_a_script_that_ignores_the_button_it_polls_is_stalled():
    assert fired("1800 cancel", script=lambda n: {"pc": 4, "polls": "cancel"}) != []


def test_a_script_behind_a_dialogue_box_is_not_stalled():
    assert fired("4000", script=lambda n: {"pc": 4}, holder=lambda n: "dialogue") == []


def test_the_third_battle_from_one_place_in_a_script_is_a_loop():
    def holder(n):
        return "battle" if n // 10 % 2 else "script"

    assert fired("49", holder=holder, script=lambda n: {"pc": 1}) == []
    assert fired("50", holder=holder, script=lambda n: {"pc": 1}) == ["battle_loop|main|script@1"]
    assert fired("500", holder=holder, script=lambda n: {"pc": n // 20}) == []
    assert fired("500", holder=holder, script=lambda n: None) == []


def test_six_scene_changes_in_600_frames_are_a_loop_unless_the_player_walks():
    def every(frames):
        return lambda n: ("main", "yard")[n // frames % 2]

    assert fired("599", scene=every(100)) == []
    assert fired("600", scene=every(100)) == ["door_loop|main|main,yard"]
    assert fired("3000", scene=every(121)) == []
    assert fired("3000 up", scene=every(100)) == []


def test_a_menu_is_stuck_only_under_taps_of_cancel():
    menu = {"holder": lambda n: "menu:bag"}
    assert fired("1 cancel\n1\n" * 450, **menu) == ["menu_stuck|main|menu:bag"]
    assert fired("1 cancel\n1\n" * 449, **menu) == []
    assert fired("5000", **menu) == fired("5000 cancel", **menu) == []
    assert fired(("1 cancel\n1\n" * 400 + TAP) * 3, **menu) == []


def test_a_battle_is_endless_only_while_the_player_acts():
    battle = {"holder": lambda n: "battle:rat:turn"}
    assert fired(TAP * 9000, **battle) == ["battle_endless|main|battle:rat"]
    assert fired(TAP * 8999, **battle) == fired("20000", **battle) == []


def test_a_conversation_starves_the_player_only_by_going_round():
    talk = {"holder": lambda n: "dialogue"}
    circling = {"script": lambda n: {"pc": n % 3}, **talk}
    assert fired(TAP * 2710, **circling) == ["control_starved|main|script@0"]
    assert fired(TAP * 2690, **circling) == fired("6000", **circling) == []
    assert fired(TAP * 4000, script=lambda n: {"pc": n // 1000}, **talk) == []
    assert fired(TAP * 4000, holder=lambda n: "field" if n == 4000 else "dialogue") == []


def test_a_scene_change_restarts_the_starvation_clock():
    talk = {"holder": lambda n: "dialogue", "scene": lambda n: "main" if n < 4000 else "yard"}
    assert fired(TAP * 4000, **talk) == []


def test_confinement_needs_900_frames_all_four_directions_and_under_48_units():
    pocket = {"position": lambda n: (300 + n % 2 * 47, 10)}
    assert fired(ROUND + "225 right", **pocket) == ["confined|main|field@tile(2,0)"]
    assert fired(ROUND + "224 right", **pocket) == fired(ROUND * 3, **pocket) == []
    assert fired(ROUND + "225 right", position=lambda n: (300 + n % 2 * 48, 10)) == []


def test_the_title_is_a_finding_except_at_the_start_and_after_a_game_over():
    def holder(n):
        return "title" if n >= 5 else "field"

    assert fired("9", holder=holder) == ["dropped_to_title|main|from:field"]
    assert fired("9", holder=lambda n: "title") == []

    class Lost(Puppet):
        def step(self, pad):
            super().step(pad)
            return self.frame == 5

    assert signatures_after(Lost(holder=holder), "9") == []


@pytest.mark.parametrize("value", [math.nan, math.inf, None])
def test_a_float_that_is_not_finite_is_found(value):
    assert fired("3", floats=lambda n: {"a": 1.0, "b": value}) == ["non_finite|main|b"]


def test_one_wrong_value_does_not_hide_the_next():
    def values(n):
        return {"hp": (n, 0, 1), "level": (3 - n, 1, 99)}

    assert fired("1", values=values) == []
    assert fired("9", values=values) == ["value|main|hp", "value|main|level"]
    assert fired("1", violations=lambda n: ["bag: slot 3 is doubled"]) == ["value|main|bag"]


def test_a_queue_may_reach_its_cap_but_not_pass_it():
    assert fired("4096", queues=lambda n: {"sfx": n}) == []
    assert fired("4097", queues=lambda n: {"sfx": n}) == ["unbounded_growth|main|sfx"]


def test_effects_count_only_on_the_first_field_frame_after_a_battle():
    def holder(n):
        return "battle" if n < 5 else "field"

    assert fired("9", holder=holder, effects=lambda n: ["fire"] * (n != 5)) == []
    assert fired("9", holder=holder, effects=lambda n: ["fire"]) == ["effect_residue|main|fire"]


def test_effects_count_after_a_scene_load_too():
    parts = {"holder": lambda n: "field", "effects": lambda n: ["fire"]}
    assert fired("9", **parts) == []
    found = fired("9", scene=lambda n: "main" if n < 5 else "yard", **parts)
    assert found == ["effect_residue|yard|fire"]


def test_findings_rank_deaths_then_locks_then_stalls_then_values():
    groups = [
        "panic hang tick_error",
        "softlock battle_loop door_loop menu_stuck battle_endless dropped_to_title unknown_scene",
        "script_stall control_starved confined",
        "value non_finite unbounded_growth save_roundtrip",
    ]
    ranks = [{KINDS[name].rank for name in group.split()} for group in groups]
    assert all(max(above) < min(below) for above, below in pairwise(ranks))


@pytest.mark.parametrize(
    ("after", "path"),
    [
        ({"party": [{"hp": 1}, {"hp": 2.0}], "luck": math.nan}, None),
        ({"party": [{"hp": 1}, {"hp": 0}], "luck": 0}, "save.party[1].hp"),
        ({"party": [{"hp": 1}], "luck": math.nan}, "save.party"),
        ({"party": [{"hp": 1}, {"hp": 2}]}, "save.luck"),
    ],
)
def test_a_round_trip_names_the_first_field_that_differs(after, path):
    assert first_difference({"party": [{"hp": 1}, {"hp": 2}], "luck": math.nan}, after) == path
