"""A trace's runs in turn, event for event. A run that failed or was cut off does so again."""

from collections.abc import AsyncGenerator, Sequence
from itertools import cycle

from emulator.errors import InputError
from emulator.records.event import Delta
from emulator.records.playable import playable_events
from emulator.records.run import Run
from tokenpace.server.apis.base import DEFAULT_MODEL
from tokenpace.server.chat import ACCEPTED, ApiError, ChatRequest, DroppedError, finish_delta
from tokenpace.server.monitor import RequestRecord


class Replayed:
    def __init__(self, runs: Sequence[Run]) -> None:
        if not runs:
            raise InputError("The trace has no runs, so there is nothing to replay.")
        self.model_names = [DEFAULT_MODEL]
        self._runs = cycle(runs)

    async def deltas(self, request: ChatRequest, record: RequestRecord) -> AsyncGenerator[Delta]:
        run = next(self._runs)
        events = [event for event in playable_events(run) if event.text or event.tokens]
        failure = ApiError(500, f"The recorded run failed: {run.error}")
        if run.status == "failed" and not events:
            raise failure
        record.usage.prompt_tokens = run.prompt_tokens or 0
        yield ACCEPTED
        tokens_left = request.max_tokens or run.metrics.output_tokens
        channel = ""
        for event in events:
            if (tokens_left := tokens_left - event.tokens) < 0:
                break
            await record.sleep_until(event.t_ms)
            tool_name = (request.tool.name if request.tool else "tool") if event.channel == "tool" != channel else None
            channel = event.channel
            for choice in range(request.n):
                yield Delta(event.channel, event.text, event.tokens, tool_name, choice=choice)
        if tokens_left >= 0 and run.status in ("failed", "incomplete"):
            raise failure if run.status == "failed" else DroppedError
        for choice in range(request.n):
            yield finish_delta(choice, "length" if tokens_left < 0 else run.finish_reason or "stop")
