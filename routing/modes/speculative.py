"""Speculation: draft a few tokens, verify them in one step of the large model, and keep those that it accepts."""

import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.call import Mode, Role
from tokenpace.emulator.records.run import RunSettings
from tokenpace.routing.batching.policy import Choice, Decision, Decisions, Emit, Forward, RequestView
from tokenpace.routing.batching.step_costs import StepCosts
from tokenpace.routing.drafting.choosing import find_head
from tokenpace.routing.drafting.drafters import Drafter, DraftSession, DraftToken, NgramDrafter, SmallDrafter
from tokenpace.routing.drafting.head import load_head
from tokenpace.routing.drafting.planning import Planner
from tokenpace.routing.drafting.verify import verify
from tokenpace.routing.loading.model import Model
from tokenpace.routing.loading.selection import check_same_tokens
from tokenpace.routing.modes import PreparedMode, Resources
from tokenpace.routing.settings import Generation

_UNKNOWN_CONFIDENCE = 0.7
"""At a fixed length, an n-gram that is surer than this is preferred to asking the small model."""


@dataclass
class _Draft:
    tokens: list[DraftToken] = field(default_factory=list)
    small_steps: int = 0
    spent_ms: float = 0
    """Apart from the small model's steps, which the engine times."""

    @property
    def token_ids(self) -> list[int]:
        return [token.token_id for token in self.tokens]


@dataclass(frozen=True)
class Speculative:
    large: Model
    drafters: Sequence[Drafter]
    """With several, each token is drafted by the one that is expected to gain most."""
    length: int | StepCosts
    """Fixed, or planned from these costs."""
    mode: Mode = "speculative"

    @property
    def models(self) -> dict[Role, Model]:
        small = next((drafter.model for drafter in self.drafters if drafter.model), None)
        return {"small": small, "large": self.large} if small else {"large": self.large}

    def decode(self, request: RequestView) -> Decisions:
        rng = random.Random(request.seed)
        sessions = {drafter: drafter.start(request, rng) for drafter in self.drafters}
        planner = Planner(self.length) if isinstance(self.length, StepCosts) else None
        # The first token is the large model's alone, so that drafting never adds to TTFT.
        draft = _Draft()
        rows = len(request.token_ids) if any(drafter.reads_prompt for drafter in self.drafters) else 1
        while True:
            output = yield Forward("large", draft.token_ids, rows)
            accepted, token_id = verify(draft.tokens, output.logits, request.sampling, request.token_ids, rng)
            rejected = draft.token_ids[accepted:]
            for session in sessions.values():
                session.observe(output.hidden[: len(output.hidden) - len(rejected)])
            if planner:
                planner.end_step(draft.tokens, accepted)
            choices = [Choice(token.token_id, "draft", drafter=token.drafter) for token in draft.tokens[:accepted]]
            choices.append(Choice(token_id, "large", rejected_token_ids=rejected or None))
            choices[0] = choices[0]._replace(small_steps=draft.small_steps)
            yield Emit(choices, {"draft": draft.spent_ms} if draft.spent_ms else {})

            draft = yield from self._draft(request, sessions, planner)
            rows = len(draft.tokens) + 1

    def _draft(
        self, request: RequestView, sessions: dict[Drafter, DraftSession], planner: Planner | None
    ) -> Generator[Decision, Any, _Draft]:
        draft = _Draft()
        resumed_ms = request.elapsed_ms()
        longest = request.tokens_left - 1
        if isinstance(self.length, int):
            longest = min(longest, self.length)
        elif planner and request.sampling.temperature and request.seed is not None:
            # Drafts decide which draws a sample takes, so other requests must not sway them.
            planner.begin_step(len(request.token_ids))
        elif planner:
            small_unread = request.unread("small") if "small" in self.models else 0
            planner.begin_step(
                len(request.token_ids), request.batch_size, small_unread, request.tokens_left, request.tokens_written
            )
        while len(draft.tokens) < longest:
            known = {drafter: session.known_confidence(draft.token_ids) for drafter, session in sessions.items()}
            gains = {each: _gain(each, confidence, planner) for each, confidence in known.items() if confidence != 0}
            if max(gains.values(), default=0) <= 0:
                break
            drafter = max(gains, key=gains.__getitem__)
            small_output = None
            if drafter.model:
                draft.spent_ms += request.elapsed_ms() - resumed_ms
                small_output = yield Forward("small", draft.token_ids)
                resumed_ms = request.elapsed_ms()
            if drafter.name == "small":
                draft.small_steps += 1
            token = sessions[drafter].propose(draft.token_ids, small_output)._replace(drafter=drafter.name)
            if planner and not planner.keeps(token, known[drafter]):
                break
            draft.tokens.append(token)
            if token.token_id in request.end_ids:
                break
        draft.spent_ms += request.elapsed_ms() - resumed_ms
        return draft


def _gain(drafter: Drafter, known_confidence: float | None, planner: Planner | None) -> float:
    if planner:
        return planner.gain(drafter.name, known_confidence)
    return known_confidence or _UNKNOWN_CONFIDENCE


def local_roles(generation: Generation) -> list[Role]:
    if generation.models.large_is_remote:
        raise InputError(
            "Speculation needs the large model's logits, so it must run here. Give its Hub id or folder, or for a "
            "server choose a cascade at a quality of 1."
        )
    return ["small", "large"] if generation.drafting.uses_small_model else ["large"]


def prepare(resources: Resources) -> PreparedMode:
    """What can be refused without weights is checked first, before a long download."""
    models, drafting = resources.generation.models, resources.generation.drafting
    uses_small = "small" in local_roles(resources.generation)
    if uses_small:
        check_same_tokens(models.spec("small"), models.spec("large"))
    if models.spec("large").is_onnx_file:
        raise InputError("An ONNX file with no cache can draft, but not verify. Give a Hub id or folder as large.")
    head = find_head(drafting, models.large)
    settings = RunSettings(draft=drafting.draft, draft_length=drafting.length)

    drafters: list[Drafter] = [NgramDrafter()] if drafting.draft in ("ngram", "mix") else []
    small = resources.load("small") if uses_small else None
    large = resources.load("large")
    draft_ms: dict[str, float] = {}
    if small:
        drafters.append(SmallDrafter(small))
    if head:
        drafters.append(head_drafter := load_head(head, large, resources.on_progress))
        draft_ms["eagle"] = head_drafter.step_ms
        settings["draft_head"] = f"{head.path.name} ({head.fingerprint()})"
    if drafting.length is not None:
        return PreparedMode(Speculative(large, drafters, drafting.length), settings)

    read_ms = 0.0
    if small:
        steps_ms = resources.step_ms("small")
        draft_ms["small"] = steps_ms[0]
        read_ms = (steps_ms[-1] - steps_ms[0]) / len(steps_ms)
    costs = StepCosts(resources.step_ms("large"), draft_ms, read_ms, large.context_share)
    return PreparedMode(Speculative(large, drafters, costs), settings)
