"""The parts of a profile that describe load, and the calls of a run that uses two models."""

from bisect import bisect_left
from itertools import pairwise
from operator import itemgetter
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.validation import Settings

Duration = Annotated[float, Field(ge=0, le=86_400_000)]
Rate = Annotated[float, Field(ge=0.001, le=1_000_000_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Spread = Annotated[float, Field(ge=0, le=3)]
"""The standard deviation of a logarithm."""


def _rising(points: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if any(later <= earlier for (earlier, _), (later, _) in pairwise(points)):
        raise ValueError("The points of a curve must be in rising order of their first number.")
    return points


_Point = tuple[Annotated[float, Field(ge=0, le=1e9)], Annotated[float, Field(ge=-86_400_000, le=86_400_000)]]
Curve = Annotated[tuple[_Point, ...], Field(max_length=200), AfterValidator(_rising)]
"""Milliseconds at some sizes, joined by straight lines."""


def on_curve(points: Curve, size: float, slope_beyond: float) -> float:
    if size >= points[-1][0]:
        return points[-1][1] + slope_beyond * (size - points[-1][0])
    if size <= points[0][0]:
        return points[0][1]
    index = bisect_left(points, size, key=itemgetter(0))
    (left, left_ms), (right, right_ms) = points[index - 1 : index + 1]
    return left_ms + (right_ms - left_ms) * (size - left) / (right - left)


class CallCost(Settings):
    """What one call to a model takes."""

    by_tokens_read: Curve = Field(min_length=1)
    read_ms_per_token: Duration = 0
    """Beyond the curve's last point."""
    step_ms: Duration = 0
    """For each further forward pass of the same call."""
    context_ms: Duration = 0
    """For every thousand tokens that the model had read before."""
    network_ms: Duration = 0
    spread: Spread = 0
    """Between the calls of one run and those of another."""

    def ms(self, call: ModelCall, context_tokens: float) -> float:
        """Without the network. `context_tokens` include those that the call reads."""
        read_ms = on_curve(self.by_tokens_read, call.tokens_read, self.read_ms_per_token)
        held_tokens = max(0, context_tokens - call.tokens_read)
        return max(0, read_ms + self.step_ms * (call.steps - 1) + self.context_ms * held_tokens / 1000)

    def slowed(self, factor: float) -> Self:
        return self.changed(
            by_tokens_read=[(tokens, ms * factor) for tokens, ms in self.by_tokens_read],
            read_ms_per_token=self.read_ms_per_token * factor,
            step_ms=self.step_ms * factor,
            context_ms=self.context_ms * factor,
        )


class Escalation(Settings):
    """A routed stream's pauses: the large model reads all that it has not seen, then writes one token."""

    rate: Share
    """Calls for each token of the reply."""
    first_token_rate: Share
    call_ms: Duration
    read_ms_per_token: Duration
    tokens_per_call: float = Field(default=1, ge=0, le=10_000)
    rate_spread: float = Field(default=0, ge=0, le=0.99)
    """How far the rate differs between replies: its variance, as a share of the most that it could be."""
    first_token_coupling: Share = 0
    """How far the odds for the first token follow the reply's own rate: an easy reply tends to begin easily too."""
    cost_spread: Spread = 0
    """Between the calls of one run and those of another."""

    def first_token_chance(self, own_rate: float) -> float:
        if not (self.rate and 0 < self.first_token_rate < 1):
            return self.first_token_rate
        # The mean of the chances would fall below `first_token_rate`, since a chance cannot grow as its odds do.
        lift = (own_rate / self.rate * (1 + self.rate_spread / self.rate / 2)) ** self.first_token_coupling
        return self.first_token_rate * lift / (self.first_token_rate * lift + 1 - self.first_token_rate)

    @property
    def first_is_typically_escalated(self) -> bool:
        """Escalating it makes TTFT several times longer, so a wrong yes is a far larger error than a wrong no."""
        return self.first_token_rate >= 0.8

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
