"""A trace's runs, played again: by their requests if they were recorded, and otherwise in turn."""

import math
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from starlette.responses import Response

from tokenpace.emulator.client.secrets import Secrets
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.protocols import PROTOCOLS, Api
from tokenpace.emulator.protocols.request import ChatRequest
from tokenpace.emulator.protocols.writer import TokenUsage, finish_delta
from tokenpace.emulator.records.event import Delta, Event
from tokenpace.emulator.records.playable import playable_events
from tokenpace.emulator.records.recording import RecordedExchange
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.plurals import counted
from tokenpace.server.errors import ApiError, DroppedError
from tokenpace.server.matching import (
    difference,
    embedding_digest,
    excerpt,
    request_entries,
    request_options,
    similarity,
    steady,
)
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.base import ServedReply, Timed, in_batches
from tokenpace.server.sources.profiled import INLINE_CHARACTERS, ProfiledSource, aside
from tokenpace.server.sources.relay.passing import passed_on
from tokenpace.server.sources.relay.recorded import RecordedFeed, callers_keys
from tokenpace.server.sources.timing import EventPacer, ReplyTiming

_INLINE_EVENTS = 50


class _Replay(ProfiledSource):
    def __init__(self, settings: ServerSettings, runs: Sequence[Run]) -> None:
        super().__init__(settings)
        self._runs = runs
        self.model_names = list(
            dict.fromkeys([*(run.model for run in runs if run.recording and run.model), *self.model_names])
        )

    def _timing_of(self, run: Run, request: ChatRequest, record: RequestRecord) -> ReplyTiming:
        """With no speed given, a percentile is one of the runs' own waits and paces."""
        settings, options = self.settings, record.options
        if (percentile := options.percentile or settings.percentile) and settings.keeps_speed:
            complete = [each.metrics for each in self._runs if each.status == "complete"]
            wait_ms = _at_percentile([each.ttft_ms for each in complete], percentile)
            step_ms = _at_percentile([each.tpot_ms for each in complete], percentile)
            own = {"ttft_ms": wait_ms, "tps": min(1000 / step_ms, 10**6) if step_ms else None}
            given = options.model_dump(include=set(own), exclude_none=True)
            record.options = options.changed(percentile=None, **own | given)
        return ReplyTiming(request, record, settings, run.prompt_tokens or 0)


class _Take(NamedTuple):
    number: int
    run: Run
    recording: RecordedExchange


class MatchedReplay(_Replay):
    """Recordings of one request play in their order, so a retry meets what it met. The last one then repeats."""

    def __init__(self, settings: ServerSettings, runs: Sequence[Run]) -> None:
        super().__init__(settings, runs)
        self._takes: dict[tuple[str, ...], list[_Take]] = {}
        self._played: Counter[int] = Counter()
        self._embeddings: dict[str, str] = {}
        for number, run in enumerate(runs, 1):
            if not run.recording:
                continue
            if run.recording.api not in PROTOCOLS:
                raise InputError(f"Run {number} was recorded in an API that is not known: {run.recording.api!r:.40}.")
            self._embeddings |= run.recording.embeddings
            self._takes.setdefault(steady(run.recording.request), []).append(_Take(number, run, run.recording))

    def reset(self) -> None:
        self._played.clear()

    async def embed(self, request: ChatRequest, api: Api, dimensions: int, record: RequestRecord) -> Response:
        if body := self._embeddings.get(embedding_digest(request)):
            return Response(body, media_type="application/json")
        return await super().embed(request, api, dimensions, record)

    async def reply(self, request: ChatRequest, api: Api, record: RequestRecord, held: AsyncExitStack) -> ServedReply:
        takes = await aside(len(request.prompt_text) > INLINE_CHARACTERS, partial(self._best_takes, request, api))
        _, run, recording = takes[min(self._played[takes[0].number], len(takes) - 1)]
        self._played[takes[0].number] += 1
        feed = await aside(len(recording.events) > _INLINE_EVENTS, partial(RecordedFeed, run, recording))
        is_its_own = (recording.api, recording.route) == (api, PROTOCOLS[api].streaming_route(request.route))
        timing = self._timing_of(run, request, record)
        return await passed_on(feed, await feed.next(), request, api, timing, verbatim=is_its_own)

    def _best_takes(self, request: ChatRequest, api: Api) -> list[_Take]:
        entries = list(map(Secrets(callers_keys(request)).hide_in_output, request_entries(request)))
        if not (takes := self._takes.get(steady(entries))):
            raise self._mismatch(steady(entries))
        options = request_options(request)

        def closeness(take: _Take) -> tuple[bool, int, int, bool]:
            recording = take.recording
            same_entries = sum(ours == theirs for ours, theirs in zip(entries, recording.request, strict=True))
            same_options = sum(recording.options.get(name) == value for name, value in options.items())
            return take.run.status != "cancelled", same_entries, same_options, recording.api == api

        best = max(map(closeness, takes))
        return [take for take in takes if closeness(take) == best]

    def _mismatch(self, asked: tuple[str, ...]) -> ApiError:
        nearest = max(self._takes, key=lambda recorded: similarity(recorded, asked))
        question = next((entry for entry in reversed(nearest) if entry.startswith("user: ")), "user: nothing")
        recordings = counted(sum(map(len, self._takes.values())), "recording")
        return ApiError(
            404,
            f"This request is not among the replay's {recordings}. The nearest is run {self._takes[nearest][0].number} "
            f"({excerpt(question)}). Its lines begin with -, and the request's with +:\n{difference(nearest, asked)}\n"
            "Record this request too, with --upstream and --record.",
        )


