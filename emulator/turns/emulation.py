"""A written conversation and a profile become turns."""

import json
import time

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Span, Turn
from tokenpace.emulator.text.tokenizing import DEFAULT_TOKENIZER, load_splitter
from tokenpace.emulator.timing.emulation import check_conditions, emulated_run, sample_thoughts
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import schedule
from tokenpace.emulator.turns.calls import NO_PREFILL
from tokenpace.emulator.turns.conversation import Completion, Conversation, HiddenText, ScriptedTurn, Step
from tokenpace.emulator.turns.speech import first_sentence_ms, under_budget

MAX_THINKING_TOKENS = 250_000
"""In a whole conversation. Each token is an event, and a million of those take over a gigabyte."""


def emulate_conversation(
    conversation: Conversation,
    profile: Profile,
    *,
    name: str,
    cached: bool = True,
    prompt_tokens: int = 0,
    tokenizer: str = DEFAULT_TOKENIZER,
    seed: int = 0,
    concurrency: int = 1,
) -> Trace:
    """`prompt_tokens` come before all that is written. With `cached`, a call reads only what is new since the last."""
    check_conditions(prompt_tokens, concurrency)
    emulator = _Emulator(profile, cached, tokenizer, seed, concurrency)
    parts = (part for exchange in conversation.exchanges for part in exchange.parts)
    thinking_tokens = sum(emulator.thinking_tokens(part) for part in parts if isinstance(part, Completion))
    if thinking_tokens > MAX_THINKING_TOKENS:
        raise InputError(
            f"The conversation thinks for {thinking_tokens:,} tokens in all, and the limit is "
            f"{MAX_THINKING_TOKENS:,}. Shorten its thinking, or play fewer turns."
        )
    emulator.context_tokens = prompt_tokens + sum(map(emulator.count, conversation.system))
    turns = [emulator.turn(under_budget(exchange, profile.voice), name) for exchange in conversation.exchanges]
    notes = profile.extrapolations(emulator.runs[-1].prompt_tokens or 0, concurrency)
    if concurrency > 1 and not profile.depends_on_load:
        notes.append("This profile does not say how load slows a reply, so only its queue, if any, is emulated.")
    # A voice budget states its TTFT whole.
    if not profile.prefill_tps and not profile.voice:
        notes.append(NO_PREFILL)
    if profile.tool_calls:
        notes.append("The conversation's own tools are used, and the profile's tool pauses are left out.")
    if emulator.runs[0].tokens_estimated:
        notes.append(f"{tokenizer} is not cached and the Hub cannot be reached, so token counts are approximate.")
    turns[0].notes = notes
    return Trace(emulator.runs, turns)


class _Emulator:
    def __init__(self, profile: Profile, cached: bool, tokenizer: str, seed: int, concurrency: int) -> None:
        self._profile = profile
        self._cached = cached
        self._tokenizer = tokenizer
        self._splitter = load_splitter(tokenizer)
        self._seed = seed
        self._concurrency = concurrency
        self._cached_tokens = 0
        self._free_ms = 0.0
        """When the turn's next step can start. Speech goes on beside it."""
        self._turn_started_at_ms = time.time() * 1000
        self.context_tokens = 0
        self.runs: list[Run] = []

    def count(self, context: HiddenText) -> int:
        if context.tokens is not None:
            return context.tokens
        return sum(piece.tokens for piece in self._splitter.split(context.text))

    def thinking_tokens(self, completion: Completion) -> int:
        return self.count(completion.thinking) if completion.thinking else self._profile.thinking_tokens

    def turn(self, exchange: ScriptedTurn, conversation: str) -> Turn:
        self.context_tokens += self.count(exchange.message)
        spoken = any(isinstance(part, Completion) and part.speech for part in exchange.parts)
        spans: list[Span] = []
        answer = None
        self._free_ms = 0.0
        for part in exchange.parts:
            if isinstance(part, Step):
                self._add_step(spans, part, spoken)
                continue
            index = len(spans)
            start_ms = self._free_ms
            run = self._call(part, start_ms)
            end_ms = self._free_ms = start_ms + run.events[-1].t_ms
            spans.append(Span(kind="llm", name=self._profile.name, start_ms=start_ms, end_ms=end_ms, run=run.id))
            if part.speech:
                _add_speech(spans, part.speech, start_ms + first_sentence_ms(run))
                answer = len(spans) - 1
            elif part.text and not spoken:
                spans[index].output_ms = start_ms + (run.metrics.first_answer_ms or 0)
                answer = index
            for tool in part.tools:
                self._add_step(spans, tool, spoken)
        total_ms = max(span.end_ms for span in spans)
        self._turn_started_at_ms += total_ms
        name = exchange.message.text
        return Turn(total_ms=total_ms, spans=spans, name=name, conversation=conversation, answer=answer, written=True)

    def _add_step(self, spans: list[Span], step: Step, spoken: bool) -> None:
        start_ms = spans[-1].start_ms if step.parallel else self._free_ms
        span = Span(kind=step.kind, name=step.name, start_ms=start_ms, end_ms=start_ms + step.ms)
        span.words = step.words or None
        if step.words and not spoken:
            span.output_ms = start_ms
        spans.append(span)
        self._free_ms = max(self._free_ms, span.end_ms)
        self.context_tokens += self.count(step.result)

    def _call(self, completion: Completion, start_ms: float) -> Run:
        thinking = completion.thinking
        thinking_tokens = self.thinking_tokens(completion)
        profile = self._profile.changed(thinking_tokens=thinking_tokens, tool_calls=0)
        calls = [{"name": tool.name, "arguments": tool.arguments or {}} for tool in completion.tools]
        cached_tokens = min(self._cached_tokens, max(self.context_tokens - 1, 0))
        seed = self._seed + len(self.runs)
        events = schedule(
            profile,
            self._splitter.split(completion.text),
            seed,
            prompt_tokens=self.context_tokens,
            cached_tokens=cached_tokens,
            concurrency=self._concurrency,
            thoughts=self._splitter.split(thinking.text) if thinking and thinking.text else sample_thoughts(),
            tool_call=self._splitter.split("\n".join(json.dumps(call, ensure_ascii=False) for call in calls)),
        )
        run = emulated_run(
            events,
            profile,
            self._tokenizer,
            seed,
            self._concurrency,
            started_at_ms=self._turn_started_at_ms + start_ms,
            finish_reason="tool_calls" if calls else "stop",
            prompt_tokens=self.context_tokens,
            cached_tokens=cached_tokens,
            tokens_estimated=self._splitter.approximate,
        )
        self.runs.append(run)
        # Thinking is not sent back to the model.
        self.context_tokens += run.metrics.output_tokens - thinking_tokens
        if self._cached:
            self._cached_tokens = self.context_tokens
        return run


def _add_speech(spans: list[Span], steps: list[Step], start_ms: float) -> None:
    """The synthesis is a child of the last span, which is its model call, and the waits are children of that."""
    call = len(spans) - 1
    for step in steps:
        parent = call if step.kind == "tts" else call + 1
        spans.append(Span(kind=step.kind, name=step.name, start_ms=start_ms, end_ms=start_ms + step.ms, parent=parent))
        start_ms += step.ms
    spans[-1].output_ms = start_ms
