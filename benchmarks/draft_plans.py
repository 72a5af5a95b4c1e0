"""Speculation's pace for a given cost of wide steps, with no clock: the real policy, along recorded training replies.

It shows what the planner's constants do, and how much of a measured pace is down to the machine.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import typer
from tokenpace.emulator.progress import ignore_progress
from tokenpace.emulator.records.call import Role
from tokenpace.emulator.text.prompts import read_prompts
from tokenpace.routing.arrays import Floats
from tokenpace.routing.backends.interface import Feed, Output
from tokenpace.routing.batching.policy import Emit, Forward
from tokenpace.routing.batching.step_costs import VERIFY_WIDTHS, StepCosts, cost_table
from tokenpace.routing.drafting.drafters import NgramDrafter, SmallDrafter
from tokenpace.routing.engine.engine import shared_models
from tokenpace.routing.loading.model import Model
from tokenpace.routing.modes.speculative import Speculative
from tokenpace.routing.settings import ModelPair, Sampling
from tokenpace.routing.training.labelling import encode_for_labelling, label_prompts

_MACHINES = {
    "Cheap": StepCosts(cost_table(VERIFY_WIDTHS, [40, 40, 48, 54, 56, 58, 78, 95, 121]), {"small": 6.6}, 0.6),
    "Middling": StepCosts(cost_table(VERIFY_WIDTHS, [39, 44, 55, 63, 74, 81, 99, 138, 174]), {"small": 7}, 1),
    "Dear": StepCosts(cost_table(VERIFY_WIDTHS, [44, 58, 73, 84, 100, 110, 138, 190, 245]), {"small": 9.3}, 1.2),
}
"""Each was timed on two AMD EPYC cores with VNNI, in a virtual machine whose neighbours were more or less busy."""


@dataclass
class _ReplayedRequest:
    token_ids: list[int]
    tokens_left: int
    tokens_written: int = 0
    small_read: int = 0
    batch_size: int = 1
    seed: int = 0
    end_ids: frozenset[int] = frozenset()
    sampling: Sampling = field(default_factory=Sampling)

    def unread(self, role: Role) -> int:
        return len(self.token_ids) - self.small_read

    def elapsed_ms(self) -> float:
        return 0


def _small_logits(small: Model, prompt: list[int], reply: list[int]) -> Floats:
    sequence = small.backend.open()
    [output] = small.backend.forward([Feed(sequence, prompt + reply[:-1], rows=len(reply))])
    small.backend.close(sequence)
    return output.logits


def _decode_ms(policy: Speculative, prompt: list[int], reply: Sequence[int], guesses: Floats, limit: int) -> float:
    """After the first token. Past a wrong guess, the small model is taken to guess as it did along the reply."""
    assert isinstance(policy.length, StepCosts)
    request = _ReplayedRequest(list(prompt), limit)
    decisions, output, spent_ms = policy.decode(request), None, 0.0
    while request.tokens_written < len(reply):
        decision = decisions.send(output)
        if isinstance(decision, Emit):
            request.token_ids += [choice.token_id for choice in decision.choices]
            request.tokens_written += len(decision.choices)
            request.tokens_left -= len(decision.choices)
            request.small_read = min(request.small_read, len(request.token_ids) - 1)
            continue
        assert isinstance(decision, Forward)
        costs = policy.length.after(len(request.token_ids))
        places = np.minimum(request.tokens_written + np.arange(len(decision.draft) + 1), len(reply) - 1)
        if decision.role == "small":
            unread = request.unread("small") + len(decision.draft)
            spent_ms += costs.draft_ms["small"] + (unread - 1) * costs.read_ms
            request.small_read += unread
            logits = guesses[places[-1:]]
        else:
            spent_ms += costs.batch_ms(len(places)) if request.tokens_written else 0
            logits = np.zeros_like(guesses[places])
            logits[np.arange(len(places)), np.take(reply, places)] = 1
        output = Output(logits, np.empty((len(logits), 0), np.float32))
    return spent_ms


def _alone_ms(costs: StepCosts, prompt_tokens: int, reply_tokens: int) -> float:
    return sum(costs.after(prompt_tokens + written).verify_ms[0] for written in range(1, reply_tokens))


def main(prompts: Path, count: int = 32, max_tokens: int = 64) -> None:
    small, large = shared_models.get(ModelPair().spec("small")), shared_models.get(ModelPair().spec("large"))
    encoded = encode_for_labelling(random.Random(0).sample(read_prompts(prompts), count), [small, large])
    replies = [each["written"].tolist() for each in label_prompts(None, large, encoded, max_tokens, ignore_progress)]
    texts = [(*pair, _small_logits(small, *pair)) for pair in zip(encoded, replies, strict=True) if len(pair[1]) > 1]
    print("| Wide steps | Four tokens, in steps of one | Pace | On the worst prompt |\n|---|--:|--:|--:|")
    for name, timed in _MACHINES.items():
        costs = timed._replace(context_share=large.context_share)
        policy = Speculative(large, [NgramDrafter(), SmallDrafter(small)], costs)
        alone_ms = np.array([_alone_ms(costs, len(prompt), len(reply)) for prompt, reply, _ in texts])
        spent_ms = np.array([_decode_ms(policy, *text, max_tokens) for text in texts])
        four = costs.verify_ms[3] / costs.verify_ms[0]
        print(f"| {name} | {four:.2f} | {alone_ms.sum() / spent_ms.sum():.2f} | {min(alone_ms / spent_ms):.2f} |")


if __name__ == "__main__":
    typer.run(main)
