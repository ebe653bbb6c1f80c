"""Scene labels: which there are, and what each variant does."""

from soakd.play.demo import load_demo
from soakd.play.demo.world import CONFIRM, DOWN, LEFT, RIGHT, START, UP
from soakd.play.labels import Start, all_labels
from soakd.play.policies import taps
from soakd.play.protocol import profile_of
from soakd.play.session import Session
from tests.play.games import Line
from tests.play.support import signatures_after, stage_for


class Saving(Line):
    scenes = ("hall", "yard")

    def __init__(self):
        self.variants, self.loads = {"talk": ["yard"]}, 0

    def can_save(self):
        return self.x == 0

    def save(self):
        return {"x": self.x}

    def load(self, save):
        self.loads += 1


def demo_after(label, pads, defects=""):
    session = Session(stage_for(load_demo(defects)())[0], Start(label, 0), lambda hit: False)
    session.feed(pads)
    return session


def test_the_labels_are_the_games_scenes_its_variants_and_a_round_trip_of_each():
    assert all_labels(profile_of(Saving())) == ["hall", "yard", "yard+talk", "hall+rt", "yard+rt"]


def test_a_round_trip_comes_every_120_frames_where_a_player_could_save():
    for label, text, loads in (("hall+rt", "400", 3), ("hall+rt", "130\n270 right", 1)):
        assert signatures_after(game := Saving(), text, label) == []
        assert game.loads == loads
    signatures_after(game := Saving(), "400", "hall")
    assert game.loads == 0


def test_a_round_trip_run_starts_with_a_save_to_load():
    to_load = taps(START, UP, CONFIRM)
    assert demo_after("town", to_load, "dropped_to_title").frame.mode == "title"
    assert demo_after("town+rt", to_load, "dropped_to_title").frame.mode == "field"


def test_a_shop_or_a_minigame_is_opened_at_once_and_the_minigame_with_coins():
    assert demo_after("house+shop", [0]).frame.mode == "shop"
    plain, armed = demo_after("casino", [0]), demo_after("casino+mg", [0])
    assert (plain.frame.mode, armed.frame.mode) == ("field", "minigame")
    assert armed.game.state.gold > plain.game.state.gold


def test_talk_seats_the_player_before_each_person_in_turn():
    session, scripts = demo_after("town+talk", []), set()
    for _ in range(1200):
        state = session.game.state
        scripts.add(state.script)
        # The elder lets go only on the third answer.
        answer = DOWN if state.mode == "picker" and state.cursor < 2 else CONFIRM
        session.feed([0] if state.mode == "field" else taps(answer))
    assert scripts >= {"guard", "well", "elder", "sign"}


THROUGH_THE_GRASS = [RIGHT] * 16 + ([LEFT] * 10 + [RIGHT] * 10) * 10


def test_talk_disarms_encounters():
    assert demo_after("meadow", THROUGH_THE_GRASS).battles == 1
    assert demo_after("meadow+talk", THROUGH_THE_GRASS).battles == 0


def test_rage_fights_on_whatever_is_picked():
    flee = THROUGH_THE_GRASS + taps(UP, CONFIRM)
    assert demo_after("meadow", flee).frame.mode == "field"
    raging = demo_after("meadow+rage", flee)
    assert raging.frame.mode == "battle"
    raging.feed(taps(CONFIRM) * 30)
    assert raging.frame.mode == "field"
