import os
from typing import Literal

import msgspec
import pytest

from soakd.core.documents import OtherVersion, Unreadable, encode_document, read_document, read_text


class Note(msgspec.Struct):
    version: int
    status: Literal["passed"]


def test_a_document_is_indented_and_reads_back(tmp_path):
    (path := tmp_path / "note.json").write_bytes(encode_document(Note(1, "passed")))
    assert path.read_text() == '{\n  "version": 1,\n  "status": "passed"\n}\n'
    assert read_document(path, Note, 1) == Note(1, "passed")


def test_another_version_is_named_as_such_whatever_its_fields(tmp_path):
    (path := tmp_path / "note.json").write_text('{"status": 7, "version": 2}')
    with pytest.raises(OtherVersion):
        read_document(path, Note, 1)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"status": "passed"}',
        b'{"version": 1, "status": "s3cret"}',
        b'{"version": 1, "status": "\xff"}',
        b'{"version": ' + b"[" * 100_000,
    ],
    ids=["empty", "no-version", "foreign-word", "not-utf-8", "nested"],
)
def test_damage_is_unreadable_and_never_quoted(tmp_path, content):
    (path := tmp_path / "note.json").write_bytes(content)
    with pytest.raises(Unreadable) as error:
        read_document(path, Note, 1)
    assert error.type is Unreadable
    assert "s3cret" not in str(error.value)


def test_a_pipe_in_place_of_a_document_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "note.json")
    with pytest.raises(OSError, match="not a regular file"):
        read_document(tmp_path / "note.json", Note)


def test_text_may_have_a_byte_order_mark_and_another_encoding_names_its_line(tmp_path):
    (path := tmp_path / "text").write_text("a\né", "utf-8-sig")
    assert read_text(path, 2**20) == "a\né"
    path.write_text("a\né", "cp1252")
    with pytest.raises(Unreadable, match="not UTF-8") as error:
        read_text(path, 2**20)
    assert error.value.line == 2
