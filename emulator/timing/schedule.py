"""From a profile to times. Everything here is pure: the same profile and seed give the same run."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, takewhile

from emulator.records.event import Channel, Delta, Event
from emulator.records.run import Metrics
from emulator.text.tokenizing import Piece
from emulator.timing.profile import Bursts, Escalation, Profile


def expected_metrics(
    profile: Profile, tokens: int, prompt_tokens: int = 0, concurrency: float = 1, cached_tokens: int = 0
) -> Metrics:
    """A typical run of this many tokens, thinking included."""
    gaps = tokens - 1
    ttft_ms = profile.wait_ms(prompt_tokens - cached_tokens, concurrency, cached_tokens)
    tpot_ms = profile.step_ms(prompt_tokens + tokens / 2, concurrency) + profile.stall_rate * profile.stall_ms
    rest_ms = gaps * tpot_ms + len(_tool_positions(profile, tokens)) * profile.tool_pause_ms
    if escalation := profile.escalation:
        # The large model reads everything up to its last call.
        miss = 1 - escalation.rate
        unread_tail = miss * (1 - miss**gaps) / escalation.rate if escalation.rate else gaps
        read_tokens = gaps - unread_tail
        if _first_is_typically_escalated(escalation):
            ttft_ms += escalation.cost_ms(prompt_tokens)
        else:
            read_tokens += prompt_tokens * (1 - miss**gaps)
        rest_ms += gaps * escalation.rate * escalation.call_ms + read_tokens * escalation.read_ms_per_token
    first_answer_ms = ttft_ms + profile.thinking_tokens * tpot_ms if tokens > profile.thinking_tokens else None
    return Metrics.from_totals(ttft_ms, ttft_ms + rest_ms, tokens, first_answer_ms)


def token_times(
    profile: Profile,
    tokens: int,
    seed: int = 0,
    *,
    prompt_tokens: int = 0,
    concurrency: float = 1,
    cached_tokens: int = 0,
    typical: bool = False,
    escalated: Sequence[int] | None = None,
) -> list[float]:
    """When each token is written, in ms.

    A `typical` run has no luck of its own: no spread between runs, and pauses at an even rate. `escalated` fixes the
    positions at which a routed profile calls its large model.
    """
    rng = random.Random(seed)
    shared, own = (0.0, 0.0) if typical else (rng.gauss(), rng.gauss())
    together = profile.spread_correlation
    wait_luck = math.exp(profile.ttft_spread * shared)
    pace_luck = math.exp(profile.pace_spread * (together * shared + math.sqrt(1 - together**2) * own))
    first_ms, growth_ms = profile.step_ms(prompt_tokens, concurrency), profile.context_tpot_ms / 1000
    gaps = [(first_ms + growth_ms * index) * pace_luck for index in range(1, tokens)]
    if profile.bursts and gaps:
        gaps = _in_bursts(gaps, profile.bursts, rng)
    if profile.jitter and gaps:
        # Rescaled, so that jitter moves tokens about and leaves the mean pace as set.
        jittered = [gap * math.exp(rng.gauss(0, profile.jitter)) for gap in gaps]
        scale = sum(gaps) / sum(jittered)
        gaps = [gap * scale for gap in jittered]
    gaps.insert(0, profile.wait_ms(prompt_tokens - cached_tokens, concurrency, cached_tokens) * wait_luck)

    for position in _positions(profile.stall_rate, tokens, rng, typical):
        gaps[position] += profile.stall_ms
    for position in _tool_positions(profile, tokens):
        gaps[position] += profile.tool_pause_ms
    if escalation := profile.escalation:
        if escalated is None:
            first = _first_is_typically_escalated(escalation) if typical else rng.random() < escalation.first_token_rate
            escalated = [0] * first + list(_positions(escalation.rate, tokens, rng, typical))
        read = -prompt_tokens
        for position in escalated:
            gaps[position] += escalation.cost_ms(position - read)
            read = position
    return list(accumulate(gaps))[:tokens]


def schedule(
    profile: Profile,
    tokens: Sequence[Piece],
    seed: int = 0,
    *,
    prompt_tokens: int = 0,
    concurrency: float = 1,
    thoughts: Sequence[Piece] = (),
) -> list[Event]:
    """The events of one reply. The thinking phase cycles through `thoughts` for its text."""
    planned = timed_deltas(
        profile, tokens, seed, prompt_tokens=prompt_tokens, concurrency=concurrency, thoughts=thoughts
    )
    return [
        Event(
            t_ms=round(t_ms, 6), text=delta.text, tokens=delta.tokens, token_ids=delta.token_ids, channel=delta.channel
        )
        for t_ms, delta in planned
    ]


def timed_deltas(
    profile: Profile,
    tokens: Sequence[Piece],
    seed: int = 0,
    *,
    prompt_tokens: int = 0,
    concurrency: float = 1,
    thoughts: Sequence[Piece] = (),
) -> Iterator[tuple[float, Delta]]:
    """Each piece of the reply with its time. An empty one on the tool channel marks the start of a pause."""
    thinking = [
        Piece(thoughts[index % len(thoughts)].text if thoughts else "") for index in range(profile.thinking_tokens)
    ]
    total = len(thinking) + sum(piece.tokens for piece in tokens)
    times = token_times(profile, total, seed, prompt_tokens=prompt_tokens, concurrency=concurrency)
    pauses = sorted(_tool_positions(profile, total), reverse=True)

    started = False
    chunk: list[Piece] = []
    written, chunk_end = 0, 1.0  # The first token goes out alone, so that TTFT is as set.
    phases: tuple[tuple[Channel, Sequence[Piece]], ...] = (("reasoning", thinking), ("answer", tokens))
    for channel, pieces in phases:
        for index, piece in enumerate(pieces, 1):
            chunk.append(piece)
            written += piece.tokens
            pausing = bool(pauses) and written >= pauses[-1]
            if written < chunk_end and index < len(pieces) and not pausing:
                continue
            t_ms = times[written - 1] if started else times[0]
            yield t_ms, _joined(chunk, channel)
            chunk, started = [], True
            chunk_end = written + profile.tokens_per_chunk - (written - chunk_end) % 1
            while pauses and written >= pauses[-1]:
                pauses.pop()
                yield t_ms, Delta("tool", "", 0)


def _joined(pieces: Sequence[Piece], channel: Channel) -> Delta:
    if len(pieces) == 1:
        text, tokens, token_ids = pieces[0]
        return Delta(channel, text, tokens, None, token_ids)
    return Delta(
        channel,
        text="".join([piece.text for piece in pieces]),
        tokens=sum([piece.tokens for piece in pieces]),
        token_ids=[token_id for piece in pieces for token_id in piece.token_ids or ()] or None,
    )


def _in_bursts(gaps: list[float], bursts: Bursts, rng: random.Random) -> list[float]:
    """The same total, with each step's time ahead of its first token."""
    weights: list[float] = []
    for size in rng.choices(range(1, len(bursts.shares) + 1), bursts.shares, k=len(gaps)):
        if (size := min(size, len(gaps) - len(weights))) == 0:
            break
        weights += [1 + bursts.token_cost * (size - 1), *[0] * (size - 1)]
    scale = sum(gaps) / sum(weights)
    return [weight * scale for weight in weights]


def _first_is_typically_escalated(escalation: Escalation) -> bool:
    """Escalating it makes TTFT several times longer, so a wrong yes is a far larger relative error than a wrong no."""
    return escalation.first_token_rate >= 0.8


def _positions(rate: float, tokens: int, rng: random.Random, even: bool) -> Iterator[int]:
    """Token positions after the first, at the given rate: independent, or one in each even stretch."""
    if rate and even:
        drawn = (1 + int((stretch + rng.random()) / rate) for stretch in count())
        yield from takewhile(lambda position: position < tokens, drawn)
    elif rate:
        yield from (position for position in range(1, tokens) if rng.random() < rate)


def _tool_positions(profile: Profile, tokens: int) -> list[int]:
    """The tokens that wait for a tool: evenly spaced through the answer."""
    answer = tokens - profile.thinking_tokens
    if answer < 2:
        return []
    stretch = answer / (profile.tool_calls + 1)
    return [profile.thinking_tokens + max(1, int(stretch * call)) for call in range(1, profile.tool_calls + 1)]
