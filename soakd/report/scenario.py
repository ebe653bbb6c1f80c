"""The page of a scenario suite: each failure with its golden, its actual frame and their diff."""

from collections.abc import Iterator

from soakd.core.words import counted, duration
from soakd.report.folder import STATE, SUMMARY, Folder
from soakd.report.page import KILLED_REASON, RUNNING_REASON, TITLES, Figure, Page
from soakd.scenario.results import FORMAT_VERSION, Result, State, Summary

TITLE = TITLES["scenario"]


def build(folder: Folder, is_running: bool) -> Page:
    if is_running or not folder.has(SUMMARY):
        return _unfinished(folder.document(STATE, State), is_running)
    summary = folder.document(SUMMARY, Summary, FORMAT_VERSION)
    results = summary.scenarios
    failed = [result for result in results if result.failures]
    page = Page(TITLE, summary.status, " ".join(_reason(summary, failed)), "scenario.html")
    page.commands = {"Repeat": summary.command}
    if updated := sum(len(result.updated) for result in results):
        page.notes = [f"This run wrote {counted(updated, 'golden')} in place of comparing."]
    page.figures = [
        Figure("Scenarios", f"{len(results):,}"),
        Figure("Passed", f"{sum(result.status == 'passed' for result in results):,}"),
        Figure("Failed", f"{len(failed):,}", is_bad=bool(failed)),
        Figure("Captures", f"{sum(len(result.captures) for result in results):,}"),
        Figure("Time", duration(summary.seconds)),
    ]
    if summary.status == "passed" and (failed or any(r.status != "passed" for r in results)):
        page.overrule("damaged", f"{SUMMARY} gives a verdict that its scenarios contradict.")
    page.content = {"folder": folder, "failed": failed, "results": results}
    return page


def _unfinished(state: State, is_running: bool) -> Page:
    """A suite records what it found only as it ends."""
    status, reason = ("running", RUNNING_REASON) if is_running else ("interrupted", KILLED_REASON)
    failures = f"{counted(state.failed, 'scenario')} failed. " if state.failed else ""
    figures = [
        Figure("Done", f"{state.done:,}", f"of {counted(state.total, 'scenario')}"),
        Figure("Failed", f"{state.failed:,}", is_bad=state.failed > 0),
    ]
    return Page(TITLE, status, failures + reason, figures=figures)


def _reason(summary: Summary, failed: list[Result]) -> Iterator[str]:
    total = counted(len(summary.scenarios), "scenario")
    if failed:
        first = "The first is " if len(failed) > 1 else "It is "
        message = failed[0].failures[0].message.rstrip(".")
        yield f"{len(failed):,} of {total} failed. {first}{failed[0].name}: {message}."
    if summary.status == "interrupted":
        yield f"{summary.stop_reason} stopped the suite, so it has no verdict."
    elif not failed:
        yield f"{total} ran to the end, and none failed."
