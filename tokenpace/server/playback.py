"""Sends ready-made bytes on time. One heap of deadlines serves every stream, with no task or await for an event."""

import asyncio
import heapq
from collections.abc import Generator, Iterator, Sequence

from emulator.records.event import Delta
from tokenpace.server.chat import DroppedError
from tokenpace.server.connection import Connection
from tokenpace.server.monitor import BEHIND_MS, Clock, Monitor, RequestRecord
from tokenpace.server.sources.base import WAIT, Reply

Frame = tuple[float, Delta, bytes]
"""A delta, its time in ms from the request's arrival, and the bytes that carry it."""
Sender = Generator[int | None, float, None]
"""Is sent the clock's time in ms, and sends what is due. Yields its next deadline, or None if it has none."""

_RECORD_EVERY_MS = 250


class Scheduler:
    """Deadlines are whole milliseconds of the clock, and all senders that share one share one wake."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._deadlines: list[int] = []
        self._senders: dict[int, list[Sender]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, deadline: int, sender: Sender) -> None:
        self._senders_at(deadline).append(sender)
        if deadline == self._deadlines[0]:
            self._set_timer()

    def _senders_at(self, deadline: int) -> list[Sender]:
        if deadline not in self._senders:
            self._senders[deadline] = []
            heapq.heappush(self._deadlines, deadline)
        return self._senders[deadline]

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._deadlines:
            self._timer = asyncio.get_running_loop().call_later(self._deadlines[0] / 1000 - self._clock(), self._wake)

    def _wake(self) -> None:
        now_ms = self._clock() * 1000
        while self._deadlines and self._deadlines[0] <= round(now_ms):
            for sender in self._senders.pop(heapq.heappop(self._deadlines)):
                try:
                    deadline = sender.send(now_ms)
                except StopIteration:  # Its client left.
                    continue
                if deadline is not None:
                    self._senders_at(deadline).append(sender)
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

    async def play(self, times_ms: Sequence[float], deltas: Sequence[Delta], events: Sequence[bytes]) -> None:
        if self._load and not self._began:
            # Load is counted when the lone wait is over, so that requests which arrive together all see each other.
            await self._send_until_blocked(iter([(times_ms[0], WAIT, b"")]))
            self._record.delay_ms += self._load.extra_wait_ms(self._monitor.active)
        self._began = True
        remaining = zip(times_ms, deltas, events, strict=True)
        while unsent := await self._send_until_blocked(remaining):
            began = self._monitor.clock()
            await self._connection.write(unsent)
            if self._monitor.clock() - began > BEHIND_MS / 1000:
                self._reports_lateness = False  # From here on, lateness is the slow reader's own.

    async def _send_until_blocked(self, frames: Iterator[Frame]) -> bytes:
        """Gives the first bytes that could not go straight to the socket, or none once all have gone."""
        blocked: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        sender = self._sender(frames, blocked)
        try:
            if (deadline := next(sender)) is None:
                await asyncio.sleep(0)  # A reply that is all overdue must leave the others their turn.
            else:
                self._scheduler.add(deadline, sender)
            return await blocked
        finally:
            sender.close()

    def _sender(self, frames: Iterator[Frame], blocked: "asyncio.Future[bytes]") -> Sender:
        """This runs for every event of every stream, so it works on local names."""
        record, load, socket = self._record, self._load, self._connection.socket
        write = socket.writer() if socket else None
        arrival_ms = record.started * 1000
        start_ms = arrival_ms + record.delay_ms
        now_ms = self._monitor.clock() * 1000
        sent = record.usage.output_tokens
        record_at_ms = now_ms + _RECORD_EVERY_MS if sent else 0
        unsent = b""
        try:
            for t_ms, delta, data in frames:
                if load and sent and delta.choice == 0:
                    record.delay_ms += delta.tokens * load.extra_step_ms(self._monitor.active)
                    start_ms = arrival_ms + record.delay_ms
                due_ms = start_ms + t_ms
                if due_ms > now_ms + 0.5:
                    now_ms = yield round(due_ms)
                if now_ms - due_ms > BEHIND_MS and self._reports_lateness:
                    self._monitor.report_late(now_ms - due_ms)
                sent += delta.tokens
                if now_ms >= record_at_ms:
                    record.note_progress(sent, now_ms - arrival_ms)
                    record_at_ms = now_ms + _RECORD_EVERY_MS if sent else 0
                if not data:
                    continue
                if not write:
                    unsent = data
                    break
                write(b"%x\r\n%b\r\n" % (len(data), data))  # One chunk of HTTP's chunked encoding.
        except Exception as error:  # It must fail its own request, and not the timer that all streams share.
            if not blocked.done():
                # uvloop raises this for a socket that has just closed.
                blocked.set_exception(DroppedError() if isinstance(error, RuntimeError) else error)
        record.note_progress(sent, now_ms - arrival_ms)
        if not blocked.done():
            blocked.set_result(unsent)
        yield None
