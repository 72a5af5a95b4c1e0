"""The requests under way and the latest that ended, and whether the server is keeping time. It holds no prompt."""

import logging
import math
import os
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from tokenpace.server.options import NO_OPTIONS, RequestOptions

Clock = Callable[[], float]

BEHIND_MS = 20

_RECENT = 50
_MOST_CLIENTS = 1000
_BEHIND_FOR_S = 5
_WARN_EVERY_S = 60
_ORDINARY = ("waiting", "streaming", "done")
_log = logging.getLogger("tokenpace.server")


def id_headers() -> dict[str, str]:
    """A new request id, under OpenAI's name for it and Anthropic's."""
    return dict.fromkeys(("x-request-id", "request-id"), f"req_{os.urandom(12).hex()}")


@dataclass(eq=False, slots=True)
class RequestRecord:
    number: int
    route: str
    started: float
    """On the server's clock. `started_at` is the same moment in Unix time."""
    started_at: float = field(default_factory=time.time)
    model: str = ""
    state: str = "waiting"
    mishap: str = ""
    """A fault that the reply goes on after, or never ends with."""
    options: RequestOptions = NO_OPTIONS
    warning: str = ""
    delay_ms: float = 0
    """What the queue, a stall and other requests have added to the rest of the schedule."""
    output_tokens: int = 0
    """What has been sent so far. A writer's own count runs ahead of it."""
    ttft_ms: float | None = None
    e2e_ms: float | None = None

    @property
    def outcome(self) -> str:
        return ", ".join(filter(None, [self.mishap, "" if self.mishap and self.state in _ORDINARY else self.state]))

    def note_progress(self, output_tokens: int, elapsed_ms: float) -> None:
        if output_tokens == self.output_tokens:
            return
        self.output_tokens = output_tokens
        self.e2e_ms = elapsed_ms
        if self.ttft_ms is None:
            self.ttft_ms = self.e2e_ms
            self.state = "streaming"


@dataclass
class Traffic:
    requests: int = 0
    recent: deque[RequestRecord] = field(default_factory=lambda: deque(maxlen=_RECENT))

    def add(self, record: RequestRecord) -> None:
        self.requests += 1
        self.recent.append(record)


class Monitor:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.traffic = Traffic()
        self._by_client: OrderedDict[str, Traffic] = OrderedDict()
        self.active = self.queued = self.held = self.late_events = 0
        self._behind_at = self._warned_at = -math.inf

    @property
    def behind(self) -> bool:
        return self.clock() - self._behind_at < _BEHIND_FOR_S

    def open(self, route: str, client: str, waited_s: float = 0) -> RequestRecord:
        """`waited_s` is how long ago the request was read off its socket."""
        record = RequestRecord(self.traffic.requests + 1, route, self.clock() - waited_s)
        self.traffic.add(record)
        self._by_client.setdefault(client, Traffic()).add(record)
        self._by_client.move_to_end(client)
        if len(self._by_client) > _MOST_CLIENTS:
            self._by_client.popitem(last=False)
        return record

    def traffic_of(self, client: str) -> Traffic:
        return self._by_client.get(client) or Traffic()

    def elapsed_ms(self, record: RequestRecord) -> float:
        return (self.clock() - record.started) * 1000

    def warn(self, record: RequestRecord, warning: str) -> None:
        record.warning = warning
        if self.clock() - self._warned_at > _WARN_EVERY_S:
            self._warned_at = self.clock()
            _log.warning("Warning: %s", warning)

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
        counts = {"requests": self.traffic.requests, "active": self.active, "queued": self.queued, "held": self.held}
        return {"status": "ok", "behind": self.behind, "late_events": self.late_events, **counts}
