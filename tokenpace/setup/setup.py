"""Everything that the Emulate tab plays: a text or some turns, and up to four lanes that each deliver it their way."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field, field_validator

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.estimates.request import EstimateRequest
from tokenpace.emulator.judging.fixes import REMEDIES
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace, as_turn
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.records.upgrade import StoredRun
from tokenpace.emulator.text.tokenizing import DEFAULT_TOKENIZER
from tokenpace.emulator.timing.costs import Duration, Rate
from tokenpace.emulator.timing.emulation import emulate, sample_text
from tokenpace.emulator.timing.profile import DEFAULT_PROMPT_TOKENS, MAX_PROMPT_TOKENS, Profile
from tokenpace.emulator.turns.changes import Changes, what_if
from tokenpace.emulator.turns.conversation import Completion, Conversation, parse_conversation
from tokenpace.emulator.turns.emulation import emulate_conversation
from tokenpace.emulator.validation import Settings, Text, validate
from tokenpace.setup.display import DisplayPolicy, Look, without_retired_settings

MAX_LANES = 4
MAX_TURNS = 100
MAX_PEOPLE = 1000
LANE_LETTERS = "ABCD"

_REMEDIES = {remedy.name: remedy for remedy in REMEDIES}


class SpeedRange(Settings):
    """An estimate's 10 to 90% band."""

    ttft_ms: tuple[Duration, Duration]
    tokens_per_s: tuple[Rate, Rate]


class Label(Settings):
    """What a lane says of itself, beside the times that it plays."""

    name: Text = Field(default="", max_length=60, title="Lane name")
    nickname: Text = Field(default="", max_length=1000)
    """A name that the page gave it, which goes when the lane is changed."""
    warning: Text = Field(default="", max_length=100)
    caption: Text = Field(default="", max_length=2000)
    band: SpeedRange | None = None
    prompt: Text | None = Field(default=None, max_length=10_000)
    """In place of the look's question."""


