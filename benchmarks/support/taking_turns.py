"""Several engines write a reply each, a step at a time, so that a change in the machine's speed meets them all."""

import time
from collections.abc import Mapping

from tokenpace.emulator.records.run import Run
from tokenpace.routing.batching.batcher import Batcher
from tokenpace.routing.engine.engine import Engine


class _Contestant:
    """Its clock runs only during its own steps."""

    def __init__(self, engine: Engine, prompt: str) -> None:
        self._spent_s, self._resumed_at = 0.0, time.perf_counter()
        self._batcher = Batcher()
        self.request = engine.request(prompt, clock=self._clock)
        self._batcher.add(self.request)
        self._spent_s = self._clock()
        self.run: Run | None = None

    def _clock(self) -> float:
        return self._spent_s + time.perf_counter() - self._resumed_at

    def step(self) -> None:
        self._resumed_at = time.perf_counter()
        for update in self._batcher.step():
            self.run = update.run
        self._spent_s = self._clock()


def replies_in_turns(engines: Mapping[str, Engine], prompt: str) -> dict[str, Run]:
    """Whichever has written least goes next."""
    contestants = {name: _Contestant(engine, prompt) for name, engine in engines.items()}
    while writing := [each for each in contestants.values() if not each.run]:
        min(writing, key=lambda each: len(each.request.events)).step()
    return {name: each.run for name, each in contestants.items() if each.run}
