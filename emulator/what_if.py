"""A routed run's decisions under other hardware: any small profile, large profile and round trip."""

from itertools import accumulate
from typing import NamedTuple

from pydantic import Field

from emulator.errors import InputError
from emulator.profiles.profile import Duration, Profile
from emulator.profiles.schedule import token_times
from emulator.runs import Event, Run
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
    input_price: float = Field(default=0, ge=0, title="The input price")
    cached_price: float = Field(default=0, ge=0, title="The cached input price")
    output_price: float = Field(default=0, ge=0, title="The output price")
    """Each for a million tokens."""


class Outcome(NamedTuple):
    run: Run
    calls: int
    bytes_sent: int
    cost: float


def what_if(run: Run, scenario: Scenario) -> dict[str, Outcome]:
    """The run's text from the small model only, routed as it was, and from the large model only."""
    events = [event for event in run.events if event.tokens]
    if not events or events[0].score is None:
        raise InputError("What-if needs a routed run, which holds the router's decisions. Generate one first.")
    prompt_tokens, price = run.prompt_tokens or 0, scenario
    small, large = (
        token_times(
            profile.changed(jitter=0, thinking_tokens=0, tool_calls=0, escalation=None),
            len(events),
            prompt_tokens=prompt_tokens,
            typical=True,
        )
        for profile in (scenario.small, scenario.large)
    )
    streamed = [t_ms + scenario.round_trip_ms for t_ms in large]
    large_cost = (prompt_tokens * price.input_price + len(events) * price.output_price) / 1e6
    return {
        "Small only": Outcome(_retimed(run, events, small, "small"), 0, 0, 0),
        "Routed": _routed(run, events, small, scenario),
        "Large only": Outcome(_retimed(run, events, streamed, "large"), 1, _request_bytes(prompt_tokens), large_cost),
    }


def break_even_ms(run: Run, scenario: Scenario) -> float | None:
    """The round trip at which routing takes as long as the large model alone. None if the distance never decides."""
    outcomes = what_if(run, scenario.changed(round_trip_ms=0))
    routed, large = outcomes["Routed"], outcomes["Large only"]
    lead_ms = (large.run.metrics.e2e_ms or 0) - (routed.run.metrics.e2e_ms or 0)
    return lead_ms / (routed.calls - 1) if routed.calls > 1 and lead_ms > 0 else None


def _routed(run: Run, events: list[Event], small_times: list[float], scenario: Scenario) -> Outcome:
    large, gaps = scenario.large, [b - a for a, b in zip([0, *small_times], small_times, strict=False)]
    calls = bytes_sent = known = 0
    cost = 0.0
    for position, event in enumerate(events):
        context = (run.prompt_tokens or 0) + position
        if event.source != "large":
            continue
        if event.small_token_id is not None:
            unread = context - known * scenario.server_caches
            # A call ends with a step of its own, however little it has to read.
            gaps[position] += scenario.round_trip_ms + max(
                large.wait_ms(unread), large.wait_ms(unread - 1) + large.step_ms(context) - large.ttft_ms
            )
            calls, bytes_sent = calls + 1, bytes_sent + _request_bytes(context)
            cost += unread * scenario.input_price + (context - unread) * scenario.cached_price
        else:  # A further token of the same call, for which the small model took no step.
            gaps[position] = large.step_ms(context)
        cost, known = cost + scenario.output_price, context
    return Outcome(_retimed(run, events, list(accumulate(gaps)), None), calls, bytes_sent, cost / 1e6)


def _request_bytes(context_tokens: int) -> int:
    return _BYTES_PER_CALL + _BYTES_PER_TOKEN * context_tokens


def _retimed(run: Run, events: list[Event], times_ms: list[float], source: str | None) -> Run:
    alone = {"source": source, "score": None} if source else {}
    timed = [
        event.model_copy(update={"t_ms": t_ms, "component_ms": None, **alone})
        for event, t_ms in zip(events, times_ms, strict=True)
    ]
    return Run(
        events=timed, prompt_tokens=run.prompt_tokens, finish_reason=run.finish_reason, model="Emulated: what if"
    )
