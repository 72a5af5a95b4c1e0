"""Scenes of a real run on this machine, from loading to its last token."""

from collections.abc import Callable, Generator, Sequence

from emulator.errors import TokenpaceError
from emulator.progress import Progress
from emulator.records.event import Event
from emulator.records.run import Run
from routing.engine.engine import Engine
from routing.settings import Generation
from tokenpace.reports.formatting import duration, short_name
from tokenpace.studio.marks import mark_notes
from tokenpace.studio.scene import Lane, LaneStatus, Live, Scene
from tokenpace.studio.scenes import lane
from tokenpace.ui.jobs import DISPLAY_DELAY_MS, Job, Stopped

_NOTICED_LOAD_MS = 200


class LiveView:
    """One run's scenes. They share an id, so the player grows its lanes rather than starting again."""

    def __init__(self, job: Job, empty_lanes: Sequence[Lane]) -> None:
        self.job = job
        self._base = Scene(lanes=empty_lanes, job=job.id, reveal=True)

    def progress(self, progress: Progress) -> Scene:
        return self._base.changed(progress=progress)

    def failure(self, error: TokenpaceError) -> Scene:
        stopped = isinstance(error, Stopped)
        lanes = [each.changed(status="cancelled" if stopped else "failed") for each in self._base.lanes]
        return Scene(lanes=lanes, autoplay=True, error=None if stopped else str(error))

    def prepare(self, generation: Generation) -> Generator[Scene, None, Engine]:
        yield self._base
        return (yield from self.job.work(lambda report: Engine.shared(generation, report), self.progress))

    def run(
        self, engine: Engine, prompt: str, lanes_of: Callable[[list[Event], int], list[Lane]]
    ) -> Generator[Scene, None, Run]:
        """`lanes_of` is given the events so far and the prompt's length."""
        stream = engine.start(prompt)

        def so_far() -> Scene:
            lanes = lanes_of(list(stream.events), len(stream.request.prompt_ids))
            return self.playing(lanes, stream.request.elapsed_ms())

        return (yield from self.job.follow(stream, so_far))

    def run_unseen(self, engine: Engine, prompt: str, number: int, of: int) -> Generator[Scene, None, Run]:
        """One of several runs that are played together afterwards."""
        stream = engine.start(prompt)
        stage = f"Running {engine.generation.mode}, {number + 1} of {of}"

        def so_far() -> Scene:
            return self.progress(Progress(stage, (number + len(stream.events) / stream.request.max_tokens) / of))

        run = yield from self.job.follow(stream, so_far)
        run.raise_if_failed()
        if self.job.stopped:
            raise Stopped("Stopped.")
        return run

    def playing(self, lanes: list[Lane], elapsed_ms: float = 0) -> Scene:
        live = Live(elapsed_ms=elapsed_ms, delay_ms=DISPLAY_DELAY_MS)
        return self._base.changed(id=self.job.id, lanes=lanes, live=live, charts=["curves"])


def real_lane(engine: Engine, events: Sequence[Event], status: LaneStatus) -> Lane:
    models = " + ".join(f"{short_name(model.name)} {model.precision}" for model in engine.models.values())
    threshold = f"Threshold {engine.settings['threshold']:.10g} · " if "threshold" in engine.settings else ""
    drafter = f"Drafts by {engine.settings['draft']} · " if "draft" in engine.settings else ""
    return lane("real", f"Real, {engine.generation.mode}", events, status, threshold + drafter + models)


def live_notes(engine: Engine, run: Run) -> list[str]:
    notes = [*mark_notes([run]), *run.notes]
    if engine.load_ms >= _NOTICED_LOAD_MS:
        notes.append(f"Getting the models ready took {duration(engine.load_ms)}, which is not part of TTFT.")
    return [
        *notes,
        f"A live run is shown {DISPLAY_DELAY_MS} ms behind, in all lanes, so that its rhythm arrives intact.",
    ]
