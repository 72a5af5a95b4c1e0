"""The requests under way and the latest that ended, and whether the server is keeping time. It holds no prompt."""

import asyncio
import logging
import math
import time
from collections import deque
from dataclasses import dataclass, field
from time import perf_counter

from tokenpace.server.alarms import Alarms
from tokenpace.server.exchange import Usage

BEHIND_MS = 20

_RECENT = 50
_BEHIND_FOR_S = 5
_TIMER_STEP_S = 0.0005  # Timers count whole milliseconds, so what is due within half of one goes now.
_SENDS_PER_TURN = 16
_log = logging.getLogger("tokenpace.server")


class Ledger:
    def __init__(self) -> None:
        self.calls: deque[Call] = deque(maxlen=_RECENT)
        self.requests = self.active = self.queued = self.late_events = 0
        self._behind_at = -math.inf
        self.alarms = Alarms()

    @property
    def behind(self) -> bool:
        return perf_counter() - self._behind_at < _BEHIND_FOR_S

    def open(self, route: str) -> "Call":
        self.requests += 1
        self.calls.append(call := Call(self, self.requests, route, perf_counter()))
        return call

    def note_late(self, late_ms: float) -> None:
        self.late_events += 1
        if not self.behind:
            self._behind_at = perf_counter()
            _log.warning(
                "Behind schedule: an event went out %.0f ms late, with %d streams open. Timing is not exact now.",
                late_ms,
                self.active,
            )

    def health(self) -> dict[str, object]:
        counts = {"requests": self.requests, "active": self.active, "queued": self.queued}
        return {"status": "ok", "behind": self.behind, "late_events": self.late_events, **counts}


@dataclass(eq=False)
class Call:
    ledger: Ledger
    number: int
    route: str
    started: float
    model: str = ""
    client: str = ""
    state: str = "waiting"
    usage: Usage = field(default_factory=Usage)
    started_at: float = field(default_factory=time.time)
    held_ms: float = 0
    """Time in the queue or in a stall, by which the rest of the schedule moves."""
    ttft_ms: float | None = None
    e2e_ms: float | None = None
    slow_reader: bool = False
    """Its lateness is then the client's own."""
    _unyielded: int = 0

    def elapsed_ms(self) -> float:
        return (perf_counter() - self.started) * 1000

    async def until(self, t_ms: float) -> None:
        """Every deadline counts from the request's arrival, so nothing drifts."""
        due = self.started + (t_ms + self.held_ms) / 1000
        self._unyielded += 1
        if due - perf_counter() > _TIMER_STEP_S:
            await self.ledger.alarms.at(due)
            self._unyielded = 0
        elif self._unyielded % _SENDS_PER_TURN == 0:
            await asyncio.sleep(0)
        if (late_ms := (perf_counter() - due) * 1000) > BEHIND_MS and not self.slow_reader:
            self.ledger.note_late(late_ms)
