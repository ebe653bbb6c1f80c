import os
import signal
import subprocess

import pytest

from soakd.core.errors import Refusal
from soakd.core.loading import split_command
from soakd.core.processes import GuardedGroup, module_command


def test_killing_a_group_ends_its_members_and_may_be_repeated():
    group = GuardedGroup()
    with subprocess.Popen(["sleep", "999"], process_group=group.id) as member:
        group.kill()
        group.kill()
    assert member.returncode == -signal.SIGKILL


def test_a_file_in_the_working_directory_is_not_taken_for_a_library(tmp_path):
    (tmp_path / "platform.py").write_text("raise SystemExit(9)")
    subprocess.run(module_command("platform"), cwd=tmp_path, capture_output=True, check=True)


@pytest.mark.parametrize(
    ("command", "arguments", "variables"),
    [
        ("node 'my game.js' A=1", ["node", "my game.js", "A=1"], {}),
        ("env A=1 'B=x=y z' game C=3", ["game", "C=3"], {"A": "1", "B": "x=y z"}),
        ("env -i A=1 game", ["env", "-i", "A=1", "game"], {}),
        ("env A=1", ["env", "A=1"], {}),
        ("~/game", [os.path.expanduser("~/game")], {}),
    ],
)
def test_a_command_means_what_it_would_to_a_shell(command, arguments, variables):
    assert split_command(command) == (arguments, variables)


@pytest.mark.parametrize("command", ["KEY=s3cret game", "game 's3cret"])
def test_a_bad_command_is_refused_without_being_repeated(command):
    with pytest.raises(Refusal) as refusal:
        split_command(command)
    assert "s3cret" not in str(refusal.value)
