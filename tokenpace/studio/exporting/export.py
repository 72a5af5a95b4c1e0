"""Runs as a file to take away."""

from collections.abc import Sequence
from pathlib import Path
from string import Template

from pydantic import Field

from emulator.errors import InputError, require_extra
from emulator.files.assets import asset_path
from emulator.files.reading import read_text
from emulator.files.tables import write_csv
from emulator.files.writing import write_atomically
from emulator.progress import OnProgress, ignore_progress
from emulator.records.run import Run
from emulator.records.trace import save_trace
from emulator.validation import Settings
from routing.contention import heavy_work
from tokenpace.studio.player_files import import_map, player_style
from tokenpace.studio.race import race
from tokenpace.studio.scene import Scene

SUFFIXES = (".html", ".gif", ".mp4", ".csv", ".json")


class VideoSettings(Settings):
    width: int = Field(default=960, ge=240, le=3840, multiple_of=2, title="Width")
    height: int = Field(default=540, ge=240, le=2160, multiple_of=2, title="Height")
    fps: int = Field(default=25, ge=1, le=60, title="Frames per second")
    dark: bool = False
    longest_s: int = 300


def export(
    runs: Sequence[Run], path: Path, video: VideoSettings | None = None, on_progress: OnProgress = ignore_progress
) -> list[str]:
    """Write the runs in the format that the path's suffix names. Returns any warnings."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot export to {path.name}: the name must end in one of {', '.join(SUFFIXES)}.")
    if suffix in (".gif", ".mp4"):
        require_extra("video", "Exporting a video")
        from tokenpace.studio.exporting.video import record

        page = standalone_html(race(runs, present=True, notes=[]))
        with heavy_work():
            return record(page, path, video or VideoSettings(), on_progress)
    if suffix == ".json":
        save_trace(runs, path)
    else:
        write_atomically(path, standalone_html(race(runs, autoplay=True)) if suffix == ".html" else events_csv(runs))
    return []


def standalone_html(scene: Scene) -> str:
    template = Template(read_text(asset_path("page", "export.html")))
    return template.substitute(style=player_style(), modules=import_map(), scene=scene.packed())


def events_csv(runs: Sequence[Run]) -> str:
    """A row for each event; or for each run, if some run has only totals."""
    if all(run.events or (run.metrics.ttft_ms is None and run.metrics.e2e_ms is None) for run in runs):
        return write_csv(
            ("run", "t_ms", "tokens", "source", "channel", "text"),
            (
                (run.id, round(event.t_ms, 3), event.tokens, event.source, event.channel, event.text)
                for run in runs
                for event in run.events
            ),
        )
    return write_csv(
        ("run", "status", "prompt_tokens", "output_tokens", "ttft_ms", "e2e_ms"),
        (
            (run.id, run.status, run.prompt_tokens, run.metrics.output_tokens, run.metrics.ttft_ms, run.metrics.e2e_ms)
            for run in runs
        ),
    )
