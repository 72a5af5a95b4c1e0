"""What a source of replies supplies."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from starlette.responses import JSONResponse, Response

from tokenpace.emulator.protocols import PROTOCOLS, Api
from tokenpace.emulator.protocols.request import ChatRequest
from tokenpace.emulator.protocols.writer import ReplyWriter, TokenUsage, finish_delta
from tokenpace.emulator.records.event import Delta
from tokenpace.server.errors import ApiError
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.sources.timing import ReplyTiming

Timed = tuple[float, Delta]
"""A delta, and when it is due if the request is alone, in ms from the request's arrival."""


class TextRun(NamedTuple):
    """A batch that continues the first choice's answer, a token in each event. It needs no object for an event."""

    times_ms: Sequence[float]
    texts: list[str]


Batch = list[Timed] | TextRun
Batches = AsyncGenerator[Batch]

WAIT = Delta("answer", "", 0)
"""Sends nothing, and only holds back what follows until its time. It can only end a batch."""

USUAL_TOKENS = 200

_BATCH_DELTAS = 64
_RUN_TOKENS = 512


@dataclass
class ServedReply:
    batches: Batches
    """None is empty, and the next is asked for once the last has been sent."""
    usage: TokenUsage
    tokens: int
    """How long it will be, so that a fault can be placed."""
    live: bool = False
    """A real model is writing it. A late event is then not the server's doing, and no logprobs are made up."""
    load: ReplyTiming | None = None
    """Set if other requests in flight slow it down."""
    warning: str = ""
    writer: ReplyWriter | None = None
    """In place of the API's own."""
    headers: Mapping[str, str] = field(default_factory=dict)


class ReplySource(ABC):
    model_names: list[str]
    is_private = True
    """It holds a key, a recording, its owner's text or a real model."""

    @abstractmethod
    async def reply(self, request: ChatRequest, api: Api, record: RequestRecord, held: AsyncExitStack) -> ServedReply:
        """This is the last chance to refuse the request with a status. `held` is closed when the request ends."""

    @abstractmethod
    async def count_tokens(self, request: ChatRequest) -> int:
        """The prompt's tokens, as a reply's usage would give them."""

    async def count(self, request: ChatRequest, api: Api) -> Response:
        return JSONResponse(PROTOCOLS[api].count_body(await self.count_tokens(request)))

    async def describe(self, request: ChatRequest, api: Api, method: str) -> Response:
        described = PROTOCOLS[api].describe(request.route, self.model_names, request.body)
        return Response(json.dumps(described), media_type="application/json")

    async def embed(self, request: ChatRequest, api: Api, dimensions: int, record: RequestRecord) -> Response:
        raise ApiError(404, "This server's model writes text, and gives no embeddings.")

    def reset(self) -> None:  # noqa: B027
        """Goes back to how it began."""


def nothing_to_say(finish_reason: str) -> ServedReply:
    async def batches() -> AsyncGenerator[Batch]:
        yield [(0, finish_delta(0, finish_reason))]

    return ServedReply(batches(), TokenUsage(), 0, live=True)


async def in_batches(planned: Iterator[Timed], record: RequestRecord) -> AsyncGenerator[list[Timed]]:
    """The first batch's size varies, so that streams which start together do not all prepare the next at once."""
    size = 1 + record.number % _BATCH_DELTAS
    while batch := list(islice(planned, size)):
        yield batch
        size = _BATCH_DELTAS


async def plain_answer(
    times_ms: Sequence[float], texts: list[str], finish: Delta, record: RequestRecord
) -> AsyncGenerator[Batch]:
    """An answer with one token in each event. Its first run's length varies, as the first batch's does above."""
    yield [(times_ms[0], Delta("answer", texts[0]))]
    start = 1
    end = _RUN_TOKENS - record.number % (_RUN_TOKENS // 2)
    while start < len(texts):
        yield TextRun(times_ms[start:end], texts[start:end])
        start = end
        end += _RUN_TOKENS
    yield [(times_ms[-1], finish)]


def timed(batch: Batch) -> list[Timed]:
    if isinstance(batch, TextRun):
        return [(t_ms, Delta("answer", text)) for t_ms, text in zip(*batch, strict=True)]
    return batch


def likely_tokens(request: ChatRequest) -> int:
    """For a real model's reply, whose length is not known ahead."""
    return min(request.max_tokens or USUAL_TOKENS, USUAL_TOKENS)
