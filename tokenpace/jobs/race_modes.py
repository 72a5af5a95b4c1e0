"""One prompt in several modes. They run one after another, so that they do not compete for the processor."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tokenpace.emulator.progress import OnProgress, Progress
from tokenpace.emulator.records.run import Run
from tokenpace.jobs.generate import GenerateRequest, engine_for
from tokenpace.jobs.watching import Watcher

if TYPE_CHECKING:
    from tokenpace.routing.batching.stream import Stream


def race_modes(requests: Sequence[GenerateRequest], watcher: Watcher) -> list[Run]:
    engines = [engine_for(request, watcher) for request in requests]
    runs: list[Run] = []
    for done, (request, engine) in enumerate(zip(requests, engines, strict=True)):
        stream = engine.start(request.prompt)
        runs.append(stream.result(partial(_report, watcher.on_progress, stream, done, len(engines))))
        runs[-1].raise_if_failed()
    return runs


def _report(on_progress: OnProgress, stream: "Stream", done: int, of: int) -> None:
    written = len(stream.events) / stream.request.max_tokens
    on_progress(Progress(f"Running {stream.request.policy.mode}, {done + 1} of {of}", (done + written) / of))
