import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.core.errors import Refusal
from soakd.play.findings import Hit, one_line
from soakd.play.labels import Setup, Start
from soakd.play.options import Limits
from soakd.play.pads import Layout
from soakd.play.protocol import Profile
from soakd.play.replays import Replay, parse_replay, read_replay
from tests.play.support import play, soakd

PROFILE = Profile(buttons=["up", "confirm", "cancel", 'é"\\'], axes=["x"])
OVERHEAL = """\
schema = "soakd-replay-v1"
target = "demo:value"
scene = "town"
seed = 0
signature = "value|town|hp"
input = '''
30 left   # not needed
1 start
1 confirm
1
1 confirm
50
'''
"""
J_REPLAY = """\
# soak-scene = town
# soak-seed = 3
# soak-signature = "value|town|hp"
# soak-starve-frames = 900
# soak-arming = "host-retail"
[meta]
schema = "j-replay-v1"
rng_seed = 0xDEADC0DE
frames = 6
[[event]]
frame = 1
pad = 0x4010
[[event]]
frame = 3
pad = 0x2000
"""


@given(st.lists(st.integers(0, 2**14 - 1)), st.text(max_size=20))
def test_a_replay_reads_back_as_it_was_written(pads, location):
    hit = Hit("value", "main", one_line(location), "", Start("main+rt@a", 5, '{"a":1}'), pads, 0)
    setup = Setup("exec:a 'b'", ["bare"], Limits(queue_cap=9))
    replay = Replay.of(hit, setup, Layout(PROFILE), {0: "ab"})
    again = parse_replay(replay.encode().decode())
    assert again == replay
    assert (again.pads(PROFILE), again.start(PROFILE), again.setup()) == (pads, hit.start, setup)


@settings(max_examples=150)
@given(st.sampled_from([OVERHEAL, J_REPLAY]), st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, text, data):
    at = data.draw(st.integers(0, len(text)))
    damage = data.draw(
        st.binary(max_size=3) | st.sampled_from([b"-", b"9" * 30, b"\n", b"[", b'"'])
    )
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(
        text[:at].encode() + damage + text[at + data.draw(st.integers(0, 9)) :].encode()
    )
    try:
        replay = read_replay(path)
        assert len(replay.pads(PROFILE)) == replay.frames
    except Refusal as refusal:
        assert refusal.code in ("bad-replay", "unknown-button")


def test_a_j_replay_is_read_by_the_playstation_layout_and_its_header():
    replay = parse_replay(J_REPLAY)
    assert replay.pads(PROFILE) == [0, 3, 3, 4, 4, 4]
    assert (replay.scene, replay.seed, replay.signature) == ("town", 3, "value|town|hp")
    assert (replay.limits.starve_frames, replay.switches) == (900, ["retail"])


@pytest.mark.parametrize("text", [OVERHEAL, J_REPLAY])
def test_a_file_saved_on_windows_reads_the_same(text, tmp_path):
    (path := tmp_path / "a.toml").write_text(text, "utf-8-sig", newline="\r\n")
    assert read_replay(path) == parse_replay(text)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("replay-v1", "replay-v9", "its schema is soakd-replay-v9"),
        ("seed = 0", "sead = 0", "unknown field `sead`"),
        ("1 start", "start", "line 2 of the input"),
        ("1 start", "1 strat", "did you mean start"),
        ("seed = 0", "seed = 0\nframes = 5", "has 84 frames"),
        ("50", "999999999", "over 30,000,000 frames"),
        ('"town"', '"twon"', "did you mean town"),
        ("value|town|hp", "hp", "detector|scene|location"),
    ],
)
def test_a_broken_replay_gets_one_clear_line(old, new, words, tmp_path, capsys):
    (path := tmp_path / "a.toml").write_text(OVERHEAL.replace(old, new))
    assert soakd("replay", path) == 2
    error = capsys.readouterr().err
    assert words in error
    assert error.count("\n") == 1


