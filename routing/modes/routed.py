"""Routing: the small model proposes each token, and the large one writes those that the router doubts."""

import random
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.progress import Progress
from tokenpace.emulator.records.call import Mode, ModelCall, Role
from tokenpace.emulator.records.run import ModelUsed, RunSettings
from tokenpace.routing.batching.policy import Choice, Decision, Decisions, Emit, Forward, RequestView
from tokenpace.routing.batching.sampler import pick_token
from tokenpace.routing.batching.step_costs import StepCosts
from tokenpace.routing.loading.model import Model
from tokenpace.routing.loading.selection import check_same_tokens
from tokenpace.routing.modes import PreparedMode, Resources
from tokenpace.routing.router.choosing import ChosenRouter, choose_router, choose_threshold, thresholds_by_share
from tokenpace.routing.router.citer import CiterRouter
from tokenpace.routing.router.pacing import FixedThreshold, Pacer, PaceTarget
from tokenpace.routing.router.remote import RemoteModel, RemoteTokens
from tokenpace.routing.router.rules import Router
from tokenpace.routing.router.scores import calibration_scores
from tokenpace.routing.settings import Generation, Routing

# Every score is below a threshold of 1, so 1 means the large model alone.
_HIGHEST_SCORE = 1 - 1e-6


class _Proposal(NamedTuple):
    token_id: int
    score: float
    draw: float
    """The random number that picked it. The large model uses the same one, so the two agree as often as they can."""

    def kept(self, fallback: bool | None = None) -> Choice:
        return Choice(self.token_id, "small", self.score, self.token_id, fallback)

    def replaced_by(self, token_id: int) -> Choice:
        return Choice(token_id, "large", self.score, self.token_id)


@dataclass(frozen=True)
class Routed:
    small: Model
    large: Model | RemoteModel
    router: Router
    threshold: float | PaceTarget
    routing: Routing = field(default_factory=Routing)
    mode: Mode = "routed"

    @property
    def models(self) -> dict[Role, Model]:
        return {"small": self.small, "large": self.large} if isinstance(self.large, Model) else {"small": self.small}

    def decode(self, request: RequestView) -> Decisions:
        rng = random.Random(request.seed)
        pacer = Pacer(self.threshold) if isinstance(self.threshold, PaceTarget) else FixedThreshold(self.threshold)
        large_has_read = 0
        while True:
            output = yield Forward("small")
            draw = rng.random()
            token_id = pick_token(output.logits[0], request.sampling, request.token_ids, draw)
            started_ms = request.elapsed_ms()
            proposal = _Proposal(token_id, min(self.router(output.logits[0], output.hidden[0]), _HIGHEST_SCORE), draw)
            proposed_ms = request.elapsed_ms()
            spent_ms = {"router": proposed_ms - started_ms}
            unread = len(request.token_ids) - large_has_read
            is_doubted = proposal.score < pacer.threshold(request, unread)
            if not is_doubted or (
                isinstance(self.large, RemoteModel) and not self.large.can_continue(request.token_ids)
            ):
                yield Emit([proposal.kept()], spent_ms)
                continue
            if isinstance(self.large, RemoteModel):
                choices, call = yield from self._ask_server(self.large, request, proposal, unread)
            else:
                output = yield Forward("large")
                token_id = pick_token(output.logits[0], request.sampling, request.token_ids, draw)
                choices, call = [proposal.replaced_by(token_id)], None
            if not choices[0].fallback:
                large_has_read = len(request.token_ids) + len(choices) - 1
            pacer.called(request, unread, request.elapsed_ms() - proposed_ms)
            yield Emit(choices, spent_ms, call)

    def _ask_server(
        self, server: RemoteModel, request: RequestView, proposal: _Proposal, unread: int
    ) -> Generator[Decision, Any, tuple[list[Choice], ModelCall]]:
        started_ms = request.elapsed_ms()
        reply: RemoteTokens = yield server.ask(
            request.token_ids, self.routing.tokens_per_call, request.sampling, seed=int(proposal.draw * 2**31)
        )
        call = remote_call(request, reply, unread, started_ms, self.routing)
        if reply.error:
            return [proposal.kept(fallback=True)], call
        first, *rest = reply.token_ids
        return [proposal.replaced_by(first), *(Choice(token_id, "large", proposal.score) for token_id in rest)], call


def local_roles(generation: Generation) -> list[Role]:
    return ["small"] if generation.models.large_is_remote else ["small", "large"]


def prepare(resources: Resources, server: RemoteModel | None = None) -> PreparedMode:
    routing = resources.generation.routing
    server = server or connect(resources)
    chosen = load_router(resources, server)
    small = resources.load("small")
    large = server or resources.load("large")
    settings = RunSettings(router=chosen.name)

    def sample_scores() -> list[float]:
        resources.on_progress(Progress("Finding the threshold for this share"))
        return calibration_scores(resources.batcher, small, chosen.router)

    threshold: float | PaceTarget
    if routing.target_tps is None:
        threshold = settings["threshold"] = choose_threshold(routing, chosen.router, sample_scores)
    else:
        thresholds = thresholds_by_share(chosen.router, sample_scores)
        large_ms = [server.call_ms] * 2 if server else resources.step_ms("large")
        threshold = PaceTarget(routing.target_tps, thresholds, resources.step_ms("small")[0], StepCosts(large_ms, {}))
        settings["target_tps"] = routing.target_tps
    policy = Routed(small, large, chosen.router, threshold, routing)
    return with_server(PreparedMode(policy, settings, chosen.notes), server)


def connect(resources: Resources) -> RemoteModel | None:
    """None if the large model runs here."""
    if not resources.generation.models.large_is_remote:
        return None
    tokenizer = resources.load("small").tokenizer
    resources.on_progress(Progress("Connecting to the large model's server"))
    return RemoteModel(resources.generation.models, tokenizer)


def with_server(prepared: PreparedMode, server: RemoteModel | None) -> PreparedMode:
    if not server:
        return prepared
    settings = prepared.settings | RunSettings(remote_model=server.name)
    used = ModelUsed(role="large", name=server.name, step_ms=[server.step_ms] if server.step_ms else None)
    return PreparedMode(prepared.policy, settings, [*server.notes, *prepared.notes], [used])


def remote_call(
    request: RequestView, reply: RemoteTokens, unread: int, started_ms: float, routing: Routing
) -> ModelCall:
    """The record of a call that has just returned. Raises if it failed, unless the small model may write instead."""
    if reply.error and routing.on_failure == "fail":
        raise TokenpaceError(f"The large model's server failed twice. {reply.error}")
    return ModelCall(
        model="large",
        position=request.tokens_written,
        tokens_read=reply.tokens_read or unread,
        tokens_written=len(reply.token_ids),
        ms=round(reply.large_ms, 3),
        network_ms=round(max(0, request.elapsed_ms() - started_ms - reply.large_ms), 3),
    )


def load_router(resources: Resources, server: RemoteModel | None) -> ChosenRouter:
    """What can be refused without weights is checked first, before a long download."""
    models = resources.generation.models
    if server:
        models = models.changed(large=server.name)
    else:
        check_same_tokens(models.spec("small"), models.spec("large"))
    chosen = choose_router(resources.generation.routing.router, models)
    small = resources.load("small")
    if isinstance(chosen.router, CiterRouter) and (hidden_size := getattr(small.backend, "hidden_size", None)):
        chosen.router.check_hidden_size(hidden_size, small.name)
    return chosen
