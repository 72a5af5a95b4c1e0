"""Long work for one visitor. Gradio's own cancelling stops no thread, so each job has a flag that its work checks."""

import threading
import uuid
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import gradio as gr
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.progress import OnProgress, Progress
from tokenpace.jobs.watching import Watcher
from tokenpace.ui.public import limits
from tokenpace.ui.widgets import QUIET

Result = TypeVar("Result")
Shown = TypeVar("Shown")

_BATCH_S = 0.25
DISPLAY_DELAY_MS = 500
"""Live lanes run this far behind, so that each batch is in the browser before it is due."""
LONG_WORK: dict[str, Any] = {**QUIET, "concurrency_limit": 16, "concurrency_id": "long", "trigger_mode": "multiple"}


class Stopped(TokenpaceError):
    pass


class Job:
    def __init__(self, owner: tuple[str | None, str], visitor: str) -> None:
        self.id = uuid.uuid4().hex
        self.owner = owner
        self.visitor = visitor
        self.replaced = False
        self.replaces = False
        self._stopped = threading.Event()

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        self._stopped.set()

    def work(
        self, task: Callable[[OnProgress], Result], show: Callable[[Progress], Shown], finishes_on_stop: bool = False
    ) -> Generator[Shown, None, Result]:
        """Run `task` on a thread, yielding its progress. After Stop, its next report of progress ends it.

        A task that `finishes_on_stop` is waited for, since it has something to keep.
        """
        latest: list[Progress] = []
        future: Future[Result] = Future()

        def on_progress(progress: Progress) -> None:
            if self.stopped:
                raise Stopped("Stopped.")
            latest[:] = [progress]

        def run() -> None:
            try:
                future.set_result(task(on_progress))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([future], _BATCH_S).done and (finishes_on_stop or not self.stopped):
            if latest:
                yield show(latest[0])
        if self.stopped and not finishes_on_stop:
            raise Stopped("Stopped.")
        return future.result()

    def watch(
        self, task: Callable[[Watcher], Result], show: Callable[[Progress], Shown], **hooks: Any
    ) -> Generator[Shown, None, Result]:
        """For work with real models, which is shown from its start and keeps its text after Stop."""

        def watched(on_progress: OnProgress) -> Result:
            on_progress(Progress("Getting ready"))
            return task(Watcher(on_progress, is_stopped=self._stopped.is_set, **hooks))

        return self.work(watched, show, finishes_on_stop=True)


_jobs: dict[str, Job] = {}
_admitting = threading.Lock()
_job_rate = limits.Rate(limits.JOBS_A_MINUTE_EACH)


@contextmanager
def job_for(request: gr.Request, place: str, rationed: bool) -> Iterator[Job]:
    """A visitor has one job in each place; a new one replaces the last."""
    job = Job((request.session_hash, place), request.client.host if request.client else "")
    with _admitting:
        if rationed and (refusal := _refusal(job)):
            raise gr.Error(refusal, print_exception=False)
        for earlier in list(_jobs.values()):
            if earlier.owner == job.owner:
                job.replaces = True
                earlier.replaced = True
                earlier.stop()
        _jobs[job.id] = job
    try:
        yield job
    finally:
        job.stop()
        del _jobs[job.id]


def _refusal(job: Job) -> str | None:
    others = [each for each in list(_jobs.values()) if each.owner != job.owner and not each.stopped]
    if len(others) >= limits.JOBS_AT_ONCE:
        return "This playground is busy with other visitors' runs. Try again in a moment; Emulate needs no waiting."
    if sum(each.visitor == job.visitor for each in others) >= limits.JOBS_AT_ONCE_EACH:
        return f"This playground runs {limits.JOBS_AT_ONCE_EACH} jobs at once for each visitor. Stop one, or wait."
    if not _job_rate.allows(job.visitor):
        return f"This playground allows each visitor {limits.JOBS_A_MINUTE_EACH} runs a minute. Wait a moment."
    return None


def unless_replaced(job: Job, updates: Iterator[Shown]) -> Iterator[Shown]:
    """A replaced job's last words must not land on top of its successor's."""
    return (update for update in updates if not job.replaced)


def stop_jobs(request: gr.Request) -> None:
    for job in list(_jobs.values()):
        if job.owner[0] == request.session_hash:
            job.stop()


async def _stop_by_id(request: Request) -> Response:
    if job := _jobs.get(request.path_params["id"]):
        job.stop()
    return Response(status_code=204)


# Gradio notices a closed tab only at its next heartbeat, so the page says so itself as it goes.
STOP_ROUTE = Route("/tokenpace/stop/{id}", _stop_by_id, methods=["POST"])
