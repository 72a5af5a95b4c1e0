"""A profile is a seeded model of latency: enough to say when each token of a reply arrives."""

import json
import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field
from tokenpace.emulator.files.reading import parse_json, read_text
from tokenpace.emulator.files.versions import check_format
from tokenpace.emulator.files.writing import write_atomically
from tokenpace.emulator.records.call import Mode, ModelCall, Role
from tokenpace.emulator.timing.costs import Bursts, CallCost, Curve, Duration, Escalation, Rate, Share, Spread, on_curve
from tokenpace.emulator.timing.voice_budget import VoiceBudget
from tokenpace.emulator.validation import Settings, Text, validate

FORMAT = "tokenpace.profile"
VERSION = 3

DEFAULT_PROMPT_TOKENS = 512
MAX_PROMPT_TOKENS = 10_000_000


class Profile(Settings):
    name: Text = "Custom"
    source: Text = ""
    """Where the figures come from, and when."""

    prompt_tokens: int | None = Field(default=None, ge=0, le=MAX_PROMPT_TOKENS, title="Prompt tokens")
    """The prompt's length that it was estimated or fitted for."""

    ttft_ms: Duration = Field(default=1000, title="TTFT (ms)")
    """The whole wait, or with `prefill_tps` the part that does not depend on the prompt."""
    prefill_tps: Rate | None = Field(default=None, title="Prefill tokens per second")
    prefill_curve_ms: Duration = 0
    """Attention's part of the wait: this, times the square of the prompt's thousands of tokens."""
    depth_prefill_ms: Duration = 0
    """Attention to a cached prefix: this, times the thousands of tokens read, times the thousands cached."""
    round_trip_ms: Duration = Field(default=0, title="Network round trip (ms)")
    ttft_offset_ms: Duration = Field(default=0, title="TTFT offset (ms)")
    """Taken off the wait."""

    tokens_per_s: Rate = Field(default=10, title="Output tokens per second")
    """The mean pace between pauses, alone on the server, at an empty context."""
    context_tpot_ms: Duration = 0
    """Added to each token's time for every thousand tokens of context."""
    load_ttft_ms: Duration = 0
    load_tpot_ms: Duration = 0
    """Added to the wait, and to each token's time, for every other request that is being served."""
    load_ttft_curve: Curve = ()
    load_tpot_curve: Curve = ()
    """What is added at each measured concurrency. The two terms above then apply only beyond the last point."""
    capacity: int | None = Field(default=None, ge=1, le=10**9, title="Requests served at once")
    """Any more than this wait in a queue."""

    jitter: Spread = Field(default=0, title="Jitter")
    """Between the gaps of one run."""
    ttft_spread: Spread = 0
    pace_spread: Spread = 0
    """Between runs."""
    spread_correlation: float = Field(default=0, ge=-1, le=1)
    """How far a run that is slow to begin is slow throughout, as on a machine that is busy now and then."""
    tokens_per_chunk: float = Field(default=1, ge=1, le=10_000, title="Tokens per chunk")
    stall_rate: Share = Field(default=0, title="Share of tokens that stall")
    stall_ms: Duration = Field(default=0, title="Stall length (ms)")
    thinking_tokens: int = Field(default=0, ge=0, le=200_000, title="Thinking tokens")
    tool_calls: int = Field(default=0, ge=0, le=100, title="Tool calls")
    tool_pause_ms: Duration = Field(default=0, title="Tool call pause (ms)")
    escalation: Escalation | None = None
    bursts: Bursts | None = None
    call_costs: dict[Role, CallCost] = Field(default_factory=dict)
    """They time a twin that is told a run's calls."""
    voice: VoiceBudget | None = None
    """With one, the messages of a conversation are spoken."""

    model: Text | None = None
    mode: Mode | None = None
    """Of the runs that it was fitted on, if they all had the same."""
    fitted_on: tuple[str, ...] = ()
    """The ids of the runs that it was fitted on, so that held-out error can be told from a fit to itself."""
    fitted_prompts: tuple[str, ...] = ()
    """The ids of their prompts, where known."""
    fitted_ranges: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """The least and the most `prompt_tokens` and `concurrency` among those runs."""
    notes: tuple[Text, ...] = ()
    """What the data could not show."""

    @property
    def usual_prompt_tokens(self) -> int:
        """What it plays at, unless a person says otherwise."""
        return DEFAULT_PROMPT_TOKENS if self.prompt_tokens is None else self.prompt_tokens

    @property
    def depends_on_load(self) -> bool:
        return bool(self.load_ttft_ms or self.load_tpot_ms or self.load_ttft_curve or self.load_tpot_curve)

    def unshifted_wait_ms(self, prompt_tokens: int, concurrency: float = 1, cached_tokens: int = 0) -> float:
        prefill_ms = 1000 * prompt_tokens / self.prefill_tps if self.prefill_tps else 0
        prefill_ms += self.prefill_curve_ms * (prompt_tokens / 1000) ** 2
        prefill_ms += self.depth_prefill_ms * (prompt_tokens / 1000) * (cached_tokens / 1000)
        load_ms = self._load_ms(self.load_ttft_curve, self.load_ttft_ms, concurrency)
        return self.ttft_ms + prefill_ms + self.round_trip_ms + load_ms

    def wait_ms(self, prompt_tokens: int, concurrency: float = 1, cached_tokens: int = 0) -> float:
        """`prompt_tokens` are those that must be read, after the `cached_tokens`."""
        return max(0.0, self.unshifted_wait_ms(prompt_tokens, concurrency, cached_tokens) - self.ttft_offset_ms)

    def step_ms(self, context_tokens: float, concurrency: float = 1) -> float:
        lone_ms = 1000 / self.tokens_per_s + self.context_tpot_ms * context_tokens / 1000
        # A curve may dip below zero, but must not make time run backwards once the pace has been edited.
        return max(lone_ms + self._load_ms(self.load_tpot_curve, self.load_tpot_ms, concurrency), lone_ms / 10)

    def call_ms(self, call: ModelCall, context_tokens: int) -> float:
        """One call to a model, alone on the machine. `context_tokens` include those that the call reads."""
        if cost := self.call_costs.get(call.model):
            return cost.ms(call, context_tokens) + cost.network_ms
        if self.escalation and call.model == "large":
            return self.escalation.cost_ms(call.tokens_read)
        step_ms = self.step_ms(context_tokens)
        further_ms = step_ms * (call.steps - 1)
        if call.model == "large":  # Each call is a request, which ends with a step however little it has to read.
            last_step_ms = self.wait_ms(call.tokens_read - 1) + step_ms - self.ttft_ms
            return max(self.wait_ms(call.tokens_read), last_step_ms) + further_ms
        if call.position == 0 or call.tokens_read >= context_tokens:
            return self.wait_ms(call.tokens_read) + further_ms
        return step_ms + self.wait_ms(call.tokens_read - 1) - self.wait_ms(0) + further_ms

    def _load_ms(self, curve: Curve, ms_per_request: float, concurrency: float) -> float:
        served = min(concurrency, self.capacity or concurrency)
        return on_curve(curve or ((1, 0),), served, ms_per_request)

    def with_fixed_ttft(self, ttft_ms: float) -> Self:
        return self.changed(ttft_ms=ttft_ms, prefill_tps=None, prefill_curve_ms=0, depth_prefill_ms=0)

    def as_setting(self) -> dict[str, Any]:
        """As a run keeps it. The ids of what it was fitted on may be many, and change no time."""
        return self.model_dump(exclude={"fitted_on", "fitted_prompts"})

    def unused_voice_notes(self) -> list[str]:
        """For whatever plays the model alone, since a voice preset's name promises a longer wait."""
        note = "The profile's voice budget counts only in a conversation, so this is the model's time alone."
        return [note] if self.voice else []

    def extrapolations(self, prompt_tokens: int, concurrency: float = 1) -> list[str]:
        """A warning for each condition that lies outside those that the profile was fitted or estimated for."""
        warnings = []
        for key, name, value in (
            ("prompt_tokens", "prompt lengths", prompt_tokens),
            ("concurrency", "concurrencies", concurrency),
        ):
            least, most = self.fitted_ranges.get(key, (round(value), round(value)))
            if not 0.8 * least <= round(value) <= 1.2 * most:
                seen = f"{least:,}" if least == most else f"{least:,} to {most:,}"
                warnings.append(f"The profile covers {name} of {seen}, so {round(value):,} is an extrapolation.")
        return warnings


def profile_json(profile: Profile) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **profile.model_dump()}, indent=2)


def save_profile(profile: Profile, path: str | Path) -> None:
    write_atomically(Path(path), profile_json(profile) + "\n")


def read_profile(path: Path) -> Profile:
    return profile_from_document(parse_json(read_text(path), path.name), path.name)


def profile_from_document(parsed: object, name: str) -> Profile:
    document = check_format(parsed, FORMAT, VERSION, name)
    profile = validate(Profile, {key: document[key] for key in document.keys() - {"format", "version"}}, name)
    return _with_its_prompt_length(profile) if document["version"] < 3 else profile


def _with_its_prompt_length(profile: Profile) -> Profile:
    """Versions 1 and 2 have no field for it. An estimate tells it in a note, and a fit in its range."""
    if told := re.search(r"^With a prompt of (\d[\d,]*) tokens", "\n".join(profile.notes), re.MULTILINE):
        return profile.changed(prompt_tokens=told[1].replace(",", ""))
    if profile.fitted_on and "prompt_tokens" in profile.fitted_ranges:
        return profile.changed(prompt_tokens=sum(profile.fitted_ranges["prompt_tokens"]) // 2)
    return profile
