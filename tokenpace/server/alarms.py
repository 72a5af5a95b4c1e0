"""Timers for thousands of streams. All that fall due in one millisecond share one, which costs far less."""

import asyncio
from time import perf_counter


class Alarms:
    def __init__(self) -> None:
        self._waiting: dict[int, list[asyncio.Future[None]]] = {}

    def at(self, due: float) -> "asyncio.Future[None]":
        if (waiting := self._waiting.get(tick := round(due * 1000))) is None:
            waiting = self._waiting[tick] = []
            asyncio.get_running_loop().call_later(due - perf_counter(), self._ring, tick)
        future: asyncio.Future[None] = asyncio.Future()
        waiting.append(future)
        return future

    def _ring(self, tick: int) -> None:
        for future in self._waiting.pop(tick):
            if not future.done():
                future.set_result(None)
