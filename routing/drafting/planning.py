"""How long a draft should be: a token is worth drafting while what it may win outweighs the time that it takes.

The constants were chosen by replaying training replies, as `benchmarks/draft_plans.py` does.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf

from tokenpace.routing.batching.step_costs import StepCosts
from tokenpace.routing.drafting.drafters import DraftToken

MAX_ADAPTIVE_LENGTH = 15

_USUAL_ACCEPTANCE = {"small": 0.72, "eagle": 0.4}
_CONFIDENCE_BINS = 3
_PRIOR_TOKENS = 4
# A drafter starts with this many tokens to its credit, or two early misses would waste its reading of the prompt.
_TRIAL_TOKENS = 12
_PRIOR_STEPS = 3
_PRIOR_SPEED_UP = 1.2
# Evidence fades with every step, so a drafter that was dropped is tried again when the text may have changed.
_DECAY = 0.98
_HORIZON = 4
# A reply may end at any token, so it is expected to go on for only this many, and twice as many as it has had.
_SURE_TOKENS = 6
# Of the large model. A reply that ends at once loses no more than this to the small model's reading of the prompt.
_MOST_STEPS_AT_RISK = 2
# In tokens. A short match is a near-even bet, and it ends the chance of a longer draft from the small model.
_LEAST_GAIN = {"ngram": 0.15}
# For each token that drafting has lately lost, beyond what bad luck explains, a guess must promise this much more.
_CAUTION = 0.1
_UNLUCKY_TOKENS = 2


@dataclass
class _AcceptanceBias:
    """How much more often drafted tokens of one kind were accepted than their confidence predicted."""

    total: float = 0
    tokens: float = _TRIAL_TOKENS

    def corrected(self, predicted: float) -> float:
        return min(max(predicted + self.total / (self.tokens + _PRIOR_TOKENS), 0.01), 0.99)


class Planner:
    """For one request. It reads no clock, so the same costs and seed give the same drafts."""

    def __init__(self, costs: StepCosts) -> None:
        self._timed = costs
        self._biases: defaultdict[tuple[str, int | None], _AcceptanceBias] = defaultdict(_AcceptanceBias)
        self._tokens_won = self._steps_spent = 0.0
        """Both decay. Time is counted in plain steps of the large model."""
        self._saved_ms = 0.0
        """How far this reply is ahead of the large model alone."""
        self.begin_step()

    def begin_step(
        self,
        context_tokens: int = 0,
        batch_size: int = 1,
        small_unread: int = 0,
        tokens_left: int = 1,
        tokens_written: int = 0,
    ) -> None:
        """In a batch, the others are taken to draft as much, so that a wide step costs everyone."""
        self._costs = self._timed.after(context_tokens)
        self._catch_up_ms = small_unread * self._costs.read_ms
        self._instalment_ms = self._instalment(min(tokens_left, _SURE_TOKENS + 2 * tokens_written))
        widths = range(1, MAX_ADAPTIVE_LENGTH + _HORIZON + 2)
        self._verify_ms = [self._costs.batch_ms(width * batch_size) for width in widths]
        speed_up = (self._tokens_won + _PRIOR_STEPS * _PRIOR_SPEED_UP) / (self._steps_spent + _PRIOR_STEPS)
        self._tokens_per_ms = max(1, speed_up) / self._verify_ms[0]
        self._length = 0
        self._all_accepted = 1.0
        """The chance that the whole draft so far is accepted."""
        self._spent_ms = 0.0

    def gain(self, drafter: str, confidence: float | None) -> float:
        """The tokens to be won by going on with this drafter, less those that the time would have written."""
        if self._length == MAX_ADAPTIVE_LENGTH:
            return 0
        first_ms = self._costs.draft_ms.get(drafter, 0)
        if drafter == "small":
            first_ms += self._instalment_ms
        acceptance = self._expected_acceptance(drafter, confidence)
        tokens_lost = max(0, self._steps_spent - self._tokens_won - _UNLUCKY_TOKENS)
        least_gain = _LEAST_GAIN.get(drafter, 0) + _CAUTION * tokens_lost
        return self._gain(drafter, acceptance, first_ms, confidence) - least_gain

    def keeps(self, token: DraftToken, known_confidence: float | None) -> bool:
        """Whether a token that has been drafted is worth its row in the large model's step."""
        self._spent_ms += self._costs.draft_ms.get(token.drafter, 0)
        if token.drafter == "small":
            self._saved_ms -= self._catch_up_ms
            self._catch_up_ms = self._instalment_ms = 0
        acceptance = self._expected_acceptance(token.drafter, token.confidence)
        if self._gain(token.drafter, acceptance, 0, known_confidence) <= 0:
            return False
        self._length += 1
        self._all_accepted *= acceptance
        return True

    def end_step(self, draft: Sequence[DraftToken], accepted: int) -> None:
        for bias in self._biases.values():
            bias.total *= _DECAY
            bias.tokens *= _DECAY
        # Tokens after the first rejected one were never judged.
        for place, token in enumerate(draft[: accepted + 1]):
            outcome = 1 if place < accepted else 0
            for confidence in (token.confidence, None):
                bias = self._biases[token.drafter, _bin(confidence)]
                bias.total += outcome - _predicted(token.drafter, confidence)
                bias.tokens += 1
        steps = (self._spent_ms + self._verify_ms[self._length]) / self._verify_ms[0]
        self._saved_ms += (accepted + 1 - steps) * self._verify_ms[0]
        self._tokens_won = self._tokens_won * _DECAY + accepted + 1
        self._steps_spent = self._steps_spent * _DECAY + steps

    def _instalment(self, likely_tokens: int) -> float:
        """What this draft must win back of the small model's catching up. Time not yet saved is due sooner."""
        at_risk_ms = self._catch_up_ms - max(0, self._saved_ms)
        if at_risk_ms > _MOST_STEPS_AT_RISK * self._costs.verify_ms[0]:
            return inf
        return max(self._catch_up_ms / likely_tokens, at_risk_ms / _SURE_TOKENS)

    def _expected_acceptance(self, drafter: str, confidence: float | None) -> float:
        return self._biases[drafter, _bin(confidence)].corrected(_predicted(drafter, confidence))

    def _gain(self, drafter: str, acceptance: float, first_ms: float, known_confidence: float | None) -> float:
        """The best of stopping after each of the next few tokens: kernels work in tiles, so costs come in stairs."""
        later_acceptance = self._expected_acceptance(drafter, known_confidence)
        draft_ms = self._costs.draft_ms.get(drafter, 0)
        won = accumulate(self._all_accepted * acceptance * later_acceptance**further for further in range(_HORIZON))
        widths_ms = self._verify_ms[self._length :]
        return max(
            tokens - self._tokens_per_ms * (first_ms + further * draft_ms + widths_ms[further + 1] - widths_ms[0])
            for further, tokens in enumerate(won)
        )


def _predicted(drafter: str, confidence: float | None) -> float:
    return _USUAL_ACCEPTANCE.get(drafter, 0.5) if confidence is None else confidence


def _bin(confidence: float | None) -> int | None:
    return None if confidence is None else min(int(confidence * _CONFIDENCE_BINS), _CONFIDENCE_BINS - 1)
