"""What speculation needs from a drafter, and the two drafters that need no training."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from routing.backends.interface import Floats
from routing.engine.request import Need, Request
from routing.engine.sampler import distribution, draw_from, pick_token
from routing.loading.model import Model
from routing.router.rules import top1

# How often the token that followed a match comes again, by the match's length: `benchmarks/repeats.py`.
_MATCH_LENGTHS, _REPEAT_RATES = (1, 2, 3, 4, 6, 12, 20, 32), (0.25, 0.52, 0.59, 0.63, 0.72, 0.83, 0.91, 0.98)
_PLACES_TRIED = 48


class Guess(NamedTuple):
    token_id: int
    confidence: float
    """The drafter's own idea of the chance that it is right. It must not depend on which token was drawn."""
    probabilities: np.ndarray | None = None
    """What the token was drawn from. None when no other could have come."""
    drafter: str = ""
    """Its name, which the policy adds."""


Guessing = Generator[Need, Any, Guess]


class Guesser(Protocol):
    """One drafter at work on one request. Both guesses are about the token after `request.draft`."""

    def foresee(self) -> float | None:
        """The confidence that `guess` will have, if that costs nothing to tell. 0 when it has no guess."""

    def guess(self) -> Guessing: ...

    def observe(self, hidden: Floats) -> None:
        """The large model's hidden states for the tokens that it has just read and kept."""


class Drafter(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def models(self) -> Mapping[str, Model]: ...

    @property
    def reads_prompt(self) -> bool:
        """Whether it wants the large model's hidden states for the whole prompt."""

    def start(self, request: Request) -> Guesser: ...


def guess_from(logits: Floats, hidden: Floats, request: Request) -> Guess:
    sampling, context, confidence = request.sampling, request.token_ids + request.draft, top1(logits, hidden)
    if sampling.temperature == 0:
        return Guess(pick_token(logits, sampling, context, 0), confidence)
    probabilities = distribution(logits, sampling, context)
    return Guess(draw_from(probabilities, request.random.random()), confidence, probabilities)


@dataclass(frozen=True)
class SmallDrafter:
    model: Model
    name = "small"
    reads_prompt = False

    @property
    def models(self) -> dict[str, Model]:
        return {"small": self.model}

    def start(self, request: Request) -> Guesser:
        return _SmallGuesser(request)


@dataclass
class _SmallGuesser:
    request: Request

    def foresee(self) -> None:
        return None

    def guess(self) -> Guessing:
        output = yield "small"
        return guess_from(output.logits[0], output.hidden[0], self.request)

    def observe(self, hidden: Floats) -> None:
        pass


class NgramDrafter:
    """Finds the longest earlier match of the text's end, and guesses what followed it there."""

    name = "ngram"
    reads_prompt = False

    @property
    def models(self) -> dict[str, Model]:
        return {}

    def start(self, request: Request) -> Guesser:
        return _NgramGuesser(request)


class _NgramGuesser:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._index = NgramIndex()
        self._found = Guess(0, 0)

    def foresee(self) -> float:
        token_id, length = self._index.follow(self._request.token_ids, self._request.draft)
        self._found = Guess(token_id, float(np.interp(length, _MATCH_LENGTHS, _REPEAT_RATES)) if length else 0)
        return self._found.confidence

    def guess(self) -> Guessing:
        yield from ()
        return self._found

    def observe(self, hidden: Floats) -> None:
        pass


class NgramIndex:
    """Over one text, which only grows."""

    def __init__(self) -> None:
        self._places: dict[tuple[int, ...], list[int]] = {}
        """Where each token, and each three in a row, is followed by another."""
        self._indexed = 0

    def follow(self, token_ids: list[int], draft: Sequence[int]) -> tuple[int, int]:
        """The token after the longest match, and the match's length. The latest wins a tie."""
        for end in range(max(self._indexed, 1), len(token_ids)):
            for size in (1, 3) if end >= 3 else (1,):
                self._places.setdefault(tuple(token_ids[end - size : end]), []).append(end)
        self._indexed = len(token_ids)
        text = [*token_ids, *draft]
        best = (0, 0)
        places = self._places.get(tuple(text[-3:])) or self._places.get((text[-1],), [])
        for end in reversed(places[-_PLACES_TRIED:]):
            length = 1
            while length < min(end, _MATCH_LENGTHS[-1]) and text[end - 1 - length] == text[-1 - length]:
                length += 1
            if length > best[1]:
                best = (text[end], length)
        return best
