"""GIF and MP4 from the player itself: a browser draws each frame at its exact time, however long that takes."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import av
import numpy as np
from PIL import Image, ImageChops
from playwright.sync_api import Error as BrowserError
from playwright.sync_api import Page, sync_playwright

from emulator.errors import InputError, TokenpaceError
from emulator.files.writing import write_atomically
from emulator.progress import OnProgress, Progress
from tokenpace.studio.exporting.browser import find_browser

if TYPE_CHECKING:
    from tokenpace.studio.exporting.export import VideoSettings

Draw = Callable[[float], Image.Image]

_SAMPLED_AT = (0, 0.1, 0.3, 0.6, 1)
_END_HOLD_MS = 1000
_GIF_MAX_FPS = 50  # Viewers slow down frames that are shorter than 20 ms.

_DRAW = """(t) => {
  player.draw(t);
  for (const animation of document.getAnimations()) Object.assign(animation, { playbackRate: 0, currentTime: t });
}"""
# A character with no font is drawn as the same box as one that is never assigned.
_MISSING_CHARACTERS = """() => {
  const context = new OffscreenCanvas(32, 32).getContext("2d", { willReadFrequently: true });
  const picture = (character) => {
    context.reset();
    Object.assign(context, { font: "24px system-ui, sans-serif" }).fillText(character, 2, 24);
    return context.getImageData(0, 0, 32, 32).data.join();
  };
  const box = picture("\\u{10FFFD}");
  const used = new Set(player.lanes.map((lane) => lane.stream.text + lane.look.prompt).join(""));
  return [...used].filter((character) => /[\\p{L}\\p{S}]/u.test(character) && picture(character) === box).join("");
}"""


def record(html: str, path: Path, settings: "VideoSettings", on_progress: OnProgress) -> list[str]:
    as_gif = path.suffix.lower() == ".gif"
    if as_gif and settings.fps > _GIF_MAX_FPS:
        raise InputError(f"A GIF cannot keep time above {_GIF_MAX_FPS} frames per second; got {settings.fps}.")
    executable = find_browser()
    on_progress(Progress("Starting the browser"))
    try:
        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
            page = browser.new_page(
                viewport={"width": settings.width, "height": settings.height},
                color_scheme="dark" if settings.dark else "light",
                offline=True,
            )
            page.set_content(html)
            page.evaluate("document.body.classList.add('video')")
            missing = page.evaluate(_MISSING_CHARACTERS)
            draw = _drawing(page)
            duration_ms = _checked_duration_ms(page, settings)
            palette = _GifPalette([draw(duration_ms * share) for share in _SAMPLED_AT]) if as_gif else None
            content = _encode(_frames(draw, duration_ms, settings.fps, on_progress), settings, palette)
    except BrowserError as error:
        reason = error.message.partition("\n")[0]
        raise TokenpaceError(f"The browser at {executable} could not draw the video: {reason}") from None
    write_atomically(path, content)
    if missing:
        return [f"No installed font has {missing[:12]}, so the video shows boxes there. Install one, such as Noto."]
    return []


def _checked_duration_ms(page: Page, settings: "VideoSettings") -> float:
    if (duration_ms := page.evaluate("player.durationMs")) > settings.longest_s * 1000:
        raise InputError(
            f"The run lasts {duration_ms / 1000:,.0f} s, and a video is limited to {settings.longest_s} s."
        )
    return duration_ms


def _frames(draw: Draw, duration_ms: float, fps: int, on_progress: OnProgress) -> Iterator[Image.Image]:
    count = math.ceil((duration_ms + _END_HOLD_MS) * fps / 1000)
    for index in range(count):
        on_progress(Progress(f"Drawing {count:,} frames", index / count))
        yield draw(index * 1000 / fps)


def _drawing(page: Page) -> Draw:
    session = page.context.new_cdp_session(page)

    def draw(t_ms: float) -> Image.Image:
        page.evaluate(_DRAW, t_ms)
        shot = session.send("Page.captureScreenshot", {"format": "png", "optimizeForSpeed": True})
        return Image.open(io.BytesIO(base64.b64decode(shot["data"]))).convert("RGB")

    return draw


def _encode(images: Iterable[Image.Image], settings: "VideoSettings", palette: "_GifPalette | None") -> bytes:
    buffer = io.BytesIO()
    as_gif = palette is not None
    with av.open(buffer, "w", format="gif" if as_gif else "mp4") as container:
        stream = container.add_stream("gif" if as_gif else "libx264", rate=settings.fps)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = settings.width, settings.height
        stream.pix_fmt = "pal8" if as_gif else "yuv420p"
        if not as_gif:
            stream.options = {"crf": "18", "preset": "veryfast"}
        for index, image in enumerate(images):
            frame = palette.frame(image) if palette else av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = index, Fraction(1, settings.fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()


class _GifPalette:
    """Frames that share a palette are stored as differences, so it changes only when new colours need it to."""

    _TOLERANCE = 40

    def __init__(self, samples: Sequence[Image.Image]) -> None:
        """Frames from all through the run, since a pale colour that came late would pass for one of its greys."""
        self._samples = list(samples)
        self._palette = self._fitted(self._samples)

    def frame(self, image: Image.Image) -> av.VideoFrame:
        indexed = image.quantize(palette=self._palette, dither=Image.Dither.NONE)
        if self._is_poor(indexed, image):
            self._palette = self._fitted([*self._samples, image])
            indexed = image.quantize(palette=self._palette, dither=Image.Dither.NONE)
        colours = np.zeros((256, 4), np.uint8)
        rgb = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
        colours[: len(rgb), 0], colours[: len(rgb), 1:] = 255, rgb
        return av.VideoFrame.from_ndarray((np.asarray(indexed), colours), format="pal8")  # type: ignore[arg-type]

    @staticmethod
    def _fitted(images: Sequence[Image.Image]) -> Image.Image:
        stacked = Image.fromarray(np.vstack([np.asarray(image) for image in images]))
        return stacked.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)

    def _is_poor(self, indexed: Image.Image, image: Image.Image) -> bool:
        errors = np.asarray(ImageChops.difference(indexed.convert("RGB"), image))
        return bool((errors > self._TOLERANCE).sum() > 200)
