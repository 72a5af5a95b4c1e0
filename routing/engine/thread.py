"""One engine on a thread of its own, shared by every caller."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from emulator.records.event import Event
from emulator.records.run import Run
from routing.engine.engine import Engine, EngineMetrics
from routing.engine.request import Policy, Request, Update
from routing.settings import Sampling


class Stream:
    """A request of one sample, in flight. `events` only grows, so any thread may read it."""

    def __init__(self, request: Request, owner: "EngineThread") -> None:
        self.request = request
        self._pass_on, request.on_update = request.on_update, self._receive
        self.events: list[Event] = []
        self._run: Run | None = None
        self._changed = threading.Condition()
        self._owner = owner

    def wait(self, timeout_s: float | None = None, beyond_events: int | None = None) -> Run | None:
        """The finished run; or None at the timeout, or as soon as there are more events than `beyond_events`."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._run or (beyond_events is not None and len(self.events) > beyond_events), timeout_s
            )
            return self._run

    def result(self, while_waiting: Callable[[], None] = lambda: None) -> Run:
        """Wait for the end. If the wait is interrupted, or `while_waiting` raises, the request is cancelled."""
        try:
            while not (run := self.wait(0.1)):
                while_waiting()
            return run
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Takes effect when the step under way ends."""
        self._owner.call(partial(Engine.abort, request_id=self.request.id))

    def _receive(self, update: Update) -> None:
        if self._pass_on:
            with suppress(RuntimeError):  # The listener's event loop has closed.
                self._pass_on(update)
        with self._changed:
            self.events += update.events
            self._run = update.run
            self._changed.notify_all()


class EngineThread:
    def __init__(self) -> None:
        self._engine = Engine()
        self._calls: queue.SimpleQueue[Callable[[Engine], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="tokenpace-engine", daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._engine.busy or not self._calls.empty()

    def submit(self, prompt_ids: Sequence[int], policy: Policy, sampling: Sampling, **options: Any) -> Stream:
        """The run's clock starts here, so waiting for a step to end counts in its TTFT."""
        stream = Stream(Request(prompt_ids, policy, sampling, **options), self)
        self.call(partial(Engine.enqueue, request=stream.request))
        return stream

    def metrics(self) -> EngineMetrics:
        answer: queue.SimpleQueue[EngineMetrics] = queue.SimpleQueue()
        self.call(lambda engine: answer.put(engine.metrics()))
        return answer.get()

    def call(self, action: Callable[[Engine], object]) -> None:
        self._calls.put(action)

    def close(self) -> None:
        """For when every request has ended. The models are then free for another engine."""
        self._calls.put(None)
        self._thread.join()

    def _work(self) -> None:
        while True:
            while not (self._engine.busy and self._calls.empty()):
                if not (action := self._calls.get()):
                    return
                action(self._engine)
            self._engine.step()
