"""The speculative policy: draft, verify in one step of the large model, keep what it accepts."""

from collections.abc import Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from routing.drafting.drafters import Drafter, Guess, Guesser
from routing.drafting.planning import Planner, StepCosts
from routing.drafting.verify import verify
from routing.engine.request import Choice, Choosing, Need, Request
from routing.loading.model import Model


@dataclass
class _Draft:
    guesses: list[Guess] = field(default_factory=list)
    small_steps: int = 0


@dataclass
class _State:
    guessers: dict[str, Guesser]
    planner: Planner | None


@dataclass(frozen=True)
class Speculative:
    large: Model
    drafters: Sequence[Drafter]
    """With several, each guess goes to the one that promises most."""
    length: int | StepCosts
    """Fixed, or planned from these costs."""

    @property
    def models(self) -> dict[str, Model]:
        return {role: model for each in self.drafters for role, model in each.models.items()} | {"large": self.large}

    def choose(self, request: Request) -> Choosing:
        large, draft = request.contexts["large"], _Draft()
        if state := request.policy_state:
            yield _next_step()  # The last burst goes out before any time is spent on this one.
            draft = yield from self._timed_draft(request, state)
            large.rows = len(draft.guesses) + 1
        else:  # The first token is the large model's alone, so that drafting never adds to TTFT.
            planner = Planner(self.length) if isinstance(self.length, StepCosts) else None
            state = request.policy_state = _State({each.name: each.start(request) for each in self.drafters}, planner)
            large.rows = len(request.token_ids) if any(each.reads_prompt for each in self.drafters) else 1
        output = yield "large"

        accepted, token_id = verify(draft.guesses, output.logits, request.sampling, request.token_ids, request.random)
        kept, rejected = draft.guesses[:accepted], request.draft[accepted:]
        request.drop_draft(keeping=accepted)
        for guesser in state.guessers.values():
            guesser.observe(output.hidden[: len(output.hidden) - len(rejected)])
        if state.planner:
            verdicts = [(guess.drafter, guess.confidence, at < accepted) for at, guess in enumerate(draft.guesses)]
            state.planner.end_step(verdicts[: accepted + 1], accepted + 1)
        choices = [Choice(guess.token_id, "draft", drafter=guess.drafter) for guess in kept]
        choices.append(Choice(token_id, "large", rejected_token_ids=rejected or None))
        return [choices[0]._replace(small_steps=draft.small_steps), *choices[1:]]

    def _timed_draft(self, request: Request, state: _State) -> Generator[Need, Any, _Draft]:
        """Time spent here counts as drafting. The engine times what is yielded to it."""
        drafting, result = self._draft(request, state), None
        while True:
            started_ms = request.elapsed_ms()
            try:
                need = drafting.send(result)
            except StopIteration as done:
                return done.value
            finally:
                request.spent_ms["draft"] += request.elapsed_ms() - started_ms
            result = yield need

    def _draft(self, request: Request, state: _State) -> Generator[Need, Any, _Draft]:
        draft, planner, sampling = _Draft(), state.planner, request.sampling
        longest = request.tokens_left - 1
        if isinstance(self.length, int):
            longest = min(longest, self.length)
        elif planner and sampling.temperature and sampling.seed is not None:
            planner.begin_step(1)  # Drafts decide which draws a sample takes, so other requests must not sway them.
        elif planner:
            small = request.contexts.get("small")
            planner.begin_step(request.batch_size, small.unread if small else 0, request.tokens_left)
        while len(request.draft) < longest and request.reserve(more_tokens=1):
            foreseen = {name: guesser.foresee() for name, guesser in state.guessers.items()}
            promises = {name: _promise(name, each, planner) for name, each in foreseen.items() if each != 0}
            if max(promises.values(), default=0) <= 0:
                break
            name = max(promises, key=promises.__getitem__)
            guess = yield from state.guessers[name].guess()
            draft.small_steps += name == "small"
            if planner and not planner.keeps(name, guess.confidence, foreseen[name]):
                break
            request.draft.append(guess.token_id)
            draft.guesses.append(guess._replace(drafter=name))
            if guess.token_id in request.end_ids:
                break
        return draft


def _promise(drafter: str, foreseen: float | None, planner: Planner | None) -> float:
    """At a fixed length, a guess that is foreseen to be likely beats one that has yet to be made."""
    return planner.gain(drafter, foreseen) if planner else foreseen or 0.7


def _next_step() -> Future[None]:
    future: Future[None] = Future()
    future.set_result(None)
    return future
