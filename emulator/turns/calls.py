"""One model call of a turn: what its record says of its speed, and how it would go under other conditions."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.records.turn import Span
from tokenpace.emulator.timing.profile import DEFAULT_PROMPT_TOKENS, Profile
from tokenpace.emulator.timing.simulation import Arrival, times_of
from tokenpace.emulator.turns.tree import Tree, slack_ms
from tokenpace.emulator.validation import validate

MAX_CALL_TOKENS = 1_000_000
NO_PREFILL = "The profile's wait does not depend on the prompt's length, so neither context nor a cache changes it."
_MIN_STEP_MS = 0.01


@dataclass(frozen=True)
class TurnCall:
    run: Run
    thinking_tokens: int
    busy_ms: float
    """Until the model had finished writing. A call may stay open for longer, while its tools run."""
    times_its_answer: bool
    """The run says when its answer began. Otherwise that is inferred from the count of thinking tokens."""

    @property
    def tokens(self) -> int:
        return self.run.metrics.output_tokens

    @property
    def prompt_tokens(self) -> int:
        return DEFAULT_PROMPT_TOKENS if self.run.prompt_tokens is None else self.run.prompt_tokens

    @property
    def has_profile(self) -> bool:
        return self.run.origin == "emulated" and "profile" in self.run.settings

    @property
    def answer_ms(self) -> float:
        """When its answer began. With no TTFT, nothing is known to have been shown before its end."""
        metrics = self.run.metrics
        if metrics.ttft_ms is None:
            return self.busy_ms
        if self.times_its_answer:
            return self.busy_ms if metrics.first_answer_ms is None else metrics.first_answer_ms
        wait_ms, step_ms = self.wait_and_step_ms()
        return wait_ms + self.thinking_tokens * step_ms

    def own_profile(self) -> Profile:
        """The one it was emulated under. For a recorded call, the whole wait is put down to reading the prompt."""
        if self.has_profile:
            return validate(Profile, self.run.settings["profile"], "A run's profile")
        wait_ms, step_ms = self.wait_and_step_ms()
        tokens_per_s = 1000 / max(step_ms, _MIN_STEP_MS)
        tokens_read = self.prompt_tokens - (self.run.cached_tokens or 0)
        if wait_ms > 0 and tokens_read > 0:
            return Profile.model_construct(
                ttft_ms=0, prefill_tps=1000 * tokens_read / wait_ms, tokens_per_s=tokens_per_s
            )
        return Profile.model_construct(ttft_ms=wait_ms, tokens_per_s=tokens_per_s)

    def wait_and_step_ms(self) -> tuple[float, float]:
        ttft_ms = self.run.metrics.ttft_ms
        if ttft_ms is None:
            step_ms = self.busy_ms / max(self.tokens, 1)
            return step_ms, step_ms
        writing_ms = max(self.busy_ms - ttft_ms, 0)
        # Thinking that was not streamed came before the first token, if at the answer's pace it fits there.
        answer_step_ms = writing_ms / max(self.tokens - self.thinking_tokens - 1, 1)
        hidden_ms = self.thinking_tokens * answer_step_ms
        if not self.times_its_answer and hidden_ms <= ttft_ms:
            return ttft_ms - hidden_ms, answer_step_ms
        return ttft_ms, writing_ms / max(self.tokens - 1, 1)


def call_of(tree: Tree, index: int, run: Run) -> TurnCall:
    span = tree.spans[index]
    thinking = span.thinking_tokens or run.thinking_tokens
    held = held_tools(tree, index)
    busy_ms = min(tree.spans[tool].start_ms for tool in held) - span.start_ms if held else span.duration_ms
    return TurnCall(
        run,
        thinking_tokens=min(thinking, max(run.metrics.output_tokens - 1, 0)),
        busy_ms=max(busy_ms, run.metrics.ttft_ms or 0),
        # The totals of a call that stayed open include its tools' time.
        times_its_answer=bool(run.events or (run.thinking_tokens and not held)),
    )


def held_tools(tree: Tree, call: int) -> list[int]:
    """The tools that a call stayed open for, as it does in the Vercel AI SDK."""
    tools = [child for child in tree.contained(call) if tree.is_tool_of_call(child)]
    return tools if any(ends_with(tree.spans[call], tree.spans[tool].end_ms) for tool in tools) else []


def ends_with(call: Span, tool_end_ms: float) -> bool:
    return 0 <= call.end_ms - tool_end_ms <= slack_ms(call)


class TimeMap:
    """From some moments of a span as they were recorded and as they fall now. Both count from its start."""

    def __init__(self, moments: Sequence[tuple[float, float]]) -> None:
        # The start comes just before zero, so that a first token at 0 ms is a moment of its own.
        self.before_ms = [-1e-3, *(before for before, _ in moments)]
        self.after_ms = [0, *(after for _, after in moments)]

    def moved(self, t_ms: float) -> float:
        """Where any recorded moment now falls."""
        index = bisect_left(self.before_ms, t_ms - 1e-4)
        if index == 0:
            return t_ms
        if index == len(self.before_ms):
            return self.after_ms[-1] + t_ms - self.before_ms[-1]
        share = min((t_ms - self.before_ms[index - 1]) / (self.before_ms[index] - self.before_ms[index - 1]), 1)
        return self.after_ms[index - 1] + share * (self.after_ms[index] - self.after_ms[index - 1])


class Retimed(NamedTuple):
    run: Run
    thinking_tokens: int
    times: TimeMap


def retime(call: TurnCall, profile: Profile | None, cached_tokens: int, thinking_tokens: int) -> Retimed:
    """The same answer under `profile`, or at the call's own speed."""
    run = call.run
    dropped = call.thinking_tokens - thinking_tokens
    tokens = call.tokens - dropped
    own = call.own_profile()
    kept = {"thinking_tokens": thinking_tokens, "tool_calls": own.tool_calls, "tool_pause_ms": own.tool_pause_ms}
    timing = (profile or own).model_copy(update=kept)
    seed = run.settings.get("seed")
    if not call.has_profile or not isinstance(seed, int):
        seed = None
    arrival = Arrival(tokens, call.prompt_tokens, cached_tokens, seed=seed or 0, typical=seed is None)
    if call.has_profile:
        arrival = arrival._replace(concurrency=run.concurrency or 1)
    times = times_of(arrival, timing)

    changed: dict[str, Any] = {"cached_tokens": cached_tokens, "notes": []}
    if profile:
        changed |= {"model": profile.name, "profile_name": profile.name, "models": [], "precision": None}
        changed["settings"] = {"profile": timing.as_setting(), "seed": seed}
    if run.events:
        moves = _moved_events(run.events, times, thinking_tokens)
        moments = [(before_ms, event.t_ms) for before_ms, event in moves]
        changed["events"] = [event for _, event in moves]
    elif run.metrics.ttft_ms is None:
        moments = [(call.busy_ms, times[-1])]
        changed["metrics"] = Metrics(e2e_ms=times[-1], output_tokens=tokens)
    else:
        moments = [(call.answer_ms, times[thinking_tokens]), (call.busy_ms, times[-1])]
        changed["metrics"] = Metrics.from_totals(times[0], times[-1], tokens, times[thinking_tokens])
    return Retimed(run.as_emulated(**changed), thinking_tokens, TimeMap(moments))


def _moved_events(events: list[Event], times: list[float], thinking_tokens: int) -> list[tuple[float, Event]]:
    """Each event that is kept, after its recorded time. A chunk is sent when its last token is written."""
    moves: list[tuple[float, Event]] = []
    written = 0
    for event in events:
        tokens = event.tokens
        if event.channel == "reasoning":
            tokens = min(tokens, thinking_tokens)
            thinking_tokens -= tokens
            if not tokens:
                continue
        written += tokens
        t_ms = times[min(max(written, 1), len(times)) - 1] if moves else times[0]
        moves.append((event.t_ms, event.model_copy(update={"t_ms": round(t_ms, 6), "tokens": tokens})))
    return moves
