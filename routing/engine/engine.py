"""The engine: requests join and leave between steps, and each step runs every model that is needed once."""

import logging
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from emulator.records.run import Status
from routing.backends.interface import SHARED_FEED_TOKENS
from routing.engine.memory import MemoryMetrics
from routing.engine.request import Policy, Request, Update
from routing.engine.scheduler import Scheduler
from routing.loading.model import Model
from routing.settings import Sampling

_IDLE_WAIT_S = 0.01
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


class Engine:
    """Not thread-safe: `EngineThread` shares one between threads."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._scheduler = Scheduler()
        self._models: weakref.WeakSet[Model] = weakref.WeakSet()
        self._totals: Counter[str] = Counter()

    @property
    def busy(self) -> bool:
        return bool(self._scheduler.waiting or self._scheduler.running)

    def add_request(
        self,
        prompt_ids: Sequence[int],
        policy: Policy,
        sampling: Sampling,
        on_update: Callable[[Update], None] | None = None,
        **options: Any,
    ) -> str:
        """`options` are further fields of `Request`."""
        return self.enqueue(Request(prompt_ids, policy, sampling, on_update, self._clock, **options))

    def enqueue(self, request: Request) -> str:
        self._models.update(request.policy.models.values())
        self._scheduler.waiting += request.samples()
        return request.id

    def abort(self, request_id: str) -> list[Update]:
        """Cancel what is left of a request's samples, and free their caches."""
        requests = [each for each in self._scheduler.running + self._scheduler.waiting if each.id == request_id]
        return [self._finish(request, "cancelled") for request in requests]

    def step(self) -> list[Update]:
        self._scheduler.schedule()
        running = self._scheduler.running
        for request in running:
            request.batch_size, request.concurrency = len(running), max(request.concurrency, len(running))
        updates = self._collect_calls(running)
        # The small model goes first, so that the tokens which it escalates are written in this same step.
        updates += self._run_role("small", running)
        # Drafts are finished first, so that the large model checks them all in one call.
        while drafting := list(filter(_is_mid_draft, running)):
            updates += self._run_role("small", drafting)
        return updates + self._run_role("large", running)

    def metrics(self) -> EngineMetrics:
        scheduler, totals = self._scheduler, self._totals
        memory = {f"{model.name} {model.precision}": model.memory.metrics() for model in self._models}
        counts = (totals["finished"], scheduler.preemptions, totals["read"], totals["written"])
        return EngineMetrics(len(scheduler.running), len(scheduler.waiting), *counts, memory)

    def _collect_calls(self, running: list[Request]) -> list[Update]:
        """A call to another server holds up only its own request. With nothing else to do, the step waits a little."""
        calls = {request.need: request for request in running if isinstance(request.need, Future)}
        if not calls:
            return []
        done = wait(calls, _IDLE_WAIT_S if len(calls) == len(running) else 0, FIRST_COMPLETED).done
        return [update for call in done if (update := self._commit(calls[call], call))]

    def _run_role(self, role: str, requests: list[Request]) -> list[Update]:
        batches: defaultdict[Model, list[Request]] = defaultdict(list)
        for request in requests:
            if request.need == role:
                batches[request.policy.models[role]].append(request)
        return [update for model, batch in batches.items() for update in self._run(model, role, batch)]

    def _run(self, model: Model, role: str, batch: list[Request]) -> list[Update]:
        sizes = self._scheduler.feed_sizes([each.contexts[role] for each in batch], model.backend.max_feed_tokens)
        feeds = {request: request.contexts[role].feed(size) for request, size in zip(batch, sizes, strict=True) if size}
        started = self._clock()
        try:
            outputs = dict(zip(feeds, model.backend.forward(list(feeds.values())), strict=True))
        except Exception as error:
            return [self._fail(request, error) for request in feeds]
        forward_ms = (self._clock() - started) * 1000
        self._totals["read"] += sum(sizes)
        for request in feeds:
            request.spent_ms[role] += forward_ms
        whole = {request: request.contexts[role].collect(output) for request, output in outputs.items()}
        updates = (self._commit(request, output) for request, output in whole.items() if output)
        return [update for update in updates if update]

    def _commit(self, request: Request, result: object) -> Update | None:
        sent = len(request.events)
        try:
            request.advance(result)
        except Exception as error:
            return self._fail(request, error)
        self._totals["written"] += len(request.events) - sent
        if request.finish_reason:
            return self._finish(request, "complete", sent=sent)
        return request.deliver(request.events[sent:]) if len(request.events) > sent else None

    def _fail(self, request: Request, error: Exception) -> Update:
        _log.debug("Request %s failed", request.id, exc_info=error)
        return self._finish(request, "failed", f"The model failed: {error!s:.600}")

    def _finish(self, request: Request, status: Status, error: str | None = None, sent: int | None = None) -> Update:
        sent = len(request.events) if sent is None else sent
        self._scheduler.remove(request)
        self._totals["finished"] += 1
        run = request.finish(status, error)
        try:  # Delivered first, so that copying the prefix into the pool does not delay the last token.
            return request.deliver(run.events[sent:], run)
        finally:
            request.release(keep_prefix=status == "complete")


def _is_mid_draft(request: Request) -> bool:
    return request.need == "small" and bool(request.draft) and request.contexts["small"].unread <= SHARED_FEED_TOKENS
