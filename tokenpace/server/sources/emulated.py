"""Made-up content on a profile's schedule."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Iterator
from itertools import chain, islice
from operator import itemgetter

from emulator.records.event import Delta
from emulator.text.tokenizing import load_splitter
from emulator.timing.emulation import sample_thoughts
from emulator.timing.profile import Profile
from emulator.timing.schedule import timed_deltas
from tokenpace.server.exchange import ACCEPTED, Ask, ending
from tokenpace.server.ledger import Call
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.content import Replies, Reply
from tokenpace.server.sources.timing import (
    INLINE_CHARACTERS,
    LoadDelay,
    count_prompt,
    profile_for,
    profile_names,
    seed_for,
)

Timed = Iterator[tuple[float, Delta]]

_INLINE_TOKENS = 4000
_BATCH_STEPS = 24


class Emulated:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.model_names = profile_names()
        self._splitter = load_splitter(settings.tokenizer)
        self._replies = Replies(settings, self._splitter)

    async def deltas(self, ask: Ask, call: Call) -> AsyncGenerator[Delta]:
        profile, seed = profile_for(ask, self.settings), seed_for(ask, call, self.settings)
        call.usage.prompt_tokens = await count_prompt(ask, self._splitter)
        arguments = (ask, profile, seed, call.usage.prompt_tokens)
        long = (ask.max_tokens or 200) * ask.n > _INLINE_TOKENS or len(ask.last_said) > INLINE_CHARACTERS
        planned = await asyncio.to_thread(self._plan, *arguments) if long else self._plan(*arguments)
        yield ACCEPTED
        if profile.load_ttft_ms or profile.load_tpot_ms:
            delay = LoadDelay(profile, call)
            for t_ms, delta in planned:
                await delay.until(t_ms, delta.tokens if delta.choice == 0 else 0)
                yield delta
        else:
            for t_ms, delta in planned:
                await call.until(t_ms)
                yield delta

    def _plan(self, ask: Ask, profile: Profile, seed: int, prompt_tokens: int) -> Timed:
        # As on a real server, thinking counts against the limit. A completion has nowhere to put it.
        thinking = 0 if ask.api == "completions" else min(profile.thinking_tokens, ask.max_tokens or 10**9)
        if thinking != profile.thinking_tokens:
            profile = profile.changed(thinking_tokens=thinking)
        reply = self._replies.reply(ask, ask.max_tokens and ask.max_tokens - thinking)
        choices = [_timed(ask, reply, profile, seed + index * 2**32, prompt_tokens, index) for index in range(ask.n)]
        planned = choices[0] if ask.n == 1 else heapq.merge(*choices, key=itemgetter(0))
        # Steps are made a few at a time, while the code is in the processor's cache. The first computes all the times.
        batches = iter(lambda: list(islice(planned, _BATCH_STEPS)), [])
        return chain(next(batches), chain.from_iterable(batches))


def _timed(ask: Ask, reply: Reply, profile: Profile, seed: int, prompt_tokens: int, choice: int) -> Timed:
    tool_name = ask.tool.name if ask.tool else None
    t_ms = profile.wait_ms(prompt_tokens)
    for t_ms, delta in timed_deltas(
        profile, reply.pieces, seed, prompt_tokens=prompt_tokens, thoughts=sample_thoughts()
    ):
        if not delta.tokens:
            continue  # The mark of a tool pause; the gap after it remains.
        if ask.tool and delta.channel == "answer":
            delta = delta._replace(channel="tool", tool_name=tool_name)
            tool_name = None
        yield t_ms, delta._replace(choice=choice) if choice else delta
    yield t_ms, ending(choice, reply.finish_reason, reply.stop_string)
