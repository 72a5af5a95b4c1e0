"""The profile, the seed and the prompt's length that one request is timed by."""

from collections.abc import Iterator
from itertools import accumulate, cycle, pairwise

from tokenpace.emulator.protocols.request import ChatRequest
from tokenpace.emulator.timing.overrides import at_percentile, exactly
from tokenpace.emulator.timing.presets import presets
from tokenpace.emulator.timing.schedule import token_times
from tokenpace.emulator.timing.simulation import load_delay_ms
from tokenpace.server.errors import ApiError
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ServerSettings, percentile_warning

_PLANNED_TOKENS = 4096


class ReplyTiming:
    """`profile` times the request as if it were alone. The methods give what other requests in flight add to that."""

    def __init__(self, request: ChatRequest, record: RequestRecord, settings: ServerSettings, prompt: int) -> None:
        options = record.options
        self.prompt_tokens = prompt
        self.seed = _seed(request, record, default=settings.seed + record.number - 1)
        # Any name that is not a preset gets the server's profile, so an app needs no change but its URL.
        preset = presets().get(request.model)
        profile = preset or settings.profile
        self.warning = percentile_warning(profile) if options.percentile else ""
        if percentile := options.percentile or settings.percentile:
            profile = at_percentile(profile, percentile)
        self.profile = exactly(profile, options.ttft_ms, options.tps)
        self.keeps_wait = settings.keeps_wait and not preset and options.ttft_ms is None
        self.keeps_pace = settings.keeps_pace and not preset and options.tps is None
        """For a reply that has times of its own."""
        self._wait_has_load = options.ttft_ms is None
        self._step_has_load = options.tps is None

    @property
    def load(self) -> "ReplyTiming | None":
        return self if self.profile.depends_on_load else None

    def extra_wait_ms(self, in_flight: int) -> float:
        return load_delay_ms(self.profile, in_flight, first_token=True) if self._wait_has_load else 0

    def extra_step_ms(self, in_flight: int) -> float:
        return load_delay_ms(self.profile, in_flight, first_token=False) if self._step_has_load else 0

    def endless_times(self, tokens: int = _PLANNED_TOKENS) -> Iterator[float]:
        """When each token of a reply that we do not write is due. Past so many, their gaps repeat."""
        profile = self.profile.changed(thinking_tokens=0, tool_calls=0)
        times = token_times(profile, min(max(tokens, 2), _PLANNED_TOKENS), self.seed, prompt_tokens=self.prompt_tokens)
        return accumulate(cycle(later - earlier for earlier, later in pairwise(times)), initial=times[0])


class EventPacer:
    """When the events of a real or recorded reply are due. Its own wait and pace stay unless a speed replaces them."""

    def __init__(self, timing: ReplyTiming, tokens: int = _PLANNED_TOKENS) -> None:
        self._timing = timing
        self._times = timing.endless_times(tokens)
        self._planned_first_ms = self._planned_ms = next(self._times)
        self._first: tuple[float, float] | None = None
        """Its own time for its first output, and ours."""

    def due_ms(self, own_ms: float, tokens: int) -> float:
        """An event is due with its last token, except the first. One with no output follows the one before at once."""
        timing, is_first = self._timing, self._first is None
        if is_first and not tokens:
            return own_ms if timing.keeps_wait else self._planned_first_ms
        for _ in range(tokens - is_first):
            self._planned_ms = next(self._times)
        if self._first is None:
            self._first = own_ms, own_ms if timing.keeps_wait else self._planned_first_ms
            return self._first[1]
        own_first_ms, first_ms = self._first
        return first_ms + (own_ms - own_first_ms if timing.keeps_pace else self._planned_ms - self._planned_first_ms)


def _seed(request: ChatRequest, record: RequestRecord, default: int) -> int:
    given = (
        request.sampling.get("seed", request.body.get("seed")) if record.options.seed is None else record.options.seed
    )
    try:
        return default if given is None else int(str(given))
    except ValueError:
        raise ApiError(400, f"The seed must be a whole number; got {given!r:.40}.") from None
