"""Hands requests to the ranks, and their tokens back to each `Request`, which makes the text and the run as ever."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.records.run import Status
from tokenpace.routing.batching.batcher import EngineMetrics
from tokenpace.routing.batching.policy import Choice, Decisions, Emit, RequestView
from tokenpace.routing.batching.request import Request, Update
from tokenpace.routing.batching.stream import Stream
from tokenpace.routing.modes.small import Alone
from tokenpace.routing.paged.messages import AddSequence, CancelSequence, TokenWritten
from tokenpace.routing.paged.ranks import Ranks

_POLL_S = 0.05


class RankPolicy(Alone):
    """The policy of a request whose tokens the ranks choose."""

    def decode(self, request: RequestView) -> Decisions:
        while True:
            emit = yield Future()
            yield emit


@dataclass
class _InFlight:
    request: Request
    sent_at_s: float = field(default_factory=time.perf_counter)
    first: TokenWritten | None = None
    last_at_s: float = 0


class Relay:
    """It stands where the plain path has its `Batcher`. Any thread may call it."""

    def __init__(self, ranks: Ranks, policy: RankPolicy, machine: str | None) -> None:
        self._ranks, self._policy, self._machine = ranks, policy, machine
        self._lock = threading.RLock()
        self._in_flight: dict[str, _InFlight] = {}
        self._latest: TokenWritten | None = None
        self._finished = self._read = self._written = 0
        self._failure: str | None = None
        self.on_failure: Callable[[str], None] = lambda reason: None
        """Called once the requests in flight have been failed."""
        threading.Thread(target=self._work, name="tokenpace-ranks", daemon=True).start()

    @property
    def busy(self) -> bool:
        return bool(self._in_flight)

    def start(self, request: Request) -> Stream:
        if request.embeddings or request.prompt_logprobs:
            raise InputError("Paged attention takes no embeddings, and gives no log-probabilities of a prompt.")
        stream = Stream(request)
        for sample in request.samples():
            name = f"{sample.id}-{sample.sample}"
            with self._lock:
                self._in_flight[name] = _InFlight(sample)
                self._count_in_flight()
                if self._failure:
                    self._finish(name, "failed", self._failure)
                    continue
            sequence = AddSequence(
                id=name,
                prompt_ids=list(sample.prompt_ids),
                end_ids=list(sample.end_ids),
                sampling=sample.sampling.changed(max_tokens=sample.max_tokens, seed=sample.seed),
                reuses_prefix=sample.reuses_prefix,
            )
            self._ranks.send(sequence)
        return stream

    def metrics(self) -> EngineMetrics:
        model, latest = self._policy.model, self._latest
        with self._lock:
            running = sum(each.first is not None for each in self._in_flight.values())
            waiting = len(self._in_flight) - running
        return EngineMetrics(
            running=running,
            waiting=waiting,
            finished=self._finished,
            preemptions=latest.preemptions if latest else 0,
            tokens_read=self._read,
            tokens_written=self._written,
            memory={f"{model.name} {model.precision}": latest.memory if latest else model.memory.metrics()},
        )

    def close(self) -> None:
        self._fail_all("The model's processes were ended.")
        self._ranks.close()

    def _work(self) -> None:
        while not self._failure:
            try:
                token = self._ranks.receive(_POLL_S)
            except TokenpaceError as error:
                if not self._failure:
                    self._fail_all(str(error))
                    self.on_failure(str(error))
                return
            with self._lock:
                for name in [name for name, each in self._in_flight.items() if each.request.cancelled.is_set()]:
                    self._finish(name, "cancelled")
                if isinstance(token, TokenWritten) and token.id in self._in_flight:
                    self._pass_on(token)

    def _pass_on(self, token: TokenWritten) -> None:
        self._latest = token
        sequence = self._in_flight[token.id]
        request, sent = sequence.request, len(sequence.request.events)
        read = 1 if sequence.first else len(request.prompt_ids) - token.cached_tokens
        took_s = token.at_s - (sequence.last_at_s or token.admitted_at_s)
        sequence.first, sequence.last_at_s = sequence.first or token, token.at_s
        role = self._policy.mode
        call = ModelCall(model=role, position=request.tokens_written, tokens_read=read, ms=round(1000 * took_s, 3))
        decided: Future[Emit] = Future()
        decided.set_result(Emit([Choice(token.token_id, role)], remote_call=call))
        # The token has the time at which it was written, and not that at which it got here.
        clock, request.clock = request.clock, lambda: token.at_s
        request.advance(decided)
        request.clock = clock
        self._read += read
        self._written += len(request.events) - sent
        if request.finish_reason:
            self._finish(token.id, "complete", sent=sent)
        else:
            request.advance(None)
            if failure := request.deliver(Update(request.id, request.events[sent:], sample=request.sample)):
                self._finish(token.id, "failed", failure)

    def _finish(self, name: str, status: Status, error: str | None = None, sent: int | None = None) -> None:
        sequence = self._in_flight.pop(name)
        request = sequence.request
        sent = len(request.events) if sent is None else sent
        run = request.finish(status, error)
        if first := sequence.first:
            run.queue_ms = max(0, 1000 * (first.admitted_at_s - sequence.sent_at_s))
            run.cached_tokens = first.cached_tokens
        run.machine = self._machine or run.machine
        self._finished += 1
        self._count_in_flight()
        if run.finish_reason != "length" and not self._failure:  # The ranks know nothing of a stop string.
            self._ranks.send(CancelSequence(id=name))
        request.deliver(Update(request.id, run.events[sent:], run, request.sample))

    def _fail_all(self, reason: str) -> None:
        with self._lock:
            self._failure = self._failure or reason
            for name in list(self._in_flight):
                self._finish(name, "failed", self._failure)

    def _count_in_flight(self) -> None:
        for each in self._in_flight.values():
            each.request.count_in_flight(len(self._in_flight))
