"""What is pressed, by what holds the frame."""

from collections import Counter

from soakd.core.streams import Stream
from soakd.play.demo import load_demo
from soakd.play.labels import Start
from soakd.play.policies import Policy
from soakd.play.session import Session
from tests.play.games import Recorder
from tests.play.support import run, stage_for


def segments(label, text, count, **parts):
    """What the policy would press in the state that this input leads to."""
    game = load_demo("")()
    vars(game).update(parts)
    stage = stage_for(game)[0]
    session = Session(stage, Start(label, 0), lambda hit: False)
    session.feed([stage.layout.parse(line) for line in text])
    policy = Policy(session, Stream(0), may_idle=False)
    return [[stage.layout.spell(pad) for pad in policy.next_segment()] for _ in range(count)]


TO_ELDER = ["left"] * 12 + ["confirm", "", "", "confirm", ""]


def test_a_picker_is_left_to_come_to_rest_and_then_gets_every_answer():
    assert segments("town", TO_ELDER, 3) == [[""]] * 3
    answers = [s for s in segments("town", TO_ELDER + [""] * 4, 12) if s[-2] == "confirm"]
    assert {answer.count("down") for answer in answers} == {0, 1, 2}


def test_a_polled_button_is_held():
    to_priest = ["right"] * 4 + ["down"] * 4 + ["confirm", "", "", "confirm", ""]
    assert all(segment[:8] == ["cancel"] * 8 for segment in segments("house", to_priest, 5))


def test_the_menu_gets_random_taps_and_then_only_cancel():
    taps = segments("town", ["start"], 60)
    assert all(len(tap) == 2 and tap[1] == "" for tap in taps)
    assert taps[30:] == [["cancel", ""]] * 30


def test_a_game_with_one_action_a_frame_never_gets_two():
    game = Recorder()
    game.exclusive = True
    run(game, 5000)
    assert set(game.log) == {0, 1, 2, 4}


def test_long_runs_include_a_long_idle():
    game = Recorder()
    run(game, 70_000)
    assert bytes(300) in bytes(game.log[:70_000])


def first_presses(label, text, **parts):
    """The share of segments that begin with each pad."""
    counts = Counter(segment[0] for segment in segments(label, text, 1000, **parts))
    return {pad: count / 1000 for pad, count in counts.items()}


def test_the_field_gets_walks_mashing_a_start_tap_rest_and_chaos_without_start():
    every = segments("town", [], 1000)
    for opening in (
        ["up"] * 3,
        ["up left"] * 3,
        ["right confirm", "right", "right", "right", "right confirm"],
        ["confirm", "", "confirm", ""],
        ["cancel", "", "cancel", ""],
        ["start", ""],
        [""] * 3,
    ):
        assert any(segment[: len(opening)] == opening for segment in every), opening
    chaos = [segment for segment in every if len(set(segment)) > 8]
    assert chaos
    assert not any("start" in pad for segment in chaos for pad in segment)


def test_a_dialogue_gets_mostly_confirm_and_some_directions_and_cancel():
    shares = first_presses("town", TO_ELDER[:14])
    assert shares["confirm"] > 0.5
    assert shares.keys() == {"confirm", "cancel", "up", "down", "left", "right"}


def test_a_battle_mostly_follows_the_advice_and_a_tutorial_always():
    def shares(**advice):
        return first_presses("town", [], holder=lambda: "battle", advice=lambda: advice)

    assert 0.5 < shares(press="down")["down"] < 1
    assert shares(press="down", only=True)["down"] == 1


def test_a_minigame_gets_buttons_and_held_directions_and_rarely_start():
    assert 0 < first_presses("casino+mg", [""])["start"] < 0.05
    every = segments("casino+mg", [""], 300)
    assert any(segment[:3] == ["left"] * 3 for segment in every)
    assert any(segment[:2] == ["cancel", ""] for segment in every)
