"""What every page has: a verdict first, and a policy that lets it load and run nothing."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from soakd.core import words

TEMPLATES = Path(__file__).parent / "templates"
TITLES = {"run": "Store soak", "play": "Frame soak", "scenario": "Terminal scenarios"}
RUNNING_REASON = "It was running when this page was written, and had no verdict yet."
KILLED_REASON = "Its process is gone and left no verdict: it was killed, or the machine went down."

# Control characters, those that reorder the text around them, and those that UTF-8 cannot hold.
_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Figure(NamedTuple):
    label: str
    value: str
    note: str = ""
    is_bad: bool = False


@dataclass
class Page:
    """`status` is passed only where the run's summary says so and nothing contradicts it."""

    title: str
    status: str
    reason: str
    template: str = "page.html"
    # What the verdict does not say, or what it leaves unchecked.
    notes: list[str] = field(default_factory=list)
    # By label. The first repeats the run.
    commands: dict[str, str] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    # Only on a page that time will make wrong.
    written_at: str | None = None
    # For the template alone.
    content: dict[str, object] = field(default_factory=dict)

    def overrule(self, status: str, reason: str) -> None:
        if self.status == "failed":
            self.notes.insert(0, reason)
        else:
            self.status, self.reason = status, reason

    def html(self) -> bytes:
        template = _environment().get_template(self.template)
        return template.render(self.content, page=self).encode()


def _visible(value: object) -> object:
    if type(value) is str:
        return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style = (TEMPLATES / "style.css").read_text("utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    environment.globals.update(style=Markup(style), style_hash=style_hash)
    environment.filters.update(
        number=words.number, counted=words.counted, duration=words.duration, moment=words.moment
    )
    return environment
