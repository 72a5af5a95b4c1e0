"""Made-up content on a profile's schedule."""

import heapq
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter

from tokenpace.emulator.protocols import Api
from tokenpace.emulator.protocols.request import ChatRequest
from tokenpace.emulator.protocols.writer import TokenUsage, finish_delta
from tokenpace.emulator.text.tokenizing import Piece
from tokenpace.emulator.timing.emulation import sample_thoughts
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import expected_metrics, timed_deltas, token_times
from tokenpace.server.errors import ApiError
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.base import USUAL_TOKENS, ServedReply, Timed, in_batches, plain_answer
from tokenpace.server.sources.content import ContentMaker, ReplyContent
from tokenpace.server.sources.profiled import INLINE_CHARACTERS, ProfiledSource, aside
from tokenpace.server.sources.timing import ReplyTiming
from tokenpace.server.sources.tool_use import arguments_text
from tokenpace.server.structured.worker import example_json

_Write = Callable[[], ReplyContent]

_INLINE_TOKENS = 4000
_LONG_REPLY_MINUTES = 5


class Emulated(ProfiledSource):
    def __init__(self, settings: ServerSettings) -> None:
        super().__init__(settings)
        self.is_private = settings.content == "script" or settings.text is not None
        self._maker = ContentMaker(settings, self.splitter)

    async def reply(self, request: ChatRequest, api: Api, record: RequestRecord, held: AsyncExitStack) -> ServedReply:
        least, limit = self._length(request, record)
        timing = await self.timing(request, record)
        # As on a real server, thinking counts against the limit. A completion has nowhere to put it.
        thinking = 0 if request.prompts else min(timing.profile.thinking_tokens, limit)
        alone = [replace(request, prompts=[prompt]) for prompt in request.prompts] or [request]
        prepared = [await self._prepare(each, max(least - thinking, 0), limit - thinking) for each in alone]
        plan = partial(_plan, request, record, timing, thinking, [write for write, _ in prepared])
        many_tokens = (least or thinking + USUAL_TOKENS) * request.choices > _INLINE_TOKENS
        is_slow = many_tokens or sum(characters for _, characters in prepared) > INLINE_CHARACTERS
        return await aside(is_slow, plan)

    def _length(self, request: ChatRequest, record: RequestRecord) -> tuple[int, int]:
        """The least and the most tokens of each choice."""
        settings, natural = self.settings, record.options.natural_length
        by_default = settings.content == "sample" and (settings.exact_length if natural is None else not natural)
        least = (request.max_tokens if request.ignore_eos or by_default else None) or request.min_tokens
        if request.max_tokens and request.min_tokens > request.max_tokens:
            raise ApiError(400, f"min_tokens ({request.min_tokens:,}) is over max tokens ({request.max_tokens:,}).")
        room = max(settings.max_reply_tokens // request.choices, 1)
        if least > room:
            limit = settings.max_reply_tokens
            raise ApiError(400, f"An exact length, times the choices, is over this server's limit of {limit:,} tokens.")
        return least, min(request.max_tokens or room, room)

    async def _prepare(self, request: ChatRequest, least: int, limit: int) -> tuple[_Write, int]:
        """What makes the content, and the characters that it will have to cut into tokens."""
        maker = self._maker
        planned = maker.planned(request)
        if planned and planned.calls:
            arguments = [await arguments_text(call, request.tools[call.name]) for call in planned.calls]
            return partial(maker.with_calls, planned, arguments, limit), len(planned.text) + sum(map(len, arguments))
        text = maker.text(request, planned)
        if schema := maker.schema_to_fill(request, text):
            text = await example_json(schema)
        return partial(maker.answer, request, text, least, limit), len(text or "")


def _plan(
    request: ChatRequest, record: RequestRecord, timing: ReplyTiming, thinking: int, writes: Sequence[_Write]
) -> ServedReply:
    profile = timing.profile
    if thinking != profile.thinking_tokens:
        profile = profile.changed(thinking_tokens=thinking)
    contents = [content for write in writes for content in [write()] * request.n]
    counts = [thinking + sum(map(attrgetter("tokens"), chain(each.pieces, each.calls))) for each in contents]
    first, tokens = contents[0], sum(counts)
    warning = _length_warning(profile, counts[0], timing.prompt_tokens) if first.padded else ""
    if 0 < tokens == len(first.pieces) and profile.tokens_per_chunk == 1 and len(contents) == 1:
        times_ms = array("d", token_times(profile, tokens, timing.seed, prompt_tokens=timing.prompt_tokens))
        finish = finish_delta(0, first.finish_reason, first.stop_string)
        batches = plain_answer(times_ms, [piece.text for piece in first.pieces], finish, record)
    else:
        choices = [_timed(content, profile, timing, index) for index, content in enumerate(contents)]
        planned = heapq.merge(*choices, key=itemgetter(0))
        # Taking the first delta computes all the times, which for a long reply must happen on this thread.
        batches = in_batches(chain([next(planned)], planned), record)
    usage = TokenUsage(timing.prompt_tokens)
    return ServedReply(batches, usage, tokens, load=timing.load, warning=warning or timing.warning)


def _timed(content: ReplyContent, profile: Profile, timing: ReplyTiming, choice: int) -> Iterator[Timed]:
    seed = timing.seed + choice * 2**32
    t_ms = profile.wait_ms(timing.prompt_tokens)
    calls = iter(content.calls)
    tool_call = [Piece(call.text, call.tokens) for call in content.calls]
    for t_ms, delta in timed_deltas(
        profile,
        content.pieces,
        seed,
        prompt_tokens=timing.prompt_tokens,
        thoughts=sample_thoughts(),
        tool_call=tool_call,
    ):
        if not delta.tokens:
            continue  # The mark of a tool pause; the gap after it remains.
        if delta.channel != "tool":
            yield t_ms, delta._replace(choice=choice) if choice else delta
            continue
        # A chunk may span two calls, so its pieces are sent one by one.
        tokens_left = delta.tokens
        while tokens_left > 0:
            call = next(calls)
            tokens_left -= call.tokens
            yield t_ms, call._replace(choice=choice)
    yield t_ms, finish_delta(choice, content.finish_reason, content.stop_string)


def _length_warning(profile: Profile, tokens: int, prompt_tokens: int) -> str:
    minutes = (expected_metrics(profile, tokens, prompt_tokens).e2e_ms or 0) / 60_000
    if minutes <= _LONG_REPLY_MINUTES:
        return ""
    return f"A reply of exactly {tokens:,} tokens was asked for, and will take {minutes:,.0f} minutes."
