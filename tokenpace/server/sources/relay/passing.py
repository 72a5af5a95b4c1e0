"""A feed as a reply: event for event to a caller of its own API, or rewritten for a caller of another."""

import json
from collections.abc import AsyncGenerator, Sequence

from tokenpace.emulator.protocols import PROTOCOLS, Api
from tokenpace.emulator.protocols.request import ChatRequest, as_object
from tokenpace.emulator.protocols.writer import ReplyWriter, TokenUsage, WriteStep, finish_delta
from tokenpace.emulator.records.event import Delta
from tokenpace.server.errors import ApiError
from tokenpace.server.sources.base import ServedReply, Timed
from tokenpace.server.sources.relay.feed import EventFeed, FedEvent, split_tokens
from tokenpace.server.sources.timing import EventPacer, ReplyTiming


class VerbatimWriter(ReplyWriter):
    """Each delta is a whole event: its name, a line break and its data. Only a fault of ours is in our own words."""

    def __init__(self, request: ChatRequest, api: Api, whole_body: str | None = None) -> None:
        super().__init__(request, TokenUsage())
        self.text_only = False
        self._api = api
        self._own = PROTOCOLS[api].writer(request, self.usage)
        self.stream_headers = self._own.stream_headers
        self._whole_body = whole_body
        self._data: list[str] = []

    def add_all(self, deltas: Sequence[Delta]) -> list[bytes]:
        events = (delta.text.partition("\n") for delta in deltas)
        return [self.frame(data, name).encode(errors="replace") for name, _, data in events]

    def collect(self, delta: Delta) -> bool:
        self._data.append(delta.text.partition("\n")[2])
        return False

    def body(self) -> bytes:
        return (assembled(self._api, self._data) if self._whole_body is None else self._whole_body).encode()

    def frame(self, data: str, name: str = "") -> str:
        return self._own.frame(data, name)

    def last_frame(self) -> str:
        return self._own.last_frame()

    def error_event(self, status: int, message: str) -> str:
        return self._own.error_event(status, message)

    def _events(self, step: WriteStep) -> str:
        raise NotImplementedError


def assembled(api: Api, data: Sequence[str]) -> str:
    try:
        return json.dumps(PROTOCOLS[api].assembled(list(map(as_object, data))))
    except (LookupError, TypeError, AttributeError):
        raise ApiError(502, f"The upstream's stream is not what {PROTOCOLS[api].title} defines.") from None


async def passed_on(
    feed: EventFeed, first: FedEvent | None, request: ChatRequest, api: Api, timing: ReplyTiming, verbatim: bool
) -> ServedReply:
    """`first` is the feed's first event, which the caller has waited for."""
    usage = TokenUsage(timing.prompt_tokens)
    pacer = EventPacer(timing, feed.tokens)
    if verbatim:
        if not first:
            raise feed.refusal()
        batches = _as_they_came(feed, first, request, api, pacer)
        reply = ServedReply(batches, usage, feed.tokens, writer=VerbatimWriter(request, api), headers=feed.headers)
    else:
        while first and not first.event.deltas:
            first = await feed.next()
        if not first and feed.reply.error:
            raise feed.failure()
        reply = ServedReply(_rewritten(feed, first, pacer, usage), usage, feed.tokens)
    reply.live, reply.load, reply.warning = True, timing.load, timing.warning
    return reply


async def _as_they_came(
    feed: EventFeed, fed: FedEvent | None, request: ChatRequest, api: Api, pacer: EventPacer
) -> AsyncGenerator[list[Timed]]:
    passed_error = False
    while fed:
        event = fed.event
        due_ms = pacer.due_ms(event.t_ms, fed.tokens)
        chunk = {} if event.deltas else as_object(event.data)
        if not (request.stream and PROTOCOLS[api].is_unasked(request, chunk)):
            name = "" if event.event == "message" else event.event
            finish_reason = "stop" if event.finished else None
            yield [(due_ms, Delta("answer", f"{name}\n{event.data}", fed.tokens, finish_reason=finish_reason))]
        passed_error = event.finished and ("error" in chunk or chunk.get("type") == "error")
        fed = await feed.next()
    reader = feed.reply.reader
    caller_sees_the_end = reader.finish_reason or (request.stream and (passed_error or reader.ended))
    if feed.reply.error and not caller_sees_the_end:
        raise feed.failure()


async def _rewritten(
    feed: EventFeed, fed: FedEvent | None, pacer: EventPacer, usage: TokenUsage
) -> AsyncGenerator[list[Timed]]:
    due_ms = 0.0
    owed: list[Delta] = []  # Anthropic streams nothing for a call with no arguments. Other APIs' clients parse them.
    while fed:
        pieces = []
        for delta in fed.event.deltas:
            if delta.tool_name or delta.channel != "tool":
                pieces += owed
            owed = [] if delta.text else [Delta("tool", "{}", 0)]
            for index, text in enumerate(split_tokens(delta.text)):
                pieces.append(Delta(delta.channel, text, 1, None if index else delta.tool_name))
        if batch := [(pacer.due_ms(fed.event.t_ms, piece.tokens), piece) for piece in pieces]:
            due_ms = batch[-1][0]
            yield batch
        fed = await feed.next()
    if feed.reply.error:
        raise feed.failure()
    reported = feed.reply.reader
    yield [(due_ms, delta) for delta in (*owed, finish_delta(0, reported.finish_reason or "stop"))]
    usage.prompt_tokens = reported.prompt_tokens or usage.prompt_tokens
    usage.cached_tokens = reported.cached_tokens or 0
    usage.output_tokens = reported.output_tokens or usage.output_tokens
    usage.reasoning_tokens = reported.reasoning_tokens or usage.reasoning_tokens
