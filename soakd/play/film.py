"""A GIF of a replay's last seconds."""

import io
from typing import Any

lazy from PIL import Image

from soakd.play.findings import DEADLY, STUCK
from soakd.play.labels import Start
from soakd.play.session import Session
from soakd.play.stage import Stage

SECONDS = 5
PICTURES_PER_SECOND = 15
SIDE_PIXELS_MAX = 480
LAST_PICTURE_MS = 1500


def _image(picture: Any) -> Image.Image:
    if isinstance(picture, bytes):
        picture = Image.open(io.BytesIO(picture))
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image = image.convert("RGB")
    image.thumbnail((SIDE_PIXELS_MAX, SIDE_PIXELS_MAX))
    return image.quantize(method=Image.Quantize.FASTOCTREE)


def film(stage: Stage, start: Start, pads: list[int], detector: str) -> bytes | None:
    """Nothing if the game cannot draw: a picture is never worth losing a finding for."""
    rate = stage.profile.frames_per_second
    if detector in (*DEADLY, "panic", "tick_error"):
        pads = pads[:-1]
    if detector in STUCK:
        pads = pads + [0] * round(rate)
    stride = max(1, round(rate / PICTURES_PER_SECOND))
    session = Session(stage, start, lambda hit: False, only="")
    images = []
    for stop in reversed(range(len(pads), max(-1, len(pads) - round(SECONDS * rate)), -stride)):
        session.feed(pads[len(session.pads) : stop])
        try:
            images.append(_image(stage.game.picture()))
        except Exception:
            break
    if not images:
        return None
    durations = [1000 * stride / rate] * (len(images) - 1) + [LAST_PICTURE_MS]
    output = io.BytesIO()
    images[0].save(
        output, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0
    )
    return output.getvalue()
