"""The profile, the seed and the prompt's length that one request is timed by."""

import asyncio

from emulator.text.tokenizing import Splitter
from emulator.timing.presets import presets
from emulator.timing.profile import Profile
from tokenpace.server.apis.base import DEFAULT_MODEL
from tokenpace.server.exchange import ApiError, Ask
from tokenpace.server.ledger import Call
from tokenpace.server.settings import ServerSettings

INLINE_CHARACTERS = 2000
"""Longer texts are tokenized on a thread, so that other streams keep time."""
_COUNTED_CHARACTERS = 100_000


def profile_names() -> list[str]:
    return [DEFAULT_MODEL, *presets()]


def profile_for(ask: Ask, settings: ServerSettings) -> Profile:
    """Any name that is not a preset gets the server's profile, so an app needs no change but its URL."""
    profile = presets().get(ask.model, settings.profile)
    if (ttft_ms := ask.headers.get("x-tokenpace-ttft-ms")) is not None:
        fixed = {"round_trip_ms": 0, "ttft_offset_ms": 0, "ttft_spread": 0, "load_ttft_ms": 0}
        profile = profile.with_fixed_ttft(0).changed(ttft_ms=ttft_ms, **fixed)
    if (tokens_per_s := ask.headers.get("x-tokenpace-tps")) is not None:
        profile = profile.changed(tokens_per_s=tokens_per_s, context_tpot_ms=0, pace_spread=0, load_tpot_ms=0)
    return profile


def seed_for(ask: Ask, call: Call, settings: ServerSettings) -> int:
    """Unless a request sets it, each has its own, which follows from the server's."""
    given = ask.headers.get("x-tokenpace-seed", ask.body.get("seed"))
    try:
        return settings.seed + call.number - 1 if given is None else int(str(given))
    except ValueError:
        raise ApiError(400, f"The seed must be a whole number; got {given!r:.40}.") from None


async def count_prompt(ask: Ask, splitter: Splitter) -> int:
    if isinstance(ask.prompt, list):
        return len(ask.prompt)
    text = "\n".join(message["content"] for message in ask.conversation)

    def count() -> int:
        sample = text[:_COUNTED_CHARACTERS]
        return round(sum(1 for _ in splitter.token_ends(sample)) * len(text) / max(len(sample), 1))

    return count() if len(text) <= INLINE_CHARACTERS else await asyncio.to_thread(count)


class LoadDelay:
    """What the requests in flight add to a lone request's schedule, taken anew for every event."""

    def __init__(self, profile: Profile, call: Call) -> None:
        self._profile, self._call = profile, call
        self._added_ms: float | None = None

    async def until(self, t_ms: float, tokens: int) -> None:
        profile, call = self._profile, self._call
        if self._added_ms is None:
            # Counted when the lone wait is over, so that requests which arrive together all see each other.
            await call.until(t_ms)
            self._added_ms = profile.load_ttft_ms * (call.ledger.active - 1)
        else:
            self._added_ms += profile.load_tpot_ms * (call.ledger.active - 1) * tokens
        await call.until(t_ms + self._added_ms)
