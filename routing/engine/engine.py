"""The engine: requests join and leave between steps, and each step runs every model that is needed once."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from emulator.runs import Status
from routing.backends.interface import Backend, Output
from routing.engine.request import Choice, Need, Policy, Request, Update
from routing.settings import Sampling

_log = logging.getLogger(__name__)


@dataclass
class _Running:
    request: Request
    choosing: Generator[Need, Output, list[Choice]]
    need: Need

    @classmethod
    def next_token(cls, request: Request) -> "_Running":
        choosing = request.policy.choose(request)
        return cls(request, choosing, next(choosing))


class Engine:
    """Not thread-safe: `EngineThread` shares one between threads."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._waiting: dict[str, Request] = {}
        self._running: dict[str, _Running] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add_request(
        self,
        prompt_ids: Sequence[int],
        policy: Policy,
        sampling: Sampling,
        on_update: Callable[[Update], None] | None = None,
    ) -> str:
        return self.enqueue(Request(prompt_ids, policy, sampling, on_update, self._clock))

    def enqueue(self, request: Request) -> str:
        self._waiting[request.id] = request
        return request.id

    def abort(self, request_id: str) -> Update | None:
        """Cancel a request and free its cache. None if it has ended already."""
        if running := self._running.get(request_id):
            return self._finish(running.request, "cancelled")
        request = self._waiting.get(request_id)
        return self._finish(request, "cancelled") if request else None

    def step(self) -> list[Update]:
        self._admit()
        batches: defaultdict[Backend, list[_Running]] = defaultdict(list)
        for running in self._running.values():
            running.request.concurrency = max(running.request.concurrency, len(self._running))
            batches[running.request.policy.models[running.need.role].backend].append(running)
        return [update for backend, batch in batches.items() for update in self._run(backend, batch)]

    def _admit(self) -> None:
        for request in list(self._waiting.values()):
            if not request.fits():
                return  # First come, first served.
            del self._waiting[request.id]
            request.admit()
            self._running[request.id] = _Running.next_token(request)

    def _run(self, backend: Backend, batch: list[_Running]) -> list[Update]:
        started = self._clock()
        try:
            outputs = backend.forward([running.need.feed for running in batch])
        except Exception as error:
            return [self._fail(running.request, error) for running in batch]
        forward_ms = (self._clock() - started) * 1000

        updates = []
        for running, output in zip(batch, outputs, strict=True):
            running.request.spent_ms[running.need.role] += forward_ms
            try:
                running.need = running.choosing.send(output)
            except StopIteration as chosen:
                updates.append(self._commit(running.request, chosen.value))
            except Exception as error:
                updates.append(self._fail(running.request, error))
        return updates

    def _commit(self, request: Request, choices: list[Choice]) -> Update:
        sent = len(request.events)
        request.commit(choices)
        if request.finish_reason:
            return self._finish(request, "complete", sent=sent)
        self._running[request.id] = _Running.next_token(request)
        return _deliver(request, Update(request.id, request.events[sent:]))

    def _fail(self, request: Request, error: Exception) -> Update:
        _log.debug("Request %s failed", request.id, exc_info=error)
        return self._finish(request, "failed", f"The model failed: {error!s:.300}")

    def _finish(self, request: Request, status: Status, error: str | None = None, sent: int | None = None) -> Update:
        sent = len(request.events) if sent is None else sent
        self._waiting.pop(request.id, None)
        self._running.pop(request.id, None)
        run = request.finish(status, error)
        return _deliver(request, Update(request.id, run.events[sent:], run))


def _deliver(request: Request, update: Update) -> Update:
    if request.on_update:
        request.on_update(update)
    return update
