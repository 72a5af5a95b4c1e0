"""Scenes of a job that runs real models, from loading to the last token."""

from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, TypeVar

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.progress import Progress
from tokenpace.jobs.watching import LiveRun, Watcher
from tokenpace.reports.formatting import duration, models_label
from tokenpace.scene.run_lanes import lane
from tokenpace.scene.scene import Chart, Lane, Live, Scene
from tokenpace.ui.jobs import DISPLAY_DELAY_MS, Job, Stopped

if TYPE_CHECKING:
    from tokenpace.routing.batching.stream import Stream

Result = TypeVar("Result")

_NOTICED_LOAD_MS = 200
_NOT_THE_RUN = "This is not the run that you asked for. That starts when the large model is ready."
_LAST_RESULT = "The lanes show your last result, from before this."


class LiveView:
    """One run's scenes. They share an id, so the player grows its lanes rather than starting again."""

    def __init__(self, job: Job, empty_lanes: Sequence[Lane]) -> None:
        self.job = job
        self._base = Scene(lanes=empty_lanes, job=job.id, reveal=True)
        self._preview: Stream | None = None
        self._live: LiveRun | None = None

    def watch(
        self, task: Callable[[Watcher], Result], show_run: Callable[[LiveRun], Scene] | None = None
    ) -> Generator[Scene, None, Result]:
        """Shows the job's progress and its preview, and from the start of its run whatever `show_run` makes."""

        def show(progress: Progress) -> Scene:
            return show_run(self._live) if show_run and self._live else self.progress(progress)

        yield self._base
        return (yield from self.job.watch(task, show, on_preview=self._note_preview, on_run=self._note_run))

    def progress(self, progress: Progress) -> Scene:
        return (self._preview_scene(self._preview) if self._preview else self._base).changed(progress=progress)

    def playing(self, lanes: list[Lane], elapsed_ms: float = 0, charts: Sequence[Chart] = ()) -> Scene:
        live = Live(elapsed_ms=elapsed_ms, delay_ms=DISPLAY_DELAY_MS)
        return self._base.changed(id=self.job.id, lanes=lanes, live=live, charts=charts)

    def _note_preview(self, stream: "Stream") -> None:
        self._preview = stream

    def _note_run(self, live: LiveRun) -> None:
        self._live = live

    def _preview_scene(self, stream: "Stream") -> Scene:
        ended = stream.wait(0)
        run = ended or stream.so_far()
        title = f"Meanwhile · {'the small model alone' if run.mode == 'small' else 'the light pair'}"
        status = ended.status if ended else "running"
        shown = lane("preview", title, run.events, status, models_label(run.model_names), caption=_NOT_THE_RUN)
        return self.playing([shown], stream.request.elapsed_ms()).changed(id=f"{self._base.id}-preview")


def failure(error: TokenpaceError, empty_lanes: Sequence[Lane], keeps_last: bool) -> Scene:
    """With `keeps_last`, the last result stays in place under the message, and says that it is the last."""
    if isinstance(error, Stopped):
        lanes = [each.changed(status="cancelled") for each in empty_lanes]
        notes = ["Stopped before it began, so this is the last result."] if keeps_last else []
        return Scene(lanes=lanes, autoplay=True, notes=notes, keeps_last=keeps_last)
    lanes = [each.changed(status="failed") for each in empty_lanes]
    message = f"{error} {_LAST_RESULT}" if keeps_last else str(error)
    return Scene(lanes=lanes, autoplay=True, reveal=True, error=message, keeps_last=keeps_last)


def live_notes(load_ms: float) -> list[str]:
    notes = [f"A live run is shown {DISPLAY_DELAY_MS} ms behind, in all lanes, so that its rhythm arrives intact."]
    if load_ms >= _NOTICED_LOAD_MS:
        notes.append(f"Getting the models ready took {duration(load_ms)}, which is not part of TTFT.")
    return notes
