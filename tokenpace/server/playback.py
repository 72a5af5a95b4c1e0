"""Sends ready-made bytes on time. One heap of deadlines serves every stream, with no task or await for an event."""

import asyncio
import heapq
import math
from collections import deque
from collections.abc import Sequence
from itertools import count

from emulator.records.event import Delta
from tokenpace.server.connection import Connection
from tokenpace.server.monitor import BEHIND_MS, Clock, Monitor, RequestRecord
from tokenpace.server.sources.base import WAIT, Reply

Frame = tuple[float, Delta, bytes]
"""When a delta is due, in ms from the request's arrival, and the bytes that carry it."""

_EARLY_S = 0.0005  # Timers count whole milliseconds, so what is due within half of one goes now.
_DISTANT_S = 5


class Scheduler:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._heap: list[tuple[float, int, Playback]] = []
        self._order = count()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, playback: "Playback") -> None:
        heapq.heappush(self._heap, (playback.due, next(self._order), playback))
        if self._heap[0][2] is playback:
            self._set_timer()

    def discard(self, playback: "Playback") -> None:
        """A deadline that is near is cheaper to let pass than to search for."""
        if playback.due - self._clock() > _DISTANT_S:
            self._heap = [entry for entry in self._heap if entry[2] is not playback]
            heapq.heapify(self._heap)

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._heap:
            self._timer = asyncio.get_running_loop().call_later(self._heap[0][0] - self._clock(), self._wake)

    def _wake(self) -> None:
        heap = self._heap
        now = self._clock()
        while heap and heap[0][0] <= now + _EARLY_S:
            _, order, playback = heap[0]
            if playback.send_due(now):
                heapq.heapreplace(heap, (playback.due, order, playback))
            else:
                heapq.heappop(heap)
        self._set_timer()


class Playback:
    """One reply's frames. Every deadline counts from the request's arrival, so nothing drifts."""

    def __init__(
        self, scheduler: Scheduler, monitor: Monitor, connection: Connection, record: RequestRecord, reply: Reply
    ) -> None:
        self._scheduler = scheduler
        self._monitor = monitor
        self._connection = connection
        self._record = record
        self._load = reply.load
        self._reports_lateness = not reply.live
        self._began = False
        self._frames: deque[Frame] = deque()
        self.due = math.inf

    async def play(self, frames: Sequence[Frame]) -> None:
        if self._load and not self._began:
            # Load is counted when the lone wait is over, so that requests which arrive together all see each other.
            await self._play([(frames[0][0], WAIT, b"")])
            self._record.delay_ms += self._load.extra_wait_ms(self._monitor.active)
        self._began = True
        await self._play(frames)

    async def _play(self, frames: Sequence[Frame]) -> None:
        self._frames.extend(frames)
        self._set_due()
        while self._frames:
            self._paused: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            if self.send_due(self._monitor.clock()):
                await self._wait_for_scheduler()
            else:
                await asyncio.sleep(0)  # A reply that is all overdue must leave the others their turn.
            if self._connection.has_unsent:
                began = self._monitor.clock()
                await self._connection.flush()
                if self._monitor.clock() - began > BEHIND_MS / 1000:
                    self._reports_lateness = False  # From here on, lateness is the slow reader's own.

    async def _wait_for_scheduler(self) -> None:
        self._scheduler.add(self)
        try:
            await self._paused
        except asyncio.CancelledError:
            self._scheduler.discard(self)
            raise

    def send_due(self, now: float) -> bool:
        """True if it only needs calling again at `due`. Otherwise the request's task takes over."""
        if self._paused.cancelled():
            return False
        frames, record = self._frames, self._record
        if (late_ms := (now - self.due) * 1000) > BEHIND_MS and self._reports_lateness:
            self._monitor.report_late(late_ms)
        ready = b""
        while frames and self.due <= now + _EARLY_S:
            _, delta, data = frames.popleft()
            ready += data
            if delta.tokens:
                record.count(delta.tokens, now)
            if frames:
                self._set_due()
        if self._connection.write(ready) and frames:
            return True
        self._paused.set_result(None)
        return False

    def _set_due(self) -> None:
        t_ms, delta, _ = self._frames[0]
        record = self._record
        if self._load and (sent := record.usage.output_tokens) and not delta.choice:
            record.delay_ms += delta.tokens * self._load.extra_step_ms(self._monitor.active, sent)
        self.due = record.started + (t_ms + record.delay_ms) / 1000
