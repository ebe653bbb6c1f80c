"""The adapter around Ghostty's library."""

import os
from contextlib import closing

import pytest

from soakd.scenario.terminal import Terminal, binding, native
from tests.scenario.desk import screen_after


def test_text_is_found_where_a_wide_character_wrapped_early():
    assert screen_after("abcd日本", columns=5).contains("cd日本")
    assert not screen_after("abcd 日本", columns=5).contains("cd日本")


@pytest.mark.parametrize("query", ["\x1b_Gi=1,a=q,s=1,v=1,f=24;AAAA\x1b\\", "\x1b_25a1;s\x1b\\"])
def test_a_program_is_not_promised_images_or_glyphs_of_its_own(query):
    with closing(Terminal(10, 3)) as terminal:
        replies = []
        terminal.on_reply = replies.append
        terminal.feed(query.encode() + b"\x1b[5n")
    assert replies == [b"\x1b[0n"]


def test_an_error_in_answering_a_query_is_raised_once():
    with closing(Terminal(10, 3)) as terminal:
        terminal.on_reply = lambda reply: os.write(-1, reply)
        with pytest.raises(OSError, match="descriptor"):
            terminal.feed(b"\x1b[5n\x1b[5n")
        terminal.feed(b"a")


def test_the_declarations_are_those_that_pyghostty_itself_parses():
    import pyghostty

    for name in pyghostty.ffi.list_types()[0]:
        if name.startswith("Ghostty") and not name.endswith("S"):
            assert native.ffi.sizeof(name) == pyghostty.ffi.sizeof(name)


@pytest.fixture
def parses(monkeypatch, tmp_path):
    """A list that grows with each parse. The cache is in `tmp_path`."""
    calls, code = [], compile("from soakd.scenario.terminal.native import ffi", "", "exec")
    monkeypatch.setattr(binding, "_parse", lambda source: calls.append(source) or code)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return calls


def test_the_declarations_are_parsed_once_and_again_if_the_cache_is_damaged(parses, tmp_path):
    binding.load()
    binding.load()
    assert len(parses) == 1
    [path] = (tmp_path / "soakd").iterdir()
    for count, damaged in enumerate((b"", path.read_bytes()[:-1]), start=2):
        path.write_bytes(damaged)
        binding.load()
        binding.load()
        assert len(parses) == count


def test_another_users_cache_is_not_run(parses, monkeypatch):
    binding.load()
    monkeypatch.setattr(os, "geteuid", lambda: -1)
    binding.load()
    assert len(parses) == 2


def test_a_cache_that_cannot_be_written_is_done_without(parses, tmp_path):
    (tmp_path / "soakd").touch()
    assert binding.load()[1].GHOSTTY_SUCCESS == 0
