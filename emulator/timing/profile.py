"""A profile is a seeded model of latency: enough to say when each token of a reply arrives."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator

from emulator.files.reading import parse_json, read_text
from emulator.files.versions import check_format
from emulator.files.writing import write_atomically
from emulator.validation import Settings, Text, validate

FORMAT = "tokenpace.profile"
VERSION = 1

Duration = Annotated[float, Field(ge=0, le=86_400_000)]
Rate = Annotated[float, Field(ge=0.001, le=1_000_000_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Spread = Annotated[float, Field(ge=0, le=3)]
"""The standard deviation of a logarithm."""


class Escalation(Settings):
    """A routed stream's pauses: the large model reads all that it has not seen, then writes one token."""

    rate: Share
    first_token_rate: Share
    call_ms: Duration
    read_ms_per_token: Duration

    def cost_ms(self, unread_tokens: float) -> float:
        return self.call_ms + self.read_ms_per_token * unread_tokens


class Bursts(Settings):
    """A speculative stream's rhythm. It moves tokens about, and leaves the mean pace as set."""

    shares: tuple[Share, ...] = Field(min_length=1, max_length=64)
    """Of the steps that write one token, two tokens, and so on."""
    token_cost: float = Field(ge=0, le=1000)
    """How much longer a step takes for each further token, as a share of a step that writes one."""

    @field_validator("shares")
    @classmethod
    def _some_step_writes(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if not any(shares):
            raise ValueError("The shares of the bursts' sizes are all 0.")
        return shares

    @property
    def mean_tokens(self) -> float:
        return sum(size * share for size, share in enumerate(self.shares, 1)) / sum(self.shares)


class Profile(Settings):
    name: Text = "Custom"
    source: Text = ""
    """Where the figures come from, and when."""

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
    """Added to the wait, and to each token's time, for every other request in flight."""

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

    fitted_on: tuple[str, ...] = ()
    """The ids of the runs that it was fitted on, so that held-out error can be told from a fit to itself."""
    fitted_ranges: dict[str, tuple[int, int]] = Field(default_factory=dict)
    """The least and the most `prompt_tokens` and `concurrency` among those runs."""
    notes: tuple[Text, ...] = ()
    """What the data could not show."""

    @property
    def depends_on_load(self) -> bool:
        return bool(self.load_ttft_ms or self.load_tpot_ms)

    def unshifted_wait_ms(self, prompt_tokens: int, concurrency: float = 1, cached_tokens: int = 0) -> float:
        prefill_ms = 1000 * prompt_tokens / self.prefill_tps if self.prefill_tps else 0
        prefill_ms += self.prefill_curve_ms * (prompt_tokens / 1000) ** 2
        prefill_ms += self.depth_prefill_ms * (prompt_tokens / 1000) * (cached_tokens / 1000)
        return self.ttft_ms + prefill_ms + self.round_trip_ms + self.load_ttft_ms * (concurrency - 1)

    def wait_ms(self, prompt_tokens: int, concurrency: float = 1, cached_tokens: int = 0) -> float:
        """`prompt_tokens` are those that must be read, after the `cached_tokens`."""
        return max(0.0, self.unshifted_wait_ms(prompt_tokens, concurrency, cached_tokens) - self.ttft_offset_ms)

    def step_ms(self, context_tokens: float, concurrency: float = 1) -> float:
        load_ms = self.load_tpot_ms * (concurrency - 1)
        return 1000 / self.tokens_per_s + self.context_tpot_ms * context_tokens / 1000 + load_ms

    def with_fixed_ttft(self, ttft_ms: float) -> Self:
        return self.changed(ttft_ms=ttft_ms, prefill_tps=None, prefill_curve_ms=0, depth_prefill_ms=0)

    def extrapolations(self, prompt_tokens: int, concurrency: float = 1) -> list[str]:
        """A warning for each condition that lies outside the runs that the profile was fitted on."""
        warnings = []
        for key, name, value in (
            ("prompt_tokens", "prompt lengths", prompt_tokens),
            ("concurrency", "concurrencies", concurrency),
        ):
            least, most = self.fitted_ranges.get(key, (round(value), round(value)))
            if not 0.8 * least <= round(value) <= 1.2 * most:
                seen = f"{least:,}" if least == most else f"{least:,} to {most:,}"
                warnings.append(f"The profile was fitted on {name} of {seen}, so {round(value):,} is an extrapolation.")
        return warnings


def profile_json(profile: Profile) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **profile.model_dump()}, indent=2)


def save_profile(profile: Profile, path: str | Path) -> None:
    write_atomically(Path(path), profile_json(profile) + "\n")


def read_profile(path: Path) -> Profile:
    document = check_format(parse_json(read_text(path), path.name), FORMAT, VERSION, path.name)
    return validate(Profile, {key: document[key] for key in document.keys() - {"format", "version"}}, path.name)