@pytest.mark.parametrize("command", ["replay", "reduce", "regress"])
@pytest.mark.parametrize("target", ["exec:touch ran", "python:mine:Game", "gym:mine:A-v0"])
def test_a_replay_does_not_run_the_code_that_it_names(
    command, target, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("open('ran', 'w')")
    (tmp_path / "a.toml").write_text(OVERHEAL.replace("demo:value", target))
    assert soakd(command, "." if command == "regress" else "a.toml") == 2
    assert "untrusted-target" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_trace_shows_every_nth_frame_and_each_script_once(tmp_path, capsys):
    text = OVERHEAL[: OVERHEAL.index("30 left")] + "12 left\n1 confirm\n20\n'''"
    (path := tmp_path / "a.toml").write_text(text)
    assert soakd("replay", path, "--trace", 10, "--trace-walls", "--trace-npc", "guard") == 0
    output = capsys.readouterr().out
    assert [line.split()[0] for line in output.splitlines() if "digest" in line] == [
        *("0", "10", "20", "30", "33")
    ]
    assert output.count("script body") == 1
    assert "#@" in output
    assert "guard=[(160, 96)]" in output


def test_reduce_leaves_what_matters_and_can_aim_at_another_signature(tmp_path):
    (path := tmp_path / "a.replay.toml").write_text(OVERHEAL.replace("value|town", "softlock|town"))
    assert soakd("reduce", path) == 1
    assert soakd("reduce", path, "--signature", "value|town|hp") == 0
    reduced = read_replay(tmp_path / "a.reduced.replay.toml")
    assert reduced.input == "1 start\n1 confirm\n1\n1 confirm\n"


def test_a_starvation_is_reduced_only_ahead_of_its_window(tmp_path):
    flags = "--scenes", "town+talk", "--seeds", 1, "--frames", 4000, "--starve-frames", 900
    [finding] = play("demo:control_starved", tmp_path, *flags)["findings"]
    replay = read_replay(tmp_path / finding["replay"])
    assert replay.input.count("down") > 30
    assert 900 <= replay.frames < 1000


@pytest.fixture(scope="module")
def softlock_replay(tmp_path_factory):
    folder = tmp_path_factory.mktemp("softlock")
    flags = "--scenes", "town+talk", "--seeds", 2, "--frames", 8000
    return folder / play("demo:softlock", folder, *flags)["findings"][0]["replay"]


def test_only_a_fixed_fixture_that_fires_fails_a_regression(softlock_replay, tmp_path, capsys):
    shutil.copy(softlock_replay, tmp_path)
    assert soakd("regress", tmp_path) == 0
    assert "still open" in capsys.readouterr().out
    assert soakd("regress", tmp_path, "--target", "demo") == 0
    assert "move it to fixed/" in capsys.readouterr().out
    (tmp_path / "fixed").mkdir()
    shutil.copy(softlock_replay, tmp_path / "fixed")
    assert soakd("regress", tmp_path, "--target", "demo") == 0
    assert soakd("regress", tmp_path) == 1
    assert "REGRESSED" in capsys.readouterr().out


def test_a_fix_can_be_checked_both_ways(softlock_replay):
    assert soakd("replay", softlock_replay, "--target", "demo", "--before", "demo:softlock") == 0
    assert soakd("replay", softlock_replay, "--target", "demo", "--before", "demo:value") == 1


def test_a_replay_that_leaves_its_course_is_stale_and_not_fixed(softlock_replay, tmp_path, capsys):
    (path := tmp_path / "fixed" / "a.toml").parent.mkdir()
    replay = read_replay(softlock_replay)
    replay.scene = "vault"
    path.write_bytes(replay.encode())
    assert soakd("regress", tmp_path) == soakd("replay", path) == 1
    assert "stale: the game has left the recorded course" in capsys.readouterr().out
    assert soakd("replay", path, "--accept-course") == soakd("regress", tmp_path) == 0


def test_a_replay_can_bound_its_battles(tmp_path):
    text = 'schema = "soakd-replay-v1"\ntarget = "demo"\nscene = "cave+talk"\nseed = 0\n'
    text += "input = '''\n" + "1 confirm\n1\n" * 40 + "'''\n"
    for battles_max, exit_code in ((3, 0), (2, 1)):
        (path := tmp_path / "a.toml").write_text(f"{text}battles_max = {battles_max}")
        assert soakd("replay", path) == exit_code


def test_a_folder_can_be_checked_without_its_game(softlock_replay, tmp_path):
    text = softlock_replay.read_text().replace("demo:softlock", "exec:no-such-program")
    (path := tmp_path / "a.replay.toml").write_text(text)
    assert soakd("regress", tmp_path, "--parse-only") == 0
    path.write_text(text.replace("seed", "sede"))
    assert soakd("regress", tmp_path, "--parse-only") == 2


def test_a_replay_can_be_filmed(softlock_replay, tmp_path):
    assert soakd("replay", softlock_replay, "--gif", tmp_path / "end.gif") == 1
    assert (tmp_path / "end.gif").read_bytes().startswith(b"GIF8")


@pytest.mark.parametrize(
    ("detector", "game", "verdict"),
    [
        ("softlock", "FlickeringTrap", "REGRESSED (unresponsive|main|game"),
        ("unresponsive", "Trap", "REGRESSED (softlock|main|game"),
        ("softlock", "RenamedTrap", "STALE (the game is still stuck, as softlock|main|pit"),
        ("softlock", "TimedTrap", "still fixed"),
    ],
)
def test_a_lock_is_fixed_only_when_the_player_gets_out(
    detector, game, verdict, tmp_path, capsys, monkeypatch, pytestconfig
):
    monkeypatch.chdir(pytestconfig.rootpath)
    (folder := tmp_path / "fixed").mkdir()
    replay = Replay(seed=0, signature=f"{detector}|main|game", input="3 right\n")
    (folder / "a.toml").write_bytes(replay.encode())
    exit_code = soakd("regress", folder, "--target", f"python:tests.play.games:{game}")
    assert verdict in capsys.readouterr().out
    assert exit_code == (verdict != "still fixed")


def test_fixtures_are_found_as_windows_and_macos_leave_them(tmp_path, capsys):
    (folder := tmp_path / "Fixed").mkdir()
    (folder / "A.REPLAY.TOML").write_text(OVERHEAL)
    (folder / "._A.replay.toml").write_bytes(b"\0\5\x16\7")
    assert soakd("regress", tmp_path) == 1
    assert "A.REPLAY.TOML: REGRESSED" in capsys.readouterr().out


def test_another_finding_on_the_way_is_listed_and_not_judged(tmp_path, capsys):
    (path := tmp_path / "a.toml").write_text(OVERHEAL.replace("value|town|hp", "value|town|mp"))
    assert soakd("replay", path) == 0
    assert "also: value|town|hp" in capsys.readouterr().out


def test_a_finding_is_not_fixed_by_dropping_the_part_that_shows_it(
    tmp_path, capsys, monkeypatch, pytestconfig
):
    monkeypatch.chdir(pytestconfig.rootpath)
    replay = Replay(seed=0, signature="value|main|hp", input="3 right\n")
    (path := tmp_path / "a.toml").write_bytes(replay.encode())
    assert soakd("replay", path, "--target", "python:tests.play.games:Line") == 1
    assert "stale: value cannot fire without values" in capsys.readouterr().out
