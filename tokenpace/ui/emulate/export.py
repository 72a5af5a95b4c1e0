"""The Share dialog's files."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from tokenpace.emulator.errors import InputError
from tokenpace.export.clip import Clip, Resolution, VideoSettings
from tokenpace.jobs.export import ExportRequest, export_trace
from tokenpace.jobs.static_site import zip_live_site
from tokenpace.ui.downloads import download_path
from tokenpace.ui.emulate.calls import DraftCall
from tokenpace.ui.emulate.relays import progress_answer
from tokenpace.ui.jobs import Job
from tokenpace.ui.page_calls import Answer
from tokenpace.ui.playground import Playground
from tokenpace.ui.public import limits


class Export(DraftCall):
    id: str
    suffix: Literal[".html", ".gif", ".mp4", ".wav", ".csv", ".json", ".zip"]
    """The last is a live site."""
    clip: dict[str, Any] = {}
    resolution: Resolution | None = None


def make_file(playground: Playground, job: Job, call: Export) -> Iterator[Answer]:
    video = VideoSettings(resolution=call.resolution)
    if playground.public:
        if call.resolution in ("1440p", "2160p"):
            raise InputError("This playground makes videos of up to 1080p. Run tokenpace yourself for a larger one.")
        video = video.changed(longest_s=limits.VIDEO_S)
    if call.suffix == ".zip":
        yield from _make_live_site(playground, job, call)
        return
    trace = call.setup(playground).trace()
    path = download_path(f"tokenpace{call.suffix}")
    request = ExportRequest(path=path, clip=Clip.checked(**call.clip), video=video)
    report = yield from job.work(partial(export_trace, trace, request), partial(progress_answer, job))
    yield {"path": str(path), "status": " ".join([f"Saved {path.name}.", *report.warnings])}


def _make_live_site(playground: Playground, job: Job, call: Export) -> Iterator[Answer]:
    if playground.public:
        raise InputError("This playground makes no live sites. Run tokenpace yourself for one.")
    setup, path = call.setup(playground), download_path("tokenpace-site.zip")
    report = yield from job.work(partial(zip_live_site, setup, path), partial(progress_answer, job))
    status = f"Saved {path.name}. Once it is uploaded, anyone can read these. {'. '.join(report.public)}."
    yield {"path": str(path), "status": status, "commands": "\n".join(report.upload_commands)}
