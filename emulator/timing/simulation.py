"""The one model of time: arrivals and a profile go in, and the time of every token comes out.

It is pure, so the same seeds give the same times. The emulator, the twin, what-if and the mock all call it.
"""

import heapq
import math
import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, count, takewhile
from typing import NamedTuple

from tokenpace.emulator.records.call import ModelCall, Role
from tokenpace.emulator.timing.costs import Bursts, Escalation
from tokenpace.emulator.timing.profile import Profile


class Arrival(NamedTuple):
    """One request, with the length of the reply that it will get."""

    tokens: int
    prompt_tokens: int = 0
    cached_tokens: int = 0
    at_ms: float = 0
    seed: int = 0
    typical: bool = False
    """A typical reply has no luck of its own: no spread between runs, and pauses at an even rate."""
    concurrency: float = 1
    """For a request that is simulated alone: how many, itself included, are always in flight."""
    calls: Sequence[ModelCall] | None = None
    """The model calls that write the reply, if they are known. Any time that a call states is added to its cost."""
    speeds: Mapping[Role, Profile] = {}
    """Profiles that time one model's calls, in place of the main one."""


class TokenTimes(NamedTuple):
    """Counted from the request's own arrival."""

    times_ms: list[float]
    queue_ms: float = 0


def simulate(arrivals: Sequence[Arrival], profile: Profile) -> list[TokenTimes]:
    """Requests beyond the profile's capacity wait their turn."""
    if len(arrivals) == 1:
        return [_in_steady_load(arrivals[0], profile)]
    return _together(arrivals, profile)


def times_of(arrival: Arrival, profile: Profile) -> list[float]:
    return simulate([arrival], profile)[0].times_ms


def load_delay_ms(profile: Profile, in_flight: float, first_token: bool) -> float:
    """What the requests in flight add to one token of a lone request's schedule."""
    if first_token:
        return profile.wait_ms(0, in_flight) - profile.wait_ms(0)
    return profile.step_ms(0, in_flight) - profile.step_ms(0)


def queue_rounds(profile: Profile, concurrency: float) -> float:
    """How many replies long the queue is, when each of `concurrency` users asks again as soon as they are answered."""
    return max(0, concurrency / profile.capacity - 1) if profile.capacity else 0


def tool_positions(profile: Profile, tokens: int) -> list[int]:
    """The tokens that wait for a tool: evenly spaced through the answer."""
    answer = tokens - profile.thinking_tokens
    if answer < 2:
        return []
    stretch = answer / (profile.tool_calls + 1)
    return [profile.thinking_tokens + max(1, int(stretch * call)) for call in range(1, profile.tool_calls + 1)]


def _in_steady_load(arrival: Arrival, profile: Profile) -> TokenTimes:
    gaps = _gaps(arrival, profile)
    queue_ms = queue_rounds(profile, arrival.concurrency) * sum(gaps)
    gaps[0] += queue_ms
    return TokenTimes(list(accumulate(gaps))[: arrival.tokens], queue_ms)


def _together(arrivals: Sequence[Arrival], profile: Profile) -> list[TokenTimes]:
    """Each token is delayed by the load that it meets when it falls due, as the mock does it in real time."""
    gaps = [_gaps(arrival._replace(concurrency=1), profile) for arrival in arrivals]
    times: list[list[float]] = [[] for _ in arrivals]
    queue_ms = [0.0] * len(arrivals)
    # An entry is a time, what then happens, and to which request. A reply that ends makes room before one arrives.
    token_sent, arrives, token_due = range(3)
    agenda = [(arrival.at_ms, arrives, index) for index, arrival in enumerate(arrivals)]
    heapq.heapify(agenda)
    waiting: deque[int] = deque()
    served = 0
    while agenda:
        now_ms, happening, index = heapq.heappop(agenda)
        written = len(times[index])
        if happening == arrives:
            waiting.append(index)
        elif happening == token_due:
            delay_ms = load_delay_ms(profile, served, first_token=not written)
            heapq.heappush(agenda, (now_ms + max(delay_ms, -gaps[index][written]), token_sent, index))
        else:
            times[index].append(now_ms - arrivals[index].at_ms)
            if written + 1 < len(gaps[index]):
                heapq.heappush(agenda, (now_ms + gaps[index][written + 1], token_due, index))
            else:
                served -= 1
        while waiting and served < (profile.capacity or len(arrivals)):
            admitted = waiting.popleft()
            served += 1
            queue_ms[admitted] = max(0, now_ms - arrivals[admitted].at_ms)
            heapq.heappush(agenda, (now_ms + gaps[admitted][0], token_due, admitted))
    return list(map(TokenTimes, times, queue_ms))