class ReplayInTurn(_Replay):
    """For a measurement, which has no requests to match. A run that failed or was cut off does so again."""

    _turn = 0

    def reset(self) -> None:
        self._turn = 0

    async def count_tokens(self, request: ChatRequest) -> int:
        return self._runs[self._turn].prompt_tokens or 0

    async def reply(self, request: ChatRequest, api: Api, record: RequestRecord, held: AsyncExitStack) -> ServedReply:
        run = self._runs[self._turn]
        self._turn = (self._turn + 1) % len(self._runs)
        recorded = [event for event in playable_events(run) if event.text or event.tokens]
        failure = ApiError(run.http_status or 500, f"The recorded run failed: {run.error}")
        if run.status == "failed" and not recorded:
            raise failure
        limit = request.max_tokens or run.metrics.output_tokens
        totals = accumulate(event.tokens for event in recorded)
        events = [event for event, total in zip(recorded, totals, strict=True) if total <= limit]
        tokens = sum(event.tokens for event in events)
        timing = self._timing_of(run, request, record)
        pacer = EventPacer(timing, tokens)
        times_ms = [pacer.due_ms(event.t_ms, event.tokens) for event in events]

        async def batches() -> AsyncGenerator[list[Timed]]:
            async for batch in in_batches(_timed(request, events, times_ms), record):
                yield batch
            whole = len(events) == len(recorded)
            if whole and run.status in ("failed", "incomplete"):
                raise failure if run.status == "failed" else DroppedError
            finish_reason = (run.finish_reason or "stop") if whole else "length"
            yield [(max(times_ms, default=0), finish_delta(choice, finish_reason)) for choice in range(request.choices)]

        usage = TokenUsage(run.prompt_tokens or 0, run.cached_tokens or 0)
        return ServedReply(batches(), usage, request.choices * tokens, load=timing.load, warning=timing.warning)


def _timed(request: ChatRequest, events: Sequence[Event], times_ms: Sequence[float]) -> Iterator[Timed]:
    """A measurement does not keep its tools' names."""
    tool_name = next(iter(request.callable_tools), "tool")
    previous_channel = None
    for event, t_ms in zip(events, times_ms, strict=True):
        begins_call = event.channel == "tool" and previous_channel != "tool"
        previous_channel = event.channel
        name = tool_name if begins_call else None
        for choice in range(request.choices):
            yield t_ms, Delta(event.channel, event.text, event.tokens, name, choice=choice)


def _at_percentile(values: Sequence[float | None], percentile: float) -> float | None:
    known = sorted(value for value in values if value is not None)
    return known[math.ceil(len(known) * percentile / 100) - 1] if known else None
