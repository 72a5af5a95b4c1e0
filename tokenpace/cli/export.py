"""`tokenpace export`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import webcolors
from typer import Argument, Option

from tokenpace.cli.commands import given, panel
from tokenpace.cli.terminal import progress_display, say, warn, writable
from tokenpace.emulator.errors import InputError
from tokenpace.export.clip import Clip, Resolution, VideoSettings
from tokenpace.export.sources import Style, load_source, read_logo
from tokenpace.jobs.export import ExportRequest, export_trace
from tokenpace.jobs.static_site import SiteRequest, export_site
from tokenpace.setup.display import Frame, MarkdownMode, PolicyKind, Size, Waiting

_text = panel("Text")
_look = panel("Look")
_sound = panel("Sound")
_clip = panel("Clip")
_video = panel("Video")


def export(
    trace: Annotated[
        list[str] | None,
        Argument(help="A trace, or a link from the Emulate tab. Up to four runs race. A site takes any number."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="A name ending in .html, .gif, .mp4, .wav or .csv.", callback=writable)
    ] = None,
    site: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Write a static site of the traces and links, or with none, of the samples."),
    ] = None,
    live: Annotated[bool, Option("--live", help="The site also runs real models, in each visitor's browser.")] = False,
    turn: Annotated[int | None, Option(help="Only this turn of a conversation, counted from 1.")] = None,
    policy: Annotated[PolicyKind | None, _text("The display policy of every lane.")] = None,
    waiting: Annotated[Waiting | None, _text("What shows before the first text.")] = None,
    markdown: Annotated[bool | None, _text(None, "--markdown/--plain-text")] = None,
    markdown_mode: Annotated[
        MarkdownMode | None, _text("How Markdown is parsed while it streams. Turns Markdown on.")
    ] = None,
    prompt: Annotated[str | None, _text("The question to show above the reply.")] = None,
    frame: Annotated[Frame | None, _look()] = None,
    size: Annotated[Size | None, _look("The clip's shape.")] = None,
    dark: Annotated[bool | None, _look(None, "--dark/--light")] = None,
    accent: Annotated[str | None, _look("Such as e4572e or teal.", metavar="COLOUR")] = None,
    background: Annotated[str | None, _look("The text's colour follows it.", metavar="COLOUR")] = None,
    logo: Annotated[Path | None, _look("A PNG, JPEG, GIF, WebP or SVG image.")] = None,
    figures: Annotated[bool | None, _look("Times and waterfalls.", "--figures/--no-figures")] = None,
    audio: Annotated[
        list[str] | None, _sound("Your audio of the Nth spoken message. Repeatable.", metavar="N=FILE")
    ] = None,
    synthesise: Annotated[bool, _sound("Speak each message that has no audio.", "--synthesise")] = False,
    seconds: Annotated[
        float | None, _clip("Its length. The text is cut to fit, and the clock is never sped up.")
    ] = None,
    title: Annotated[str, _clip("A heading above the lanes.")] = "",
    closing: Annotated[str | None, _clip("The last line. '' for none.", show_default="the result")] = None,
    resolution: Annotated[Resolution | None, _video("The shorter side, in pixels.")] = None,
    width: Annotated[int | None, _video("In pixels. By default, 960 or that of the size.")] = None,
    height: Annotated[int | None, _video("In pixels. By default, 540 or that of the size.")] = None,
    fps: Annotated[int, _video()] = 25,
) -> None:
    """Turn runs or a conversation into a page that plays offline, a static site, a video, a sound or a table."""
    clip = Clip.checked(seconds=seconds, title=title, closing=closing)
    video = VideoSettings.checked(width=width, height=height, resolution=resolution, fps=fps)
    if markdown_mode and markdown is None:
        markdown = True
    look = given(frame=frame, waiting=waiting, markdown=markdown, prompt=prompt, size=size, figures=figures)
    look |= given(accent=_colour(accent), background=_colour(background), logo=logo and read_logo(logo))
    if dark is not None:
        look = {"theme": "dark" if dark else "light", "background": ""} | look
    style = Style(look=look, policy=given(kind=policy, markdown=markdown_mode))
    sources = trace or []
    if site:
        if out or turn is not None or audio or synthesise or clip != Clip():
            raise InputError(
                "--site takes no --out, --turn, or flag of a clip or its sound. "
                "To choose a turn or add audio, save a .json trace with --out, and give that to --site."
            )
        _write_site(SiteRequest(folder=site, sources=sources, style=style, live=live))
        return
    if live:
        raise InputError("--live needs --site FOLDER, since the models do not fit in one file.")
    if not out or len(sources) != 1:
        raise InputError("Give one trace or link and --out FILE, or any number of them and --site FOLDER.")
    request = ExportRequest(
        path=out, turn=turn, style=style, audio=audio or [], synthesise=synthesise, clip=clip, video=video
    )
    with progress_display() as on_progress:
        report = export_trace(load_source(sources[0]), request, on_progress)
    for line in report.speech:
        say(line)
    warn(report.warnings)
    say(f"Saved {out}")


def _write_site(request: SiteRequest) -> None:
    with progress_display() as on_progress:
        report = export_site(request, on_progress)
    warn(report.warnings)
    say(f"Saved {request.folder / 'index.html'}")
    say("\n  ".join(["Once it is uploaded, anyone can read:", *report.public]))
    say("\n  ".join(["To put it on a free Space, with your name for OWNER:", *report.upload_commands]))


def _colour(text: str | None) -> str | None:
    """A name from CSS, or hexadecimal. A shell takes "#" for a comment, so that may be left out."""
    if not text:
        return text
    with suppress(ValueError):
        return str(webcolors.name_to_hex(text.strip()))
    with suppress(ValueError):
        return str(webcolors.normalize_hex(f"#{text.strip().removeprefix('#')}"))
    raise InputError(f"A colour must be like #e4572e or teal; got {text!r:.40}.")