class LaneSetup(Settings):
    profile: Profile = Profile()
    prompt_tokens: int = Field(default=DEFAULT_PROMPT_TOKENS, ge=0, le=MAX_PROMPT_TOKENS, title="Prompt tokens")
    policy: DisplayPolicy = DisplayPolicy()
    run: StoredRun | None = None
    """A recorded run to replay, in place of the profile and the text."""
    people: int = Field(default=1, ge=1, le=MAX_PEOPLE, title="People using it at once")
    slots: int | None = Field(default=None, ge=1, le=MAX_PEOPLE, title="Served at once")
    """In place of the profile's own capacity."""
    hardware: EstimateRequest | None = None
    """What the profile was estimated from."""
    label: Label = Label()
    prefix_cache: bool = True
    """In a written conversation, a call reads only what is new. A recording's cache is one of its `changes`."""
    changes: Changes = Changes()
    """What it does to the turns of a conversation or a recording."""
    retimed: bool = False
    """A recording's model calls are timed by the profile, and not as they were recorded."""
    fixes: tuple[str, ...] = Field(default=(), max_length=12, title="The list of fixes")
    """The names of a verdict's remedies, applied in turn to all that the lane would otherwise play."""

    @field_validator("fixes")
    @classmethod
    def _are_remedies(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := set(names) - _REMEDIES.keys():
            raise ValueError(f"There is no fix {min(unknown)!r:.60}. The fixes: {', '.join(_REMEDIES)}.")
        return names

    def fixed(self, trace: Trace) -> Trace:
        for name in self.fixes:
            trace, _ = _REMEDIES[name].of_trace(trace)
        return trace

    @property
    def served_profile(self) -> Profile:
        return self.profile.changed(capacity=self.slots) if self.slots else self.profile

    @property
    def replacement(self) -> Profile | None:
        """What times a recording's model calls in place of their own speed. It names them in the waterfall."""
        if not self.retimed:
            return None
        return self.profile.changed(name="Another model") if self.profile.name == Profile().name else self.profile


class RecordedTurns(Settings):
    """Turns that were imported, and their model calls."""

    runs: list[StoredRun]
    turns: list[Turn] = Field(min_length=1, max_length=MAX_TURNS)


class Setup(Settings):
    text: Text = Field(default_factory=sample_text, title="The text")
    tokenizer: str = Field(default=DEFAULT_TOKENIZER, max_length=1000, title="Tokenizer")
    seed: int = Field(default=0, ge=0, le=2**53, title="Seed")
    look: Look = Look()
    lanes: tuple[LaneSetup, ...] = Field(default=(LaneSetup(),), min_length=1, max_length=MAX_LANES)
    conversation: Text | None = None
    """A conversation as plain text, which plays in place of the text."""
    recording: RecordedTurns | None = None
    """Plays in place of either."""

    @property
    def has_turns(self) -> bool:
        return self.recording is not None or self.conversation is not None

    def run_of(self, lane: LaneSetup) -> Run:
        conditions = {"prompt_tokens": lane.prompt_tokens, "seed": self.seed, "concurrency": lane.people}
        run = lane.run or emulate(self.text, lane.served_profile, tokenizer=self.tokenizer, **conditions)
        return lane.fixed(as_turn(run)).runs[0] if lane.fixes else run

    def runs(self) -> list[Run]:
        """The text as a run for each lane, noting how it is shown, so that a saved trace exports as it looked."""
        runs = []
        for lane in self.lanes:
            run = self.run_of(lane)
            runs.append(run.model_copy(update={"settings": {**run.settings, **self._shown(lane)}}))
        return runs

    def trace(self) -> Trace:
        """All that the lanes play. It has no turns if they play one reply."""
        if not self.has_turns:
            return Trace(self.runs(), [])
        whole = Trace([], [])
        for letter, lane in zip(LANE_LETTERS, self.lanes, strict=False):
            runs, turns = self.turns_of(lane)
            # Lanes that replay one recording would otherwise share the ids of its runs.
            whole.runs.extend(run.model_copy(update={"id": f"{run.id}-{letter}"}) for run in runs)
            for number, turn in enumerate(turns):
                spans = [span.model_copy(update={"run": span.run and f"{span.run}-{letter}"}) for span in turn.spans]
                settings = {"lane": letter} if number else {"lane": letter, **self._shown(lane)}
                whole.turns.append(turn.model_copy(update={"spans": spans, "settings": settings}))
        return whole

    def turns_of(self, lane: LaneSetup) -> Trace:
        if self.recording:
            original = Trace(self.recording.runs, self.recording.turns)
            changes = lane.changes.changed(profile=lane.replacement)
        else:
            original = self._emulated_conversation(lane)
            changes = lane.changes.changed(profile=None, cached=False)
        if changes == Changes():
            return lane.fixed(original)
        (runs, turns), notes = what_if(original, changes)
        return lane.fixed(Trace(runs, [turn.model_copy(update={"notes": [*turn.notes, *notes]}) for turn in turns]))

    def turn_tokens(self) -> int:
        """The most tokens that a lane's turns time, beyond those of the text that is written in them."""
        if self.recording:
            return sum(run.metrics.output_tokens for run in self.recording.runs)
        if self.conversation is None:
            return 0
        parts = [part for exchange in self.parsed_conversation().exchanges for part in exchange.parts]
        thoughts = [part.thinking for part in parts if isinstance(part, Completion)]
        usual = max(lane.profile.thinking_tokens for lane in self.lanes)
        return sum((thought.tokens or 0) if thought else usual for thought in thoughts)

    def parsed_conversation(self) -> Conversation:
        try:
            return parse_conversation(self.conversation or "")
        except InputError as error:
            raise InputError(f"The conversation cannot play. {error}") from None

    def _emulated_conversation(self, lane: LaneSetup) -> Trace:
        """Its context is all that is written in it, so the lane's prompt length is not added."""
        return emulate_conversation(
            self.parsed_conversation(),
            lane.served_profile,
            name=lane.label.name or lane.label.nickname or lane.profile.name,
            cached=lane.prefix_cache,
            tokenizer=self.tokenizer,
            seed=self.seed,
            concurrency=lane.people,
        )

    def _shown(self, lane: LaneSetup) -> dict[str, Any]:
        return {"policy": dict(lane.policy), "look": dict(self.look), "label": lane.label.model_dump()}


def policy_of(played: Run | Turn) -> DisplayPolicy:
    return validate(DisplayPolicy, played.settings.get("policy", {}), f"The display policy of {_named(played)}")


def look_of(played: Run | Turn) -> Look:
    return validate(Look, without_retired_settings(played.settings.get("look", {})), f"The look of {_named(played)}")


def label_of(played: Run | Turn) -> Label:
    """Another tool's trace may use the key for something else, and still opens."""
    try:
        return Label.model_validate(played.settings.get("label", {}))
    except ValueError:
        return Label()


def _named(played: Run | Turn) -> str:
    return f"run {played.id:.40}" if isinstance(played, Run) else f"the turn {played.name!r:.40}"


def lane_name(index: int) -> str:
    return f"emulate-{index + 1}" if index else "emulate"


def distinct_titles(titles: Sequence[str]) -> list[str]:
    """A lane with no title, or with another lane's, is told apart by its letter."""
    titles = [title or f"Lane {letter}" for letter, title in zip(LANE_LETTERS, titles, strict=False)]
    return [
        f"{letter}: {title}" if titles.count(title) > 1 else title
        for letter, title in zip(LANE_LETTERS, titles, strict=False)
    ]
