"""Made-up content on a profile's schedule."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Iterator
from functools import partial
from itertools import chain, islice
from operator import itemgetter

from emulator.records.event import Delta
from emulator.text.tokenizing import load_splitter
from emulator.timing.emulation import sample_thoughts
from emulator.timing.profile import Profile
from emulator.timing.schedule import timed_deltas
from tokenpace.server.chat import ACCEPTED, ChatRequest, finish_delta
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.content import Replies, Reply
from tokenpace.server.sources.timing import INLINE_CHARACTERS, Timing, count_prompt, profile_names

Timed = Iterator[tuple[float, Delta]]

_INLINE_TOKENS = 4000
_BATCH_STEPS = 24


class Emulated:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.model_names = profile_names()
        self._splitter = load_splitter(settings.tokenizer)
        self._replies = Replies(settings, self._splitter)

    async def deltas(self, request: ChatRequest, record: RequestRecord) -> AsyncGenerator[Delta]:
        timing = Timing(request, record, self.settings)
        record.usage.prompt_tokens = await count_prompt(request, self._splitter)
        plan = partial(self._plan, request, timing.profile, timing.seed, record.usage.prompt_tokens)
        tokens = (request.max_tokens or 200) * request.n
        long = tokens > _INLINE_TOKENS or len(request.last_user_message) > INLINE_CHARACTERS
        planned = await asyncio.to_thread(plan) if long else plan()
        yield ACCEPTED
        loaded = timing.profile.depends_on_load
        for t_ms, delta in planned:
            tokens = 0 if delta.choice else delta.tokens
            await (timing.sleep_until(t_ms, tokens) if loaded else record.sleep_until(t_ms))
            yield delta

    def _plan(self, request: ChatRequest, profile: Profile, seed: int, prompt_tokens: int) -> Timed:
        # As on a real server, thinking counts against the limit. A completion has nowhere to put it.
        thinking = 0 if request.prompt is not None else min(profile.thinking_tokens, request.max_tokens or 10**9)
        if thinking != profile.thinking_tokens:
            profile = profile.changed(thinking_tokens=thinking)
        reply = self._replies.reply(request, request.max_tokens and request.max_tokens - thinking)
        choices = [_timed(request, reply, profile, seed, prompt_tokens, index) for index in range(request.n)]
        planned = choices[0] if request.n == 1 else heapq.merge(*choices, key=itemgetter(0))
        # Steps are made a few at a time, while the code is in the processor's cache. The first computes all the times.
        batches = iter(lambda: list(islice(planned, _BATCH_STEPS)), [])
        return chain(next(batches), chain.from_iterable(batches))


def _timed(request: ChatRequest, reply: Reply, profile: Profile, seed: int, prompt_tokens: int, choice: int) -> Timed:
    tool_name = request.tool.name if request.tool else None
    t_ms = profile.wait_ms(prompt_tokens)
    seed += choice * 2**32
    planned = timed_deltas(profile, reply.pieces, seed, prompt_tokens=prompt_tokens, thoughts=sample_thoughts())
    for t_ms, delta in planned:
        if not delta.tokens:
            continue  # The mark of a tool pause; the gap after it remains.
        if request.tool and delta.channel == "answer":
            delta = delta._replace(channel="tool", tool_name=tool_name)
            tool_name = None
        yield t_ms, delta._replace(choice=choice) if choice else delta
    yield t_ms, finish_delta(choice, reply.finish_reason, reply.stop_string)
