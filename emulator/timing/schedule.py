"""One reply under a profile: its expected metrics, and its text as timed events."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from tokenpace.emulator.records.event import Channel, Delta, Event
from tokenpace.emulator.records.run import Metrics
from tokenpace.emulator.text.tokenizing import Piece
from tokenpace.emulator.text.words import whole_words
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.simulation import Arrival, queue_rounds, times_of, tool_positions


def expected_metrics(
    profile: Profile, tokens: int, prompt_tokens: int = 0, concurrency: float = 1, cached_tokens: int = 0
) -> Metrics:
    """A typical run of this many tokens, thinking included."""
    gaps = tokens - 1
    ttft_ms = profile.wait_ms(prompt_tokens - cached_tokens, concurrency, cached_tokens)
    tpot_ms = profile.step_ms(prompt_tokens + tokens / 2, concurrency) + profile.stall_rate * profile.stall_ms
    rest_ms = gaps * tpot_ms + len(tool_positions(profile, tokens)) * profile.tool_pause_ms
    if escalation := profile.escalation:
        # The large model reads everything up to its last call.
        miss = 1 - escalation.rate
        unread_tail = miss * (1 - miss**gaps) / escalation.rate if escalation.rate else gaps
        read_tokens = gaps - unread_tail
        if escalation.first_is_typically_escalated:
            ttft_ms += escalation.cost_ms(prompt_tokens)
        else:
            read_tokens += prompt_tokens * (1 - miss**gaps)
        rest_ms += gaps * escalation.rate * escalation.call_ms + read_tokens * escalation.read_ms_per_token
    ttft_ms += queue_rounds(profile, concurrency) * (ttft_ms + rest_ms)
    first_answer_ms = ttft_ms + profile.thinking_tokens * tpot_ms if tokens > profile.thinking_tokens else None
    return Metrics.from_totals(ttft_ms, ttft_ms + rest_ms, tokens, first_answer_ms)


def token_times(profile: Profile, tokens: int, seed: int = 0, **conditions: Any) -> list[float]:
    """When each token of one reply is written, in ms. `conditions` are further fields of `Arrival`."""
    return times_of(Arrival(tokens, seed=seed, **conditions), profile)


def schedule(profile: Profile, tokens: Sequence[Piece], seed: int = 0, **conditions: Any) -> list[Event]:
    """The events of one reply. `conditions` are those of `timed_deltas`."""
    events = [
        Event(
            t_ms=round(t_ms, 6), text=delta.text, tokens=delta.tokens, token_ids=delta.token_ids, channel=delta.channel
        )
        for t_ms, delta in timed_deltas(profile, tokens, seed, **conditions)
    ]
    stall_ms = profile.stall_ms if profile.stall_rate else 0
    if profile.tool_calls or stall_ms:
        _keep_words_whole(events, stall_ms)
    return events


def _keep_words_whole(events: list[Event], stall_ms: float) -> None:
    """Only text moves across a tool's pause or a stall. Every event keeps its time and its tokens."""
    answer: list[Event] = []
    pauses = []
    for event in events:
        if event.channel == "answer":
            answer.append(event)
        elif event.channel == "tool":
            pauses.append(len(answer))
    gaps_ms = [later.t_ms - earlier.t_ms for earlier, later in pairwise(answer)]
    if stall_ms and gaps_ms:
        # The schedule does not say which gaps stalled, but those stand out from the usual one.
        stalled_ms = sorted(gaps_ms)[len(gaps_ms) // 10] + stall_ms / 2
        pauses = sorted({*pauses, *(count for count, gap_ms in enumerate(gaps_ms, 1) if gap_ms >= stalled_ms)})
    for event, text in zip(answer, whole_words([event.text for event in answer], pauses), strict=True):
        event.text = text


def timed_deltas(
    profile: Profile,
    tokens: Sequence[Piece],
    seed: int = 0,
    *,
    prompt_tokens: int = 0,
    concurrency: float = 1,
    cached_tokens: int = 0,
    thoughts: Sequence[Piece] = (),
    tool_call: Sequence[Piece] = (),
) -> Iterator[tuple[float, Delta]]:
    """Each piece of the reply with its time. An empty one on the tool channel marks the start of a pause.

    The thinking phase cycles through `thoughts` for its text, and `tool_call` is written after the answer.
    """
    thinking = [
        Piece(thoughts[index % len(thoughts)].text if thoughts else "") for index in range(profile.thinking_tokens)
    ]
    total = len(thinking) + sum(piece.tokens for piece in (*tokens, *tool_call))
    times = token_times(
        profile, total, seed, prompt_tokens=prompt_tokens, cached_tokens=cached_tokens, concurrency=concurrency
    )
    pauses = sorted(tool_positions(profile, total), reverse=True)

    started = False
    chunk: list[Piece] = []
    written, chunk_end = 0, 1.0  # The first token goes out alone, so that TTFT is as set.
    phases: dict[Channel, Sequence[Piece]] = {"reasoning": thinking, "answer": tokens, "tool": tool_call}
    for channel, pieces in phases.items():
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
