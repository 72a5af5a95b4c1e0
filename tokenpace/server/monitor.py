"""The requests under way and the latest that ended, and whether the server is keeping time. It holds no prompt."""

import asyncio
import logging
import math
import time
from collections import deque
from dataclasses import dataclass, field

from emulator.records.event import Delta
from tokenpace.server.chat import Usage
from tokenpace.server.timers import Clock, Timers

BEHIND_MS = 20

_RECENT = 50
_BEHIND_FOR_S = 5
_TIMER_STEP_S = 0.0005  # Timers count whole milliseconds, so what is due within half of one goes now.
_SENDS_PER_TURN = 16
_log = logging.getLogger("tokenpace.server")


class Monitor:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.recent: deque[RequestRecord] = deque(maxlen=_RECENT)
        self.requests = self.active = self.queued = self.late_events = 0
        self._behind_at = -math.inf
        self.calls = self.recent
        self.timers = Timers(clock)

    @property
    def behind(self) -> bool:
        return self.clock() - self._behind_at < _BEHIND_FOR_S

    def open(self, route: str, client: str) -> "RequestRecord":
        self.requests += 1
        self.recent.append(RequestRecord(self, self.requests, route, client, self.clock()))
        return self.recent[-1]

    def report_late(self, late_ms: float) -> None:
        self.late_events += 1
        if not self.behind:
            self._behind_at = self.clock()
            _log.warning(
                "Behind schedule: an event went out %.0f ms late, with %d streams open. Timing is not exact now.",
                late_ms,
                self.active,
            )

    def health(self) -> dict[str, object]:
        counts = {"requests": self.requests, "active": self.active, "queued": self.queued}
        return {"status": "ok", "behind": self.behind, "late_events": self.late_events, **counts}


@dataclass(eq=False)
class RequestRecord:
    monitor: Monitor
    number: int
    route: str
    client: str
    started: float
    model: str = ""
    state: str = "waiting"
    usage: Usage = field(default_factory=Usage)
    started_at: float = field(default_factory=time.time)
    delay_ms: float = 0
    """Time in the queue or in a stall, by which the rest of the schedule moves."""
    ttft_ms: float | None = None
    e2e_ms: float | None = None
    slow_reader: bool = False
    """Its lateness is then the client's own."""
    _sends_without_waiting: int = 0

    def elapsed_ms(self) -> float:
        return (self.monitor.clock() - self.started) * 1000

    def count(self, delta: Delta) -> Delta:
        """Adds a delta that is being sent to the request's times and usage."""
        if not delta.finish_reason:
            self.e2e_ms = self.elapsed_ms()
            if self.ttft_ms is None:
                self.ttft_ms = self.e2e_ms
                self.state = "streaming"
            self.usage.output_tokens += delta.tokens
            if delta.channel == "reasoning":
                self.usage.reasoning_tokens += delta.tokens
        return delta

    async def sleep_until(self, t_ms: float) -> None:
        """Every deadline counts from the request's arrival, so nothing drifts."""
        due = self.started + (t_ms + self.delay_ms) / 1000
        self._sends_without_waiting += 1
        if due - self.monitor.clock() > _TIMER_STEP_S:
            await self.monitor.timers.at(due)
            self._sends_without_waiting = 0
        elif self._sends_without_waiting % _SENDS_PER_TURN == 0:
            await asyncio.sleep(0)
        if (late_ms := (self.monitor.clock() - due) * 1000) > BEHIND_MS and not self.slow_reader:
            self.monitor.report_late(late_ms)
