"""Write a site that needs no server, and say what it makes public and how to upload it."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import ZipFile

from tokenpace.emulator.errors import require_extra
from tokenpace.emulator.files.writing import write_errors
from tokenpace.emulator.progress import OnProgress, Progress, format_bytes, ignore_progress
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.validation import Settings
from tokenpace.export.site.exhibits import Exhibit, exhibit_of, recorded_exhibit, sample_exhibits
from tokenpace.export.site.writing import LIVE_FOLDER, write_site
from tokenpace.export.sources import Style
from tokenpace.reports.formatting import models_label
from tokenpace.reports.waterfall import one_line
from tokenpace.routing.settings import LIGHT_LARGE_MODEL, ModelPair
from tokenpace.setup.setup import Setup

_OUR_FILES = ("index.html", "README.md", LIVE_FOLDER)


class SiteRequest(Settings):
    folder: Path
    sources: Sequence[Setup | str] = ()
    """Set-ups, links and the names of traces. With none, the site has the samples."""
    style: Style = Style()
    live: bool = False
    models: ModelPair = ModelPair(large=LIGHT_LARGE_MODEL)
    """Those that a live site runs."""


class SiteReport(NamedTuple):
    public: list[str]
    """Each thing that anyone can read once the site is uploaded."""
    upload_commands: list[str]
    warnings: list[str]


def export_site(request: SiteRequest, on_progress: OnProgress = ignore_progress) -> SiteReport:
    if request.live:
        require_extra("app", "A live site")
    own, warnings = [], []
    for source in request.sources:
        exhibit, notes = exhibit_of(source, request.style)
        own.append(exhibit)
        warnings += notes
    exhibits = own or sample_exhibits(request.style)
    if request.live:
        opening = recorded_exhibit(request.style)
        exhibits = [opening, *(each for each in exhibits if each.name != opening.name)]
    warnings += write_site(exhibits, request.folder, request.models if request.live else None, on_progress)
    public = [_contents(each) for each in own] or ["tokenpace's own samples, and nothing of yours"]
    if request.live:
        size = format_bytes(sum(path.stat().st_size for path in (request.folder / LIVE_FOLDER).iterdir()))
        names = models_label([request.models.small, request.models.large])
        public.append(f"Converted copies of {names}, their router, and two libraries that run them: {size}")
    has_others = any(path.name not in _OUR_FILES for path in request.folder.iterdir())
    return SiteReport(public, _upload_commands(request.folder, has_others), warnings)


def zip_live_site(setup: Setup, archive: Path, on_progress: OnProgress = ignore_progress) -> SiteReport:
    """It unpacks to a folder with the archive's name."""
    with write_errors(archive), TemporaryDirectory(dir=archive.parent) as unpacked:
        folder = Path(unpacked, archive.stem)
        report = export_site(SiteRequest(folder=folder, sources=[setup], live=True), on_progress)
        paths = sorted(folder.rglob("*"))
        with ZipFile(archive, "w") as zipped:  # Weights hardly compress.
            for done, path in enumerate(paths):
                on_progress(Progress("Packing the site", done / len(paths)))
                zipped.write(path, path.relative_to(unpacked))
    return report._replace(upload_commands=_upload_commands(Path(archive.stem), has_others=False))


def _upload_commands(folder: Path, has_others: bool) -> list[str]:
    """Whatever else the folder holds stays behind."""
    only_ours = f" --include index.html --include README.md --include '{LIVE_FOLDER}/*'" * has_others
    return [
        "hf auth login",
        "hf repos create OWNER/tokenpace-demo --type space --space-sdk static --exist-ok",
        f"hf upload OWNER/tokenpace-demo {shlex.quote(str(folder))} . --type space{only_ours}",
    ]


def _contents(exhibit: Exhibit) -> str:
    """Counted from the scene as it is written, which holds only what it can show."""
    scene = exhibit.scene.model_dump()
    lanes = scene["lanes"]
    turns = [turn for lane in lanes for turn in lane["turns"]]
    replies = [text for each in (*lanes, *(call for turn in turns for call in turn["calls"])) if (text := each["text"])]
    prompts = {scene["look"]["prompt"], *(each["prompt"] for each in (*lanes, *turns))} - {"", None}
    parts = [counted(len(prompts), "prompt")] * bool(prompts)
    if replies:
        parts.append(f"the text of {counted(len(replies), 'reply', 'replies')} (“{one_line(''.join(replies[0]), 40)}”)")
    parts += ["the names of its steps and tools"] * any(turn["steps"] or turn["waterfall"] for turn in turns)
    parts += ["its audio"] * bool(scene["audio"]) + ["your logo"] * bool(scene["look"]["logo"])
    return f"{exhibit.name}: {', '.join([*parts, 'the names of its lanes and models'])}, and all their times"
