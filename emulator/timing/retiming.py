"""A run's decisions under other hardware: any speed for each model, and any round trip between them."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.call import ModelCall, Role
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.timing.costs import Duration
from tokenpace.emulator.timing.distant_cascade import distant_calls, is_local_cascade
from tokenpace.emulator.timing.model_speeds import speed_of
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.simulation import Arrival, times_of
from tokenpace.emulator.timing.twin import arrival_of, retimed
from tokenpace.emulator.validation import Settings

# As JSON, a token id takes about this much, and a request's head and other fields the rest.
_BYTES_PER_TOKEN = 5
_BYTES_PER_CALL = 400
_NEXT_DOOR_MS = 1e-6
"""On a server, where a cascade checks less often, but at no distance."""


class Scenario(Settings):
    small: Profile | list[Run] | None = None
    large: Profile | list[Run] | None = None
    """Where each model's speed comes from. None: as it ran."""
    round_trip_ms: Duration = Field(default=80, title="The round trip (ms)")
    server_caches: bool = True
    """The large model then reads only what is new in each call. The whole context is sent either way."""
    cache_block_tokens: int = Field(default=1, ge=1, le=4096, title="The cache's block (tokens)")
    """A server that caches whole blocks reads the last, unfinished one again."""
    input_price: float = Field(default=0, ge=0, title="The input price")
    cached_price: float | None = Field(default=None, ge=0, title="The cached input price")
    output_price: float = Field(default=0, ge=0, title="The output price")
    """Each for a million tokens. Cached input costs what other input does, unless it has a price of its own."""

    @property
    def has_prices(self) -> bool:
        return bool(self.input_price or self.cached_price or self.output_price)


class Prediction(NamedTuple):
    run: Run
    calls: int = 0
    """To the large model."""
    bytes_sent: int = 0
    cost: float = 0

    @property
    def e2e_ms(self) -> float:
        return self.run.metrics.e2e_ms or 0


class Predictions(NamedTuple):
    """The run's text from the small model only, from both as it was, and from the large model only."""

    small: Prediction | None
    """None where a lookup or a head drafted, and no speed is given for a small model."""
    both: Prediction
    large: Prediction

    def listed(self) -> list[Prediction]:
        return [each for each in self if each]


def what_if(run: Run, scenario: Scenario) -> Predictions:
    if not run.has_decisions:
        raise InputError(
            "What-if needs a routed, cascade or speculative run, which holds its decisions. Generate one first."
        )
    arrival = arrival_of(run)._replace(concurrency=1, speeds=model_speeds(run, scenario))
    calls = _moved_calls(run, scenario)
    both = _emulated(run, times_of(arrival._replace(calls=calls), Profile()), None)
    large_calls = [call for call in calls if call.model == "large"]
    whole_reply = ModelCall(model="large", position=0, tokens_read=arrival.prompt_tokens, tokens_written=arrival.tokens)
    streamed = [t_ms + scenario.round_trip_ms for t_ms in _times_alone("large", arrival)]
    return Predictions(
        Prediction(_emulated(run, _times_alone("small", arrival), "small")) if "small" in arrival.speeds else None,
        _priced(both, large_calls, scenario),
        _priced(_emulated(run, streamed, "large"), [whole_reply], scenario),
    )


def model_speeds(run: Run, scenario: Scenario) -> dict[Role, Profile]:
    given: dict[Role, Profile | list[Run] | None] = {"small": scenario.small, "large": scenario.large}
    has_small = run.calls_to("small") or any(model.role == "small" and model.step_ms for model in run.models)
    if scenario.small is None and not has_small:
        del given["small"]
    return {role: speed_of(role, [run] if source is None else source) for role, source in given.items()}


def break_even_ms(run: Run, scenario: Scenario) -> float | None:
    """The round trip at which both models take as long as the large one alone. None if the distance never decides."""
    _, both, large = what_if(run, scenario.changed(round_trip_ms=_NEXT_DOOR_MS))
    lead_ms = large.e2e_ms - both.e2e_ms
    return lead_ms / (both.calls - 1) if both.calls > 1 and lead_ms > 0 else None


def _moved_calls(run: Run, scenario: Scenario) -> list[ModelCall]:
    """The run's calls without their times, and with the large model behind the scenario's network and cache."""
    # A lookup or a head takes what it took. Speeds that are fitted on this run already include that.
    draft_ms = {}
    if scenario.large:
        draft_ms = dict(enumerate((event.component_ms or {}).get("draft", 0) for event in run.token_events))
    calls = []
    for call in distant_calls(run) if scenario.round_trip_ms and is_local_cascade(run) else run.calls:
        changes: dict[str, float] = {"ms": 0, "network_ms": 0}
        if call.model == "large":
            context_tokens = call.context_tokens(run.prompt_tokens)
            cached = max(0, context_tokens - call.tokens_read) if scenario.server_caches else 0
            changes["tokens_read"] = context_tokens - cached + cached % scenario.cache_block_tokens
            changes["network_ms"] = scenario.round_trip_ms
            changes["ms"] = draft_ms.get(call.position, 0)
        calls.append(call.model_copy(update=changes))
    return calls


def _times_alone(role: Role, arrival: Arrival) -> list[float]:
    speed = arrival.speeds[role]
    if not speed.call_costs:
        return times_of(arrival._replace(typical=True), speed)
    calls = [
        ModelCall(model=role, position=position, tokens_read=1 if position else arrival.prompt_tokens)
        for position in range(arrival.tokens)
    ]
    times_ms = times_of(arrival._replace(calls=calls), Profile())
    # A server streams a whole reply in one call, so its tokens come a step apart, and not a call apart.
    step_ms = speed.call_costs[role].step_ms
    return [times_ms[0] + step_ms * position for position in range(arrival.tokens)] if step_ms else times_ms


def _priced(run: Run, calls: Sequence[ModelCall], scenario: Scenario) -> Prediction:
    sent = sum(call.context_tokens(run.prompt_tokens) for call in calls)
    read = sum(call.tokens_read for call in calls)
    written = sum(call.steps for call in calls)
    cached_price = scenario.input_price if scenario.cached_price is None else scenario.cached_price
    cost = read * scenario.input_price + (sent - read) * cached_price + written * scenario.output_price
    return Prediction(run, len(calls), _BYTES_PER_CALL * len(calls) + _BYTES_PER_TOKEN * sent, cost / 1e6)


def _emulated(run: Run, times_ms: Sequence[float], alone: Role | None) -> Run:
    events = retimed(run.token_events, times_ms, keep_decisions=not alone)
    for event in events:
        event.source = alone or event.source
    return Run(
        origin="emulated",
        mode=alone or run.mode,
        events=events,
        prompt_tokens=run.prompt_tokens,
        finish_reason=run.finish_reason,
        profile_name=f"{alone.title()} only" if alone else str(run.mode).title(),
    )
