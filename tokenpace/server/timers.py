"""Timers for thousands of streams. All that fall due in one millisecond share one, which costs far less."""

import asyncio
from collections.abc import Callable

Clock = Callable[[], float]


class Timers:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: dict[int, list[asyncio.Future[None]]] = {}

    def at(self, due: float) -> "asyncio.Future[None]":
        if (tick := round(due * 1000)) not in self._waiting:
            self._waiting[tick] = []
            asyncio.get_running_loop().call_later(due - self._clock(), self._wake, tick)
        future: asyncio.Future[None] = asyncio.Future()
        self._waiting[tick].append(future)
        return future

    def _wake(self, tick: int) -> None:
        for future in self._waiting.pop(tick):
            if not future.done():
                future.set_result(None)