def _gaps(arrival: Arrival, profile: Profile) -> list[float]:
    """The time before each token, the first included."""
    if arrival.calls is None:
        return _drawn_gaps(arrival, profile)
    gaps = [0.0] * max(arrival.tokens, 1)
    for call in arrival.calls:
        cost_ms = arrival.speeds.get(call.model, profile).call_ms(call, call.context_tokens(arrival.prompt_tokens))
        gaps[min(call.position, len(gaps) - 1)] += cost_ms + call.ms + call.network_ms
    slowdown = profile.step_ms(arrival.prompt_tokens, arrival.concurrency) / profile.step_ms(arrival.prompt_tokens)
    return [gap * slowdown for gap in gaps]


def _drawn_gaps(arrival: Arrival, profile: Profile) -> list[float]:
    """Draws are made in a fixed order, and only for terms that are set, so an older profile keeps its schedules."""
    rng = random.Random(arrival.seed)
    wait_normal, own_normal = (0.0, 0.0) if arrival.typical else (rng.gauss(), rng.gauss())
    correlation = profile.spread_correlation
    pace_normal = correlation * wait_normal + math.sqrt(1 - correlation**2) * own_normal
    pace_factor = math.exp(profile.pace_spread * pace_normal)
    first_ms = profile.step_ms(arrival.prompt_tokens, arrival.concurrency)
    growth_ms = profile.context_tpot_ms / 1000
    gaps = [(first_ms + growth_ms * index) * pace_factor for index in range(1, arrival.tokens)]
    if profile.bursts and gaps:
        gaps = _in_bursts(gaps, profile.bursts, rng)
    if profile.jitter and gaps:
        # Rescaled, so that jitter moves tokens about and leaves the mean pace as set.
        jittered = [gap * math.exp(rng.gauss(0, profile.jitter)) for gap in gaps]
        scale = sum(gaps) / sum(jittered)
        gaps = [gap * scale for gap in jittered]
    wait_ms = profile.wait_ms(arrival.prompt_tokens - arrival.cached_tokens, arrival.concurrency, arrival.cached_tokens)
    gaps.insert(0, wait_ms * math.exp(profile.ttft_spread * wait_normal))

    for position in _positions(profile.stall_rate, arrival, rng):
        gaps[position] += profile.stall_ms
    for position in tool_positions(profile, arrival.tokens):
        gaps[position] += profile.tool_pause_ms
    if escalation := profile.escalation:
        cost_factor = math.exp(escalation.cost_spread * pace_normal)
        read_up_to = -arrival.prompt_tokens
        for position in _escalated_positions(escalation, arrival, rng):
            gaps[position] += escalation.cost_ms(position - read_up_to) * cost_factor
            read_up_to = position
    return gaps


def _escalated_positions(escalation: Escalation, arrival: Arrival, rng: random.Random) -> list[int]:
    rate = escalation.rate
    if arrival.typical:
        first_is_escalated = escalation.first_is_typically_escalated
    else:
        luck = rng.random()
        if escalation.rate_spread > 1e-6 and 1e-6 < rate < 1:
            concentration = 1 / escalation.rate_spread - 1
            rate = rng.betavariate(rate * concentration, (1 - rate) * concentration)
        first_is_escalated = luck < escalation.first_token_chance(rate)
    later = list(_positions(rate, arrival, rng))
    return [0, *later] if first_is_escalated else later


def _in_bursts(gaps: list[float], bursts: Bursts, rng: random.Random) -> list[float]:
    """The same total, with each step's time ahead of its first token."""
    weights: list[float] = []
    for size in rng.choices(range(1, len(bursts.shares) + 1), bursts.shares, k=len(gaps)):
        if (size := min(size, len(gaps) - len(weights))) == 0:
            break
        weights += [1 + bursts.token_cost * (size - 1), *[0] * (size - 1)]
    scale = sum(gaps) / sum(weights)
    return [weight * scale for weight in weights]


def _positions(rate: float, arrival: Arrival, rng: random.Random) -> Iterator[int]:
    """Token positions after the first, at the given rate: independent, or for a typical reply one in each stretch."""
    if rate and arrival.typical:
        drawn = (1 + (stretch + rng.random()) / rate for stretch in count())
        yield from map(int, takewhile(lambda position: position < arrival.tokens, drawn))
    elif rate:
        yield from (position for position in range(1, arrival.tokens) if rng.random() < rate)
