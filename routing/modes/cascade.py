"""A cascade: the small model writes ahead, the router says when to check, and the large model takes back grave misses.

Tokens are held until they have been checked, so text that a client was sent is never retracted. The method follows
BiLD's rollback (Kim and others, 2023).
"""

import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from tokenpace.emulator.protocols.prompt_logprobs import Logprobs
from tokenpace.emulator.records.call import Mode, ModelCall, Role
from tokenpace.emulator.records.run import RunSettings
from tokenpace.emulator.timing.cascade_rule import MOST_HELD_TOKENS, check_below, strictness_at
from tokenpace.routing.arrays import Floats
from tokenpace.routing.batching.policy import Choice, Decision, Decisions, Emit, Forward, RequestView
from tokenpace.routing.drafting.drafters import DraftToken, sample_draft_token
from tokenpace.routing.drafting.verify import verify
from tokenpace.routing.loading.model import Model
from tokenpace.routing.modes import PreparedMode, Resources, routed
from tokenpace.routing.router.remote import RemoteModel, RemoteTokens
from tokenpace.routing.router.rules import Router
from tokenpace.routing.settings import DEFAULT_QUALITY, ROUTING_UP_TO_QUALITY, Routing

_HIGHEST_SHARE = 0.2
"""Of the tokens that escalate, at the top of the part of the dial that only routes."""

local_roles = routed.local_roles


class _Checked(NamedTuple):
    logits: Floats | None
    """[held tokens + 1, vocabulary]. None if the server failed."""
    remote_call: ModelCall | None = None


@dataclass(frozen=True)
class Cascade:
    small: Model
    large: Model | RemoteModel
    router: Router
    strictness: float
    """A token stays if the large model finds it at least this share as likely as its own choice."""
    routing: Routing = field(default_factory=Routing)
    mode: Mode = "cascade"

    @property
    def models(self) -> dict[Role, Model]:
        return {"small": self.small, "large": self.large} if isinstance(self.large, Model) else {"small": self.small}

    def decode(self, request: RequestView) -> Decisions:
        rng = random.Random(request.seed)
        # The first token is the large model's alone, so that nothing is held back in TTFT.
        held: list[DraftToken] = []
        router_ms = 0.0
        while True:
            logits, remote_call = yield from self._check(request, held, rng)
            if logits is None:
                if not held:
                    held, router_ms = yield from self._write_ahead(request, rng, most=1)
                choices = [Choice(token.token_id, "small", token.confidence, fallback=True) for token in held]
            else:
                choices = self._judged(request, held, logits, rng)
            choices[0] = choices[0]._replace(small_steps=len(held))
            yield Emit(choices, {"router": router_ms}, remote_call)
            held, router_ms = yield from self._write_ahead(request, rng, min(MOST_HELD_TOKENS, request.tokens_left - 1))

    def _write_ahead(
        self, request: RequestView, rng: random.Random, most: int
    ) -> Generator[Decision, Any, tuple[list[DraftToken], float]]:
        """The tokens to hold, and the router's time."""
        limit = check_below(self.strictness, isinstance(self.large, RemoteModel))
        held: list[DraftToken] = []
        router_ms = 0.0
        all_right = 1.0
        while all_right >= limit and len(held) < most:
            token_ids = [token.token_id for token in held]
            output = yield Forward("small", token_ids)
            token = sample_draft_token(output.logits[0], request, token_ids, rng)
            started_ms = request.elapsed_ms()
            score = self.router(output.logits[0], output.hidden[0])
            router_ms += request.elapsed_ms() - started_ms
            held.append(token._replace(confidence=score))
            all_right *= score
            if token.token_id in request.end_ids:
                break
        return held, router_ms

    def _check(
        self, request: RequestView, held: Sequence[DraftToken], rng: random.Random
    ) -> Generator[Decision, Any, _Checked]:
        token_ids = [token.token_id for token in held]
        if isinstance(self.large, Model):
            output = yield Forward("large", token_ids, len(held) + 1)
            return _Checked(output.logits)
        started_ms = request.elapsed_ms()
        reply: RemoteTokens = yield self.large.check(
            request.token_ids, token_ids, request.sampling, rng.getrandbits(31)
        )
        unread = len(held) + (1 if request.tokens_written else len(request.token_ids))
        call = routed.remote_call(request, reply, unread, started_ms, self.routing)
        call.tokens_drafted = len(held)
        if reply.error:
            return _Checked(None, call)
        return _Checked(_as_logits([*reply.logprobs, {reply.token_ids[0]: 0}], self.small.tokenizer.size), call)

    def _judged(
        self, request: RequestView, held: Sequence[DraftToken], logits: Floats, rng: random.Random
    ) -> list[Choice]:
        accepted, token_id = verify(held, logits, request.sampling, request.token_ids, rng, self.strictness)
        kept = [Choice(token.token_id, "draft", token.confidence, drafter="small") for token in held[:accepted]]
        rejected = [token.token_id for token in held[accepted:]]
        return [*kept, Choice(token_id, "large", rejected_token_ids=rejected or None)]


def _as_logits(places: Sequence[Logprobs], vocabulary: int) -> Floats:
    """A token that the server did not list has no chance."""
    logits = np.full((len(places), vocabulary), -np.inf, np.float32)
    for row, logprobs in zip(logits, places, strict=True):
        row[list(logprobs)] = list(logprobs.values())
    return logits


def prepare(resources: Resources) -> PreparedMode:
    generation = resources.generation
    quality = DEFAULT_QUALITY if generation.routing.quality is None else generation.routing.quality
    server = routed.connect(resources)
    if quality <= ROUTING_UP_TO_QUALITY:
        return _as_routing(resources, server, quality)
    if server and not server.can_check():
        prepared = _as_routing(resources, server, ROUTING_UP_TO_QUALITY)
        note = (
            f"This run is routed, as at a quality of {ROUTING_UP_TO_QUALITY:g}, and is not the cascade that was asked "
            "for. A cascade needs the log-probabilities of a prompt, which this server does not give. vLLM, SGLang "
            "and `tokenpace serve --model` do."
        )
        return prepared._replace(notes=[note, *prepared.notes])
    chosen = routed.load_router(resources, server)
    small, large = resources.load("small"), server or resources.load("large")
    policy = Cascade(small, large, chosen.router, strictness_at(quality), generation.routing)
    return routed.with_server(
        PreparedMode(policy, RunSettings(router=chosen.name, quality=quality), chosen.notes), server
    )


def _as_routing(resources: Resources, server: RemoteModel | None, quality: float) -> PreparedMode:
    generation = resources.generation
    routing = generation.routing.changed(quality=None, share=_HIGHEST_SHARE * quality / ROUTING_UP_TO_QUALITY)
    prepared = routed.prepare(replace(resources, generation=generation.changed(mode="routed", routing=routing)), server)
    return prepared._replace(settings=prepared.settings | RunSettings(quality=quality))
