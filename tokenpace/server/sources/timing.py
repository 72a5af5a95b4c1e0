"""The profile, the seed and the prompt's length that one request is timed by."""

import asyncio

from emulator.text.tokenizing import Splitter
from emulator.timing.presets import presets
from tokenpace.server.apis.base import DEFAULT_MODEL
from tokenpace.server.chat import ApiError, ChatRequest
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings

INLINE_CHARACTERS = 2000
"""Longer texts are tokenized on a thread, so that other streams keep time."""
_COUNTED_CHARACTERS = 100_000


class Timing:
    """The profile, seed and prompt length of one request, and what the other requests in flight add to its times."""

    def __init__(self, request: ChatRequest, record: RequestRecord, settings: ServerSettings) -> None:
        self._record = record
        self._added_ms: float | None = None
        # Any name that is not a preset gets the server's profile, so an app needs no change but its URL.
        self.profile = presets().get(request.model, settings.profile)
        self._fixed_ttft = request.headers.get("x-tokenpace-ttft-ms")
        self._fixed_tps = request.headers.get("x-tokenpace-tps")
        if self._fixed_ttft is not None:
            fixed = {"ttft_ms": self._fixed_ttft, "round_trip_ms": 0, "ttft_offset_ms": 0, "ttft_spread": 0}
            self.profile = self.profile.with_fixed_ttft(0).changed(**fixed)
        if self._fixed_tps is not None:
            self.profile = self.profile.changed(tokens_per_s=self._fixed_tps, context_tpot_ms=0, pace_spread=0)
        seed = request.headers.get("x-tokenpace-seed", request.body.get("seed"))
        try:
            self.seed = settings.seed + record.number - 1 if seed is None else int(str(seed))
        except ValueError:
            raise ApiError(400, f"The seed must be a whole number; got {seed!r:.40}.") from None

    async def sleep_until(self, t_ms: float, tokens: int) -> None:
        """`t_ms` is when these tokens would be due if the request were alone."""
        profile, record = self.profile, self._record
        context = record.usage.prompt_tokens + record.usage.output_tokens
        if self._added_ms is None:
            # Counted when the lone wait is over, so that requests which arrive together all see each other.
            await record.sleep_until(t_ms)
            loaded_ms = profile.wait_ms(context, record.monitor.active)
            self._added_ms = 0 if self._fixed_ttft else loaded_ms - profile.wait_ms(context)
        elif not self._fixed_tps:
            self._added_ms += tokens * (profile.step_ms(context, record.monitor.active) - profile.step_ms(context))
        await record.sleep_until(t_ms + self._added_ms)


def profile_names() -> list[str]:
    return [DEFAULT_MODEL, *presets()]


async def count_prompt(request: ChatRequest, splitter: Splitter) -> int:
    if isinstance(request.prompt, list):
        return len(request.prompt)
    text = "\n".join(message["content"] for message in request.conversation)

    def count() -> int:
        sample = text[:_COUNTED_CHARACTERS]
        return round(sum(1 for _ in splitter.token_ends(sample)) * len(text) / max(len(sample), 1))

    return count() if len(text) <= INLINE_CHARACTERS else await asyncio.to_thread(count)
