"""Turns replayed with something changed."""

from typing import NamedTuple

from pydantic import Field
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Span, Turn
from tokenpace.emulator.timing.profile import DEFAULT_PROMPT_TOKENS, Profile
from tokenpace.emulator.turns.calls import MAX_CALL_TOKENS, NO_PREFILL, Retimed, TurnCall, call_of, retime
from tokenpace.emulator.turns.replay import replay
from tokenpace.emulator.turns.speech import first_speech
from tokenpace.emulator.turns.tree import TOOL_KINDS, Tree
from tokenpace.emulator.validation import Settings, Text

_UNKNOWN_PREFILL = "What a cache saves is unknown for a call with no TTFT, unless a profile times it."
_UNCOUNTED = "Model calls that failed or have no usable token count keep their recorded times."


class Changes(Settings):
    profile: Profile | None = None
    parallel_tools: bool = False
    cached: bool = False
    thinking_share: float = Field(default=1, ge=0, le=1, title="The share of thinking that is kept")
    progress: Text = ""


class ChangedTurns(NamedTuple):
    trace: Trace
    notes: list[str]
    """What had to be assumed, and what could not be changed."""


def what_if(trace: Trace, changes: Changes) -> ChangedTurns:
    runs = trace.runs_by_id()
    retimer = _Retimer(changes)
    turns = []
    for number, turn in enumerate(trace.turns):
        tree = Tree(turn)
        calls = {}
        for index, span in sorted(enumerate(turn.spans), key=lambda each: each[1].start_ms):
            if span.kind != "llm":
                continue
            if span.run not in runs:
                retimer.note_uncounted()
            elif retimed := retimer.retimed(call_of(tree, index, runs[span.run]), span, turn.conversation, number):
                calls[index] = retimed
        replayed = replay(turn, tree, {index: call.times for index, call in calls.items()}, changes.parallel_tools)
        for index, call in calls.items():
            span = replayed.spans[index]
            runs[call.run.id] = _restarted(call.run, span.start_ms - turn.spans[index].start_ms)
            if span.thinking_tokens:
                span.thinking_tokens = call.thinking_tokens
            if changes.profile:
                span.name = changes.profile.name
        turns.append(_with_progress(replayed, changes.progress) if changes.progress else replayed)
    if changes.progress:
        retimer.notes += _progress_notes(turns)
    if changes.parallel_tools:
        retimer.notes.append(_parallel_note(trace.turns))
    return ChangedTurns(Trace([runs[run.id] for run in trace.runs], turns), list(dict.fromkeys(retimer.notes)))


class _Seen(NamedTuple):
    turn: int
    end_ms: float
    prompt_tokens: int
    context_tokens: int


