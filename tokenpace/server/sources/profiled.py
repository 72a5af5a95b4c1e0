"""What the sources that have no model of their own share."""

import asyncio
import json
from collections.abc import Callable
from typing import TypeVar

from starlette.responses import Response

from tokenpace.emulator.protocols import PROTOCOLS, Api
from tokenpace.emulator.protocols.request import DEFAULT_MODEL, ChatRequest
from tokenpace.emulator.text.tokenizing import load_splitter
from tokenpace.emulator.timing.presets import listed_presets
from tokenpace.server.embedding import seeded_vectors
from tokenpace.server.errors import ApiError
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.base import ReplySource
from tokenpace.server.sources.timing import ReplyTiming

Result = TypeVar("Result")

INLINE_CHARACTERS = 2000
"""Work on a longer text is slow."""

_COUNTED_CHARACTERS = 100_000
_VALUES_FOR_A_TOKEN = 32
"""A server's limit on a reply's tokens also limits its embeddings. By default, OpenAI's largest request just fits."""


class ProfiledSource(ReplySource):
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.splitter = load_splitter(settings.tokenizer)
        self.model_names = [DEFAULT_MODEL, *listed_presets()]

    async def count_tokens(self, request: ChatRequest) -> int:
        if request.prompts and not any(isinstance(prompt, str) for prompt in request.prompts):
            return sum(map(len, request.prompts))
        text = request.prompt_text
        sample = text[:_COUNTED_CHARACTERS]
        tokens = await aside(len(text) > INLINE_CHARACTERS, lambda: sum(1 for _ in self.splitter.token_ends(sample)))
        return round(tokens * len(text) / max(len(sample), 1))

    async def timing(self, request: ChatRequest, record: RequestRecord) -> ReplyTiming:
        return ReplyTiming(request, record, self.settings, await self.count_tokens(request))

    async def embed(self, request: ChatRequest, api: Api, dimensions: int, record: RequestRecord) -> Response:
        """They come after the wait that a first token would have."""
        most_values = _VALUES_FOR_A_TOKEN * self.settings.max_reply_tokens
        if not all(request.prompts) or not request.prompts:
            raise ApiError(400, "The input to embed is empty.")
        if len(request.prompts) * dimensions > most_values:
            raise ApiError(400, f"The inputs times their dimensions are over this server's limit of {most_values:,}.")
        timing = await self.timing(request, record)

        def body() -> str:
            vectors = seeded_vectors(request.prompts, dimensions, self.settings.seed)
            return json.dumps(
                PROTOCOLS[api].embeddings_body(request.body, request.route, vectors, timing.prompt_tokens)
            )

        wait_ms = 0 if timing.keeps_wait else next(timing.endless_times(1))
        content, _ = await asyncio.gather(asyncio.to_thread(body), asyncio.sleep(wait_ms / 1000))
        return Response(content, media_type="application/json")


async def aside(is_slow: bool, work: Callable[[], Result]) -> Result:
    """Slow work goes to a thread, so that other streams keep time."""
    return await asyncio.to_thread(work) if is_slow else work()
