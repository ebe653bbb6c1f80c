"""Cases that need more than one plain round. The bounds are ddmin's results."""

import pytest

from soakd.play.demo import load_demo
from soakd.play.playback import play_pads
from soakd.play.reduction import Budget, reduce_in_process
from tests.play.support import run, stage_for


@pytest.mark.parametrize(
    ("defect", "label", "seed", "frames_max"),
    [
        pytest.param("panic", "house", 100, 75, id="a later start"),
        pytest.param(
            "dropped_to_title", "house+talk", 1000, 41, id="a later start with no variant"
        ),
        pytest.param("confined", "meadow", 0, 1241, id="a later window"),
        pytest.param("confined", "town", 100, 1166, id="less input, but a longer replay"),
        pytest.param("battle_endless", "house", 2, 19_767, id="a window that is already open"),
    ],
)
def test_a_reduced_replay_fires_and_is_no_longer_than_ddmins(defect, label, seed, frames_max):
    [found] = run(load_demo(defect)(), 24_000, label, seed)[1]
    stage, hits = stage_for(load_demo(defect)())
    reduce_in_process(stage, found, Budget(5000, 600))
    best = hits[-1]
    hits.clear()
    play_pads(stage, best.start, best.pads, found.signature, set(), None)
    assert [hit.signature for hit in hits] == [found.signature]
    assert len(hits[0].pads) <= frames_max
