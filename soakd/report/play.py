"""The page of a frame soak: its findings by rank, and where play went."""

import shlex
from collections.abc import Iterator
from typing import Any

from soakd.core.errors import Refusal
from soakd.core.words import counted, duration, number
from soakd.play.findings import KINDS
from soakd.play.outputs import notes_on
from soakd.play.state import VERSION, Finding, State
from soakd.report.folder import STATE, SUMMARY, Folder
from soakd.report.page import KILLED_REASON, RUNNING_REASON, Figure, Page

FINDINGS_MAX = 200
SCENES_MAX = 200


def build(folder: Folder, is_running: bool) -> Page:
    # The summary is written last, so the state's own verdict does not count without it.
    has_ended = not is_running and folder.has(SUMMARY)
    state = folder.document(STATE, State, VERSION)
    if any(each.detector not in KINDS for each in state.findings):
        raise Refusal("damaged-record", f"{STATE} is from another release of soakd")
    findings = sorted(state.findings, key=Finding.rank)
    status = state.status if has_ended else "running" if is_running else "interrupted"
    page = Page(f"Frame soak of {state.plan.setup.target}", status, "", "play.html")
    page.reason = " ".join(_reason(state, findings, has_ended, is_running))
    page.commands = {"Repeat": state.command}
    if status == "interrupted" and state.stop_reason != "incomplete":
        target = shlex.quote(state.plan.setup.target)
        page.commands["Finish"] = f"soakd play {target} --resume --output-dir DIR"
    page.notes = list(notes_on(state))
    page.figures = list(_figures(state))
    if has_ended and not _agree(folder.document(SUMMARY, dict[str, Any]), state):
        page.overrule("damaged", f"{SUMMARY} does not agree with {STATE}.")
    scenes = sorted(state.reach.items(), key=lambda scene: -scene[1].frames)
    page.content = {
        "folder": folder,
        "findings": findings[:FINDINGS_MAX],
        "findings_left_out": len(findings[FINDINGS_MAX:]),
        "scenes": scenes[:SCENES_MAX],
        "scenes_left_out": len(scenes[SCENES_MAX:]),
        "states_max": max((reach.distinct_states for _, reach in scenes), default=0),
        "detectors": state.detectors,
        "quote": shlex.quote,
    }
    return page


def _agree(summary: dict[str, Any], state: State) -> bool:
    is_pass_earned = state.is_finished and all(finding.known for finding in state.findings)
    is_same = (summary.get("status"), summary.get("runs")) == (state.status, state.runs)
    return is_same and (state.status != "passed" or is_pass_earned)


def _reason(
    state: State, findings: list[Finding], has_ended: bool, is_running: bool
) -> Iterator[str]:
    extent = f"{counted(state.runs, 'run')} and {counted(state.frames, 'frame')}"
    if new := [finding for finding in findings if not finding.known]:
        noun = "finding" if len(new) == len(findings) else "new finding"
        worst = "the worst is " if len(new) > 1 else ""
        place = f" in {new[0].scene}" if new[0].scene else ""
        yield f"{counted(len(new), noun)} in {extent}: {worst}{new[0].detector}{place}."
    elif has_ended and state.is_finished:
        known = f", apart from {counted(len(findings), 'known finding')}" if findings else ""
        yield f"Nothing was found in {extent}{known}."
    if not has_ended:
        yield RUNNING_REASON if is_running else KILLED_REASON
    elif state.stop_reason == "signal":
        yield "A signal stopped it, so it has no verdict."
    elif state.stop_reason == "incomplete":
        yield "A shard is missing or unfinished, so this is not the whole soak."
    elif not state.is_finished:
        yield f"It stopped with {state.stop_reason}."


def _figures(state: State) -> Iterator[Figure]:
    findings = state.findings
    confirmed = f"{sum(finding.confirmed for finding in findings):,} confirmed" * bool(findings)
    has_new = any(not finding.known for finding in findings)
    yield Figure("Findings", f"{len(findings):,}", confirmed, has_new)
    yield Figure("Runs", f"{state.runs:,}", f"of {state.runs_total:,}" if state.runs_total else "")
    pace = state.elapsed_seconds and state.frames / state.elapsed_seconds
    yield Figure("Frames", f"{state.frames:,}", f"{number(pace)} a second" if pace else "")
    states = sum(reach.distinct_states for reach in state.reach.values())
    yield Figure("Distinct states", f"{states:,}", f"in {counted(len(state.reach), 'scene')}")
    budget = f"of {duration(state.budget_seconds)}" if state.budget_seconds else ""
    yield Figure("Time", duration(state.elapsed_seconds), budget)
