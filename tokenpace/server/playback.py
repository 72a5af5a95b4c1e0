"""Sends one reply's events on time."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat

from tokenpace.emulator.protocols.writer import TextEvents
from tokenpace.emulator.records.event import Delta
from tokenpace.server.connection import Connection
from tokenpace.server.errors import DroppedError
from tokenpace.server.monitor import BEHIND_MS, Monitor, RequestRecord
from tokenpace.server.scheduler import Deadlines, Sender
from tokenpace.server.sources.base import WAIT, ServedReply

Frame = tuple[float, Delta, bytes]
"""A delta, its time in ms from the request's arrival, and the bytes that carry it."""
Outcome = asyncio.Future[bytes]
"""How a sender ends: with the first bytes that could not go straight to the socket, or none once all have gone."""

_RECORD_EVERY_MS = 250
_ONE_TOKEN = Delta("answer", "")


class Playback:
    """Every deadline counts from the request's arrival, so nothing drifts."""

    def __init__(
        self, scheduler: Deadlines, monitor: Monitor, connection: Connection, record: RequestRecord, reply: ServedReply
    ) -> None:
        self._scheduler = scheduler
        self._monitor = monitor
        self._connection = connection
        self._record = record
        self._load = reply.load
        self._reports_lateness = not reply.live
        self._began = False

    async def play(self, times_ms: Sequence[float], deltas: Iterable[Delta], events: Iterable[bytes]) -> None:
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

    async def play_text(self, times_ms: Sequence[float], events: TextEvents) -> None:
        """For events of one token each, which continue an answer."""
        write = self._direct_writer()
        if write and self._reports_lateness and not self._load:
            outcome = asyncio.get_running_loop().create_future()
            await self._run(self._text_sender(write, times_ms, events, outcome), outcome)
        else:
            await self.play(times_ms, repeat(_ONE_TOKEN, len(times_ms)), events.joined())

    def _direct_writer(self) -> Callable[[bytes], None] | None:
        socket = self._connection.socket
        return socket.writer() if socket else None

    async def _send_until_blocked(self, frames: Iterator[Frame]) -> bytes:
        outcome = asyncio.get_running_loop().create_future()
        return await self._run(self._sender(frames, outcome), outcome)

    async def _run(self, sender: Sender, outcome: Outcome) -> bytes:
        try:
            if (deadline := next(sender)) is None:
                await asyncio.sleep(0)  # A reply that is all overdue must leave the others their turn.
            else:
                self._scheduler.add(deadline, sender)
            return await outcome
        finally:
            sender.close()

    def _text_sender(
        self, write: Callable[[bytes], None], times_ms: Sequence[float], events: TextEvents, outcome: Outcome
    ) -> Sender:
        """What `_sender` does, for the events that nearly all replies are made of.

        With many streams, a stream's objects have left the processor's cache by its next event, and fetching them
        is most of the cost. So the loop touches few, and makes each event from a template only when it is due.
        """
        record = self._record
        start_ms = record.started * 1000 + record.delay_ms
        event = b"%b".join(part.replace(b"%", b"%%") for part in (events.before, events.after))
        chunk = b"%x\r\n" + event + b"\r\n"
        fixed_size = len(events.before) + len(events.after)
        times = iter(times_ms)
        now_ms = 0.0
        due = b""
        try:
            for middle in events.middles:
                deadline = round(start_ms + next(times))
                # Events that are overdue together share one write, which is how a server that is behind catches up.
                if deadline > now_ms:
                    write(due)
                    due = b""
                    now_ms = yield deadline
                    if now_ms - deadline > BEHIND_MS:
                        self._monitor.report_late(now_ms - deadline)
                due += chunk % (fixed_size + len(middle), middle)
            write(due)
            record.note_progress(record.output_tokens + len(times_ms), self._monitor.elapsed_ms(record))
        except Exception as error:
            _fail(outcome, error)
        if not outcome.done():
            outcome.set_result(b"")
        yield None

    def _sender(self, frames: Iterator[Frame], outcome: Outcome) -> Sender:
        record = self._record
        load = self._load
        write = self._direct_writer()
        arrival_ms = record.started * 1000
        start_ms = arrival_ms + record.delay_ms
        now_ms = self._monitor.clock() * 1000
        sent = record.output_tokens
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
        except Exception as error:
            _fail(outcome, error)
        record.note_progress(sent, now_ms - arrival_ms)
        if not outcome.done():
            outcome.set_result(unsent)
        yield None


def _fail(outcome: Outcome, error: Exception) -> None:
    """An error must fail its own request, and not the timer that all streams share."""
    if not outcome.done():
        # uvloop raises this for a socket that has just closed.
        outcome.set_exception(DroppedError() if isinstance(error, RuntimeError) else error)