class _Retimer:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._seen: dict[tuple[str | int, str | None], _Seen] = {}
        self._extrapolated = False
        self.notes: list[str] = []

    def retimed(self, call: TurnCall, span: Span, conversation: str | None, turn: int) -> Retimed | None:
        """None if the call keeps its recorded time."""
        run = call.run
        profile = self._changes.profile
        if run.status != "complete" or not 0 < call.tokens <= MAX_CALL_TOKENS:
            self.note_uncounted()
            return None
        cached_tokens = min(run.cached_tokens or 0, call.prompt_tokens)
        if self._changes.cached:
            cached_tokens = max(cached_tokens, self._prefix_tokens(call, span, conversation, turn))
        thinking_tokens = round(call.thinking_tokens * self._changes.thinking_share)
        reads_less = cached_tokens > (run.cached_tokens or 0)
        thinks_less = thinking_tokens < call.thinking_tokens
        if profile:
            self._note_profile(call, profile, reads_less)
        elif call.has_profile:
            if reads_less and not call.own_profile().prefill_tps:
                self.notes.append(NO_PREFILL)
        elif run.metrics.ttft_ms is None:
            if reads_less:
                self.notes.append(_UNKNOWN_PREFILL)
            if thinks_less:
                self.notes.append("With no TTFT, a call is assumed to write all along, which favours less thinking.")
            cached_tokens = run.cached_tokens or 0
            reads_less = False
        elif reads_less:
            self.notes.append("All of a recorded wait is put down to reading the prompt, which favours a cache.")
        if not (profile or reads_less or thinks_less):
            return None
        return retime(call, profile, cached_tokens, thinking_tokens)

    def note_uncounted(self) -> None:
        if self._changes.profile or self._changes.cached or self._changes.thinking_share < 1:
            self.notes.append(_UNCOUNTED)

    def _note_profile(self, call: TurnCall, profile: Profile, reads_less: bool) -> None:
        if call.run.prompt_tokens is None:
            self.notes.append(f"A prompt of unknown length is assumed to have {DEFAULT_PROMPT_TOKENS} tokens.")
        if profile.thinking_tokens or profile.tool_calls:
            self.notes.append("The turn's own thinking and tools are kept, and the profile's are not added.")
        if profile.voice:
            self.notes.append("Only the model calls are timed again, so the profile's voice budget is not used.")
        if reads_less and not profile.prefill_tps:
            self.notes.append(NO_PREFILL)
        if not self._extrapolated and (warnings := profile.extrapolations(call.prompt_tokens)):
            self._extrapolated = True
            self.notes += warnings

    def _prefix_tokens(self, call: TurnCall, span: Span, conversation: str | None, turn: int) -> int:
        """What the model's last call read and wrote, if that had ended and this prompt is long enough to hold it."""
        prompt_tokens = call.run.prompt_tokens or 0
        if not call.has_profile:
            self.notes.append("A cache is assumed to hold what the model's previous call read and wrote, and no more.")
        key = (conversation or turn, call.run.model)
        last = self._seen.get(key)
        self._seen[key] = _Seen(turn, span.end_ms, prompt_tokens, prompt_tokens + call.tokens - call.thinking_tokens)
        if not last or last.prompt_tokens > prompt_tokens or (last.turn == turn and last.end_ms > span.start_ms + 1):
            return 0
        return max(0, min(last.context_tokens, prompt_tokens - 1))


def _restarted(run: Run, later_ms: float) -> Run:
    if run.started_at_ms is None:
        return run
    return run.model_copy(update={"started_at_ms": run.started_at_ms + later_ms})


def _tool_count(turn: Turn) -> int:
    return sum(span.kind in TOOL_KINDS for span in turn.spans)


def _parallel_note(turns: list[Turn]) -> str:
    """What the change assumes, or else why it saves nothing."""
    several = [turn for turn in turns if _tool_count(turn) > 1]
    if not several:
        return "Tools in parallel save nothing here, since no turn has two tools."
    if any(replay(turn, Tree(turn), {}, parallel_tools=True).total_ms < turn.total_ms - 1e-3 for turn in several):
        return "Tools with no model call between them are assumed not to need each other's results."
    return (
        "Tools in parallel save nothing here: they already run together, or a model call comes between them, "
        "or they belong to different steps of the trace."
    )


def _progress_notes(turns: list[Turn]) -> list[str]:
    notes = []
    if not all(map(_tool_count, turns)):
        notes.append("A progress message appears when a tool starts, so a turn with no tools gets none.")
    if any(_tool_count(turn) and first_speech(turn) is not None for turn in turns):
        notes.append("In a spoken turn, a progress message is synthesised, and is said only if nothing has been yet.")
    return notes


def _with_progress(turn: Turn, words: str) -> Turn:
    """It begins when the first tool starts, since only then does an app know that there is work to report."""
    tools = [(span.start_ms, index) for index, span in enumerate(turn.spans) if span.kind in TOOL_KINDS]
    if not tools:
        return turn
    start_ms, first = min(tools)
    spans = list(turn.spans)
    speech = first_speech(turn)
    if speech is None:
        spans[first] = spans[first].model_copy(update={"words": words, "output_ms": start_ms})
    elif (heard_ms := start_ms + speech.lag_ms) < speech.heard_ms:
        said = Span(kind="tts", name="progress message", start_ms=start_ms, end_ms=heard_ms, parent=first)
        spans.append(said.model_copy(update={"words": words, "output_ms": heard_ms}))
    return turn.model_copy(update={"spans": spans})
