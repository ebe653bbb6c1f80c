import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from soakd.cli.main import execute
from soakd.core.files import Directory
from soakd.scenario.results import Failure, exit_code
from tests.scenario.desk import eventually, is_gone, text_of


@pytest.fixture
def soakd(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    return lambda *arguments: execute(["scenario", *arguments, "--no-report"])


def test_a_stall_never_masks_a_regression():
    kinds = ["parse", "mismatch", "timeout", "error", "late"]
    failures = [Failure(kind, 1, "") for kind in kinds]
    assert [exit_code(reversed(failures[n:])) for n in range(6)] == [2, 4, 3, 6, 5, 0]


def test_a_folder_is_summed_up_for_people_ci_and_the_report(desk, soakd, capsys):
    desk.write("capture a", "good")
    desk.write('bytes "<1>"\ncapture a', "deep/good")
    assert soakd(".", "--update") == 0
    desk.write('bytes "<2>"\ncapture a\nassert-text "\x01]]>"', "deep/good")
    desk.write("sleep 9s", "slow", timeout="1s")
    desk.write("capture a\nslep 1", "typo")
    flags = ["--virtual-time", "--jobs", "3", "--junit", "ci/junit.xml", "--output-dir", "results"]
    assert soakd(".", "good.scenario", *flags) == 2

    printed = capsys.readouterr().err
    assert "scenario: typo.scenario:4: unknown directive 'slep'; did you mean sleep?" in printed
    assert "scenario: slow: timeout exceeded after " in printed
    results = desk.folder / "results"
    assert not (results / "typo").exists()
    summary = json.loads((results / "summary.json").read_text())
    assert (summary["kind"], summary["status"], summary["exitCode"]) == ("scenario", "failed", 2)
    codes = {each["name"]: each["exitCode"] for each in summary["scenarios"]}
    assert codes == {"good": 0, "slow": 3, "typo": 2, "good~2": 4}
    failure = summary["scenarios"][3]["failures"][0]
    assert [text_of(results / failure[role]) for role in ("golden", "actual")] == ["<1>", "<2>"]
    assert failure["diff"] == "good~2/a.diff.png"
    state = json.loads((results / "state.json").read_text())
    assert (state["total"], state["done"], state["failed"]) == (4, 4, 3)

    suite = ElementTree.parse(desk.folder / "ci/junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert "+<2>" in suite.find("testcase[@name='good~2']/failure").text


def test_the_environment_can_ask_for_an_update(desk, soakd, monkeypatch):
    desk.write("capture a")
    for value, code in (("0", 4), ("yes", 2), ("1", 0)):
        monkeypatch.setenv("SOAKD_SCENARIO_UPDATE", value)
        assert soakd("case.scenario", "--golden-dir", "g") == code
        assert (desk.folder / "g/case/a.png").exists() == (code == 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "no file or folder"),
        (["empty"], "no *.scenario"),
        (["case.scenario", "--output-dir", "golden"], "is for goldens"),
        (["case.scenario", "--output-dir", "x", "--golden-dir", "x"], "is for goldens"),
        ([".", "--golden-dir", "shared"], "would share"),
        (["...scenario"], "needs a name"),
        (["case.scenario", "--output-dir", "soak"], "another job"),
        (["--junit", "deep/case.scenario", "case.scenario"], "would overwrite"),
        (["--junit", "golden/case/a.png", "case.scenario"], "would overwrite"),
    ],
)
def test_a_request_that_could_do_harm_or_nothing_is_refused(desk, soakd, capsys, arguments, cause):
    for name in ("case", "deep/case", ".."):
        desk.write("capture a", name)
    for name in ("empty", "soak"):
        (desk.folder / name).mkdir()
    (desk.folder / "soak/state.json").write_text("{}")
    assert soakd(*arguments) == 2
    assert cause in capsys.readouterr().err
    assert not list(desk.folder.rglob("*.png"))


def test_an_output_folder_that_cannot_be_made_is_an_io_error(desk, soakd):
    desk.write("capture a")
    (desk.folder / "out").touch()
    assert soakd("case.scenario") == 6
    assert soakd("case.scenario", "--output-dir", "out/x") == 6


def test_jobs_run_at_the_same_time(desk, soakd):
    for mine, theirs in ("ab", "ba"):
        desk.write(
            f"spawn touch {mine}; until [ -e {theirs} ]; do sleep .01; done\nassert-exit 0", mine
        )
    assert soakd(".", "--jobs", "2") == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_suite_in_good_order(desk, number):
    desk.write("spawn echo $$ >new; mv new pid; exec sleep 100\nassert-exit 0", "a", timeout="99s")
    desk.write("", "b")
    results = desk.folder / "results"
    with desk.start(".", "--output-dir", results, "--no-report") as process:
        assert eventually((desk.folder / "pid").exists)
        assert Directory(results).is_locked()
        process.send_signal(number)
    summary = json.loads((results / "summary.json").read_text())
    assert process.returncode == summary["exitCode"] == 128 + number
    assert (summary["status"], summary["stopReason"]) == ("interrupted", number.name)
    assert [each["status"] for each in summary["scenarios"]] == ["interrupted"] * 2
    assert is_gone(int((desk.folder / "pid").read_text()))


def test_pytest_collects_updates_and_diffs_scenarios_also_under_xdist(desk):
    def run_pytest(*arguments):
        plugins = ["-p", "soakd.scenario.pytest_plugin", "-p", "xdist.plugin"]
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--rootdir=.", *plugins, *arguments],
            cwd=desk.folder,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        ).stdout

    desk.write("capture a", "same")
    desk.write('bytes "cat"\ncapture a')
    assert "2 passed" in run_pytest("--scenario-update")
    desk.write('bytes "cut"\ncapture a')
    printed = run_pytest("-n", "2")
    assert "1 failed, 1 passed" in printed and "-cat" in printed and "+cut" in printed


def test_the_plugin_and_the_options_import_nothing_heavy():
    code = (
        "import sys, soakd.scenario.pytest_plugin, soakd.scenario.options, soakd.scenario.results;"
        "print(*{'numpy', 'PIL', '_cffi_backend', 'anyio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
