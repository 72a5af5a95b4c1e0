"""Who writes the next token: one model alone, or a small one that escalates to a large one."""

from dataclasses import dataclass
from typing import Literal

from routing.engine.request import Choice, Choosing, Request
from routing.engine.sampler import pick_token
from routing.model import Model
from routing.router.rules import Router

# Every score is below a threshold of 1, so 1 means the large model alone.
_HIGHEST_SCORE = 1 - 1e-6


@dataclass(frozen=True)
class Alone:
    model: Model
    role: Literal["small", "large"] = "small"

    @property
    def models(self) -> dict[str, Model]:
        return {self.role: self.model}

    def choose(self, request: Request) -> Choosing:
        output = yield self.role
        token_id = pick_token(output.logits[0], request.sampling, request.token_ids, request.random.random())
        return [Choice(token_id, self.role)]


@dataclass(frozen=True)
class Routed:
    small: Model
    large: Model
    router: Router
    threshold: float

    @property
    def models(self) -> dict[str, Model]:
        return {"small": self.small, "large": self.large}

    def choose(self, request: Request) -> Choosing:
        draw = request.random.random()
        small = yield "small"
        proposed = pick_token(small.logits[0], request.sampling, request.token_ids, draw)

        started_ms = request.elapsed_ms()
        score = min(self.router(small.logits[0], small.hidden[0]), _HIGHEST_SCORE)
        request.spent_ms["router"] += request.elapsed_ms() - started_ms
        if score >= self.threshold:
            return [Choice(proposed, "small", score, proposed)]

        large = yield "large"
        return [
            Choice(pick_token(large.logits[0], request.sampling, request.token_ids, draw), "large", score, proposed)
        ]
