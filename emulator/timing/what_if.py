"""A routed or speculative run's decisions under other hardware: any small profile, large profile and round trip."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from pydantic import Field

from emulator.analysis.bursts import bursts
from emulator.errors import InputError
from emulator.records.event import Event
from emulator.records.run import Run
from emulator.timing.fit import fit
from emulator.timing.profile import Duration, Profile
from emulator.timing.schedule import token_times
from emulator.validation import Settings

# As JSON, a token id takes about this much, and a request's head and other fields the rest.
_BYTES_PER_TOKEN = 5
_BYTES_PER_CALL = 400


class Scenario(Settings):
    small: Profile
    large: Profile
    round_trip_ms: Duration = Field(default=80, title="The round trip (ms)")
    server_caches: bool = True
    """The large model then reads only what is new in each call. The whole context is sent either way."""
    cache_block_tokens: int = Field(default=1, ge=1, le=4096, title="The cache's block (tokens)")
    """A server that caches whole blocks reads the last, unfinished one again."""
    input_price: float = Field(default=0, ge=0, title="The input price")
    cached_price: float = Field(default=0, ge=0, title="The cached input price")
    output_price: float = Field(default=0, ge=0, title="The output price")
    """Each for a million tokens."""


class Outcome(NamedTuple):
    run: Run
    calls: int
    bytes_sent: int
    cost: float


class _Calls:
    """The calls of one run to the large model, and what they add up to."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.count = self.bytes_sent = self._known = 0
        self.cost = 0.0

    def call_ms(self, context: int, kept: int) -> float:
        """A call that sends `context` tokens and gets one. The server's cache is then right for the first `kept`."""
        scenario, large = self._scenario, self._scenario.large
        unread = context - (self._known - self._known % scenario.cache_block_tokens) * scenario.server_caches
        self.count, self.bytes_sent, self._known = self.count + 1, self.bytes_sent + _request_bytes(context), kept
        self.cost += unread * scenario.input_price + (context - unread) * scenario.cached_price + scenario.output_price
        # It ends with a step of its own, however little it has to read.
        last_step_ms = large.wait_ms(unread - 1) + large.step_ms(context) - large.ttft_ms
        return scenario.round_trip_ms + max(large.wait_ms(unread), last_step_ms)

    def further_token_ms(self, context: int) -> float:
        self.cost, self._known = self.cost + self._scenario.output_price, context
        return self._scenario.large.step_ms(context)


def has_decisions(run: Run) -> bool:
    return run.mode in ("routed", "speculative") and bool(run.calls)


def small_model_profile(run: Run) -> Profile:
    """The small model's speed, as far as the run shows it."""
    if run.mode != "speculative":
        return fit([run])
    # Its first draft includes reading the prompt.
    if len(steps := [burst for burst in bursts(run) if burst.events[0].small_steps]) < 2:
        raise InputError(
            "The small model hardly drafted in this run, so its speed is unknown. Choose a profile for it."
        )
    step_ms = median(burst.spent_ms("small") / (burst.events[0].small_steps or 1) for burst in steps[1:])
    ttft_ms = steps[0].spent_ms("small") - step_ms * ((steps[0].events[0].small_steps or 1) - 1)
    return Profile.checked(ttft_ms=max(ttft_ms, 0), tokens_per_s=1000 / max(step_ms, 0.001))


def what_if(run: Run, scenario: Scenario) -> dict[str, Outcome]:
    """The run's text from the small model only, from both as it was, and from the large model only."""
    if not has_decisions(run) or not (events := [event for event in run.events if event.tokens]):
        raise InputError("What-if needs a routed or speculative run, which holds its decisions. Generate one first.")
    prompt_tokens, calls = run.prompt_tokens or 0, _Calls(scenario)
    plain = {"jitter": 0, "thinking_tokens": 0, "tool_calls": 0, "escalation": None, "bursts": None}
    small, large = (
        token_times(profile.changed(**plain), len(events), prompt_tokens=prompt_tokens, typical=True)
        for profile in (scenario.small, scenario.large)
    )
    if run.mode == "speculative":
        name, gaps = "Speculative", _speculative_gaps(run, scenario.small, calls)
    else:
        name, gaps = "Routed", _routed_gaps(events, prompt_tokens, small, calls)
    both = _retimed(run, events, list(accumulate(gaps)), None)
    streamed = [t_ms + scenario.round_trip_ms for t_ms in large]
    large_cost = (prompt_tokens * scenario.input_price + len(events) * scenario.output_price) / 1e6
    return {
        "Small only": Outcome(_retimed(run, events, small, "small"), 0, 0, 0),
        name: Outcome(both, calls.count, calls.bytes_sent, calls.cost / 1e6),
        "Large only": Outcome(_retimed(run, events, streamed, "large"), 1, _request_bytes(prompt_tokens), large_cost),
    }


def break_even_ms(run: Run, scenario: Scenario) -> float | None:
    """The round trip at which both models take as long as the large one alone. None if the distance never decides."""
    _, both, large = what_if(run, scenario.changed(round_trip_ms=0)).values()
    lead_ms = (large.run.metrics.e2e_ms or 0) - (both.run.metrics.e2e_ms or 0)
    return lead_ms / (both.calls - 1) if both.calls > 1 and lead_ms > 0 else None


def _routed_gaps(events: list[Event], prompt_tokens: int, small_times: list[float], calls: _Calls) -> Iterator[float]:
    for context, (event, (before, after)) in enumerate(
        zip(events, pairwise([0, *small_times]), strict=True), prompt_tokens
    ):
        if event.source != "large":
            yield after - before
        elif event.small_token_id is not None:
            yield after - before + calls.call_ms(context, kept=context)
        else:  # A further token of the same call, for which the small model took no step.
            yield calls.further_token_ms(context)


def _speculative_gaps(run: Run, small: Profile, calls: _Calls) -> Iterator[float]:
    """The small model's steps take the small profile's time. A lookup or a head takes what it took."""
    context, small_has_read = run.prompt_tokens or 0, False
    if run.events[0].tokens:
        yield calls.call_ms(context, kept=context)
    context += 1
    for burst in bursts(run):
        steps = burst.events[0].small_steps or 0
        draft_ms = burst.spent_ms("draft") + steps * small.step_ms(context)
        if steps and not small_has_read:
            draft_ms, small_has_read = draft_ms + max(0, small.wait_ms(context) - small.step_ms(context)), True
        gaps = [draft_ms + calls.call_ms(context + burst.drafted, kept=context + burst.accepted)]
        yield from (gaps + [0] * len(burst.events))[: sum(bool(event.tokens) for event in burst.events)]
        context += len(burst.events)


def _request_bytes(context_tokens: int) -> int:
    return _BYTES_PER_CALL + _BYTES_PER_TOKEN * context_tokens


def _retimed(run: Run, events: list[Event], times_ms: list[float], source: str | None) -> Run:
    decisions = ("score", "drafter", "rejected_token_ids", "rejected_text", "small_steps")
    alone = {"source": source, **dict.fromkeys(decisions)} if source else {}
    timed = [
        event.model_copy(update={"t_ms": t_ms, "component_ms": None, **alone})
        for event, t_ms in zip(events, times_ms, strict=True)
    ]
    return Run(
        events=timed, prompt_tokens=run.prompt_tokens, finish_reason=run.finish_reason, model="Emulated: what if"
    )
