"""Continuous batching: requests join and leave between steps, and each step runs every model that is needed once."""

import logging
import threading
import weakref
from collections import Counter, defaultdict, deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from tokenpace.emulator.records.call import Role
from tokenpace.emulator.records.run import Status
from tokenpace.routing.backends.interface import SHARED_FEED_TOKENS, Output
from tokenpace.routing.backends.kv_memory import MemoryMetrics
from tokenpace.routing.batching.request import Request, Update
from tokenpace.routing.batching.scheduler import Scheduler
from tokenpace.routing.batching.stream import Stream
from tokenpace.routing.loading.model import Model

_IDLE_WAIT_S = 0.01
_OUT_OF_MEMORY = "The machine ran out of memory. Close other programs, or lower --max-kv-tokens or --context-tokens."
_log = logging.getLogger(__name__)


class EngineMetrics(NamedTuple):
    running: int
    waiting: int
    finished: int
    preemptions: int
    tokens_read: int
    tokens_written: int
    memory: dict[str, MemoryMetrics]
    """By model."""


class Batcher:
    """Any thread may call it. Only `step` and `abort` wait for the step under way."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._arrivals: deque[Request] = deque()
        self._scheduler = Scheduler()
        self._models: weakref.WeakKeyDictionary[Model, None] = weakref.WeakKeyDictionary()
        self._totals: Counter[str] = Counter()
        self._updates: list[Update] = []
        self._worker: threading.Thread | None = None
        self._worker_lock = threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._arrivals or self._scheduler.waiting or self._scheduler.running)

    def add(self, request: Request) -> str:
        self._models.update(dict.fromkeys(request.policy.models.values()))
        self._arrivals.extend(request.samples())
        return request.id

    def start(self, request: Request) -> Stream:
        """Add a request, and take steps on a background thread until nothing is left to do."""
        stream = Stream(request)
        with self._worker_lock:
            self.add(request)
            if not self._worker:
                self._worker = threading.Thread(target=self._work, name="tokenpace-engine", daemon=True)
                self._worker.start()
        return stream

    def wait_until_idle(self) -> None:
        if worker := self._worker:
            worker.join()

    def abort(self, request_id: str) -> list[Update]:
        """Cancel what is left of a request's samples, and free their caches."""
        with self.lock:
            return [self._finish(each, "cancelled") for each in self._requests() if each.id == request_id]

    def step(self) -> list[Update]:
        with self.lock:
            self._updates = [self._finish(each, "cancelled") for each in self._requests() if each.cancelled.is_set()]
            try:
                self._step()
            except Exception as error:  # Such as a MemoryError, which no one request is known to have caused.
                affected = list(self._scheduler.running) or self._scheduler.waiting[:1]
                self._updates += [self._fail(request, error) for request in affected]
            return self._updates

    def metrics(self) -> EngineMetrics:
        models = filter(None, [reference() for reference in self._models.keyrefs()])
        return EngineMetrics(
            running=len(self._scheduler.running),
            waiting=len(self._scheduler.waiting) + len(self._arrivals),
            finished=self._totals["finished"],
            preemptions=self._scheduler.preemptions,
            tokens_read=self._totals["read"],
            tokens_written=self._totals["written"],
            memory={f"{model.name} {model.precision}": model.memory.metrics() for model in models},
        )

    def _work(self) -> None:
        while True:
            self.step()
            with self._worker_lock:
                if not self.busy:
                    self._worker = None
                    return

    def _requests(self) -> list[Request]:
        while self._arrivals:
            self._scheduler.waiting.append(self._arrivals.popleft())
        return self._scheduler.running + self._scheduler.waiting

    def _step(self) -> None:
        self._scheduler.schedule()
        running = self._scheduler.running
        for request in (in_flight := running + self._scheduler.waiting):
            request.count_in_flight(len(in_flight))
        for request in list(running):
            request.batch_size = len(running)
            if request.waiting_for is None:
                self._advance(request, None)
        self._collect_remote_calls(running)
        # The small model goes first, so that the tokens which it escalates are written in this same step.
        self._run_role("small", running)
        # Drafts are finished first, so that the large model checks them all in one call.
        while drafting := list(filter(_is_mid_draft, running)):
            self._run_role("small", drafting)
        self._run_role("large", running)

    def _collect_remote_calls(self, running: list[Request]) -> None:
        """A call to another server holds up only its own request. With nothing else to do, the step waits a little."""
        calls = {request.waiting_for: request for request in running if isinstance(request.waiting_for, Future)}
        if calls:
            for call in wait(calls, _IDLE_WAIT_S if len(calls) == len(running) else 0, FIRST_COMPLETED).done:
                self._advance(calls[call], call)

    def _run_role(self, role: Role, requests: list[Request]) -> None:
        batches: defaultdict[Model, list[Request]] = defaultdict(list)
        for request in requests:
            # A draft that has outgrown its memory waits for the scheduler to make room.
            if request.needs(role) and request.reserve():
                batches[request.policy.models[role]].append(request)
        for model, batch in batches.items():
            self._run(model, role, batch)

    def _run(self, model: Model, role: Role, batch: list[Request]) -> None:
        sizes = self._scheduler.feed_sizes([each.contexts[role] for each in batch], model.backend.max_feed_tokens)
        feeds = {request: request.contexts[role].feed(size) for request, size in zip(batch, sizes, strict=True) if size}
        clock = batch[0].clock
        started = clock()
        try:
            outputs = dict(zip(feeds, model.backend.forward(list(feeds.values())), strict=True))
        except Exception as error:
            self._updates += [self._fail(request, error) for request in feeds]
            return
        forward_ms = (clock() - started) * 1000
        self._totals["read"] += sum(sizes)
        for request, output in outputs.items():
            context = request.contexts[role]
            context.call_ms += forward_ms
            # A callback may have aborted another request of the batch.
            if request in self._scheduler.running and (whole := context.collect(output)):
                self._advance(request, whole)

    def _advance(self, request: Request, result: Output | Future[Any] | None) -> None:
        sent = len(request.events)
        try:
            request.advance(result)
        except Exception as error:
            self._updates.append(self._fail(request, error))
            return
        self._totals["written"] += len(request.events) - sent
        if request.finish_reason:
            self._updates.append(self._finish(request, "complete", sent=sent))
        elif len(request.events) > sent:
            update = Update(request.id, request.events[sent:], sample=request.sample)
            self._updates.append(update)
            if failure := request.deliver(update):
                self._updates.append(self._finish(request, "failed", failure))

    def _fail(self, request: Request, error: Exception) -> Update:
        _log.debug("Request %s failed", request.id, exc_info=error)
        if isinstance(error, MemoryError):
            return self._finish(request, "failed", _OUT_OF_MEMORY)
        return self._finish(request, "failed", f"The model failed: {error!s:.600}")

    def _finish(self, request: Request, status: Status, error: str | None = None, sent: int | None = None) -> Update:
        sent = len(request.events) if sent is None else sent
        self._scheduler.remove(request)
        self._totals["finished"] += 1
        run = request.finish(status, error)
        update = Update(request.id, run.events[sent:], run, request.sample)
        try:  # Delivered first, so that copying the prefix into the pool does not delay the last token.
            failure = request.deliver(update)
        finally:
            request.release(keep_prefix=status == "complete")
        if failure and status == "complete":
            return update._replace(run=run.changed(status="failed", error=failure))
        return update


def _is_mid_draft(request: Request) -> bool:
    if not request.needs("small"):
        return False
    small = request.contexts["small"]
    return bool(small.draft) and small.unread <= SHARED_FEED_TOKENS and request.reserve()
