"""Another server's real reply, held back to the profile's schedule. It can be slowed, but never sped up."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import accumulate, cycle, pairwise
from typing import Any

from emulator.client.endpoint import Endpoint
from emulator.client.exchange import Exchange, open_client
from emulator.errors import TokenpaceError
from emulator.records.event import Delta
from emulator.records.run import Run
from emulator.records.trace import MAX_RUNS, load_trace, save_trace
from emulator.text.tokenizing import APPROXIMATE, load_splitter
from emulator.timing.schedule import token_times
from tokenpace.server.chat import ACCEPTED, ApiError, ChatRequest, finish_delta
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.timing import Timing, count_prompt, profile_names

ANY_MODEL = "*"
"""As the upstream's model: pass on the name in each request."""

_PLANNED_TOKENS = 4096
_LONGEST_TOKEN = 12
_log = logging.getLogger("tokenpace.server")


class Relayed:
    def __init__(self, settings: ServerSettings, upstream: Endpoint) -> None:
        self._settings, self._upstream = settings, upstream
        self.model_names = profile_names()
        self._splitter = load_splitter(settings.tokenizer)
        self._client = open_client(upstream)
        self._recorded: list[Run] = load_trace(settings.record) if settings.record and settings.record.exists() else []
        self._saving = asyncio.Lock()

    async def deltas(self, request: ChatRequest, record: RequestRecord) -> AsyncGenerator[Delta]:
        if request.n > 1:
            raise ApiError(400, "n must be 1 when replies come from an upstream.")
        timing = Timing(request, record, self._settings)
        profile = timing.profile.changed(thinking_tokens=0, tool_calls=0)
        record.usage.prompt_tokens = prompt_tokens = await count_prompt(request, self._splitter)
        planned = token_times(profile, _PLANNED_TOKENS, timing.seed, prompt_tokens=prompt_tokens)
        times = accumulate(cycle(later - earlier for earlier, later in pairwise(planned)), initial=planned[0])
        upstream = self._upstream.changed(model=request.model) if self._upstream.model == ANY_MODEL else self._upstream
        exchange = Exchange(self._client, upstream, _body(upstream, request))
        # Read apart from sending, so that the recording has the upstream's times and not ours.
        arrived: asyncio.Queue[Delta | None] = asyncio.Queue()
        reading = asyncio.create_task(self._read(exchange, arrived))
        try:
            delta = await arrived.get()
            if not delta and exchange.error:
                status = exchange.http_status or 0
                raise ApiError(status if status >= 400 else 502, f"The upstream failed: {exchange.error}")
            yield ACCEPTED
            record.slow_reader = True  # A late event may be the upstream's doing.
            while delta:
                # Most chunks are one token. A longer one is cut up, so that the pace is in tokens.
                pieces = APPROXIMATE.split(delta.text) if len(delta.text) > _LONGEST_TOKEN else []
                for index, text in enumerate([piece.text for piece in pieces] or [delta.text]):
                    await timing.sleep_until(next(times), 1)
                    yield Delta(delta.channel, text, 1, None if index else delta.tool_name)
                delta = await arrived.get()
            await asyncio.shield(reading)
            if exchange.error:
                raise ApiError(502, f"The upstream failed: {exchange.error}")
            record.usage.prompt_tokens = exchange.reply.adapter.prompt_tokens or prompt_tokens
            record.usage.output_tokens = exchange.reply.adapter.output_tokens or record.usage.output_tokens
            yield finish_delta(0, exchange.reply.adapter.finish_reason or "stop")
        finally:
            reading.cancel()

    async def _read(self, exchange: Exchange, arrived: "asyncio.Queue[Delta | None]") -> None:
        try:
            async with aclosing(exchange.messages()) as messages:
                async for message in messages:
                    for delta in message.deltas:
                        arrived.put_nowait(delta)
        finally:
            arrived.put_nowait(None)
            if self._settings.record and len(self._recorded) < MAX_RUNS:
                self._recorded.append(exchange.run())
                await asyncio.shield(self._save())

    async def _save(self) -> None:
        async with self._saving:
            try:
                await asyncio.to_thread(save_trace, list(self._recorded), self._settings.record or "")
            except TokenpaceError as error:
                _log.warning("%s", error)


def _body(upstream: Endpoint, request: ChatRequest) -> dict[str, Any]:
    """Between servers of one API the request passes whole, tools and all. Otherwise its text does."""
    if request.api == upstream.protocol:
        usage = {} if request.api == "anthropic" else {"stream_options": {"include_usage": True}}
        return request.body | {"model": upstream.model, "stream": True} | usage
    sampling = {"temperature": request.body.get("temperature"), "top_p": request.body.get("top_p")}
    sampling["stop_sequences" if upstream.protocol == "anthropic" else "stop"] = list(request.stop) or None
    given = {name: value for name, value in sampling.items() if value is not None}
    extra = {"options": given} if upstream.protocol == "ollama" else given
    return upstream.changed(extra_body=extra).body(request.conversation, request.max_tokens)
