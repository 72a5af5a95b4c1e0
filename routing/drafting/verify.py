"""Rejection sampling: what is kept of a draft is distributed as the large model's own tokens are."""

import random
from collections.abc import Sequence

import numpy as np

from routing.backends.interface import Floats
from routing.drafting.drafters import DraftToken
from routing.engine.sampler import distribution, draw_from, pick_token
from routing.settings import Sampling


def verify(
    draft: Sequence[DraftToken], logits: Floats, sampling: Sampling, context: Sequence[int], rng: random.Random
) -> tuple[int, int]:
    """How many drafted tokens are accepted, and the token after them. `logits` is [draft + 1, vocabulary]."""
    context = list(context)
    for position, token in enumerate(draft):
        if (correction := _correction(token, logits[position], sampling, context, rng)) is not None:
            return position, correction
        context.append(token.token_id)
    return len(draft), pick_token(logits[-1], sampling, context, rng.random())


def _correction(
    token: DraftToken, logits: Floats, sampling: Sampling, context: list[int], rng: random.Random
) -> int | None:
    if sampling.temperature == 0:
        wanted = pick_token(logits, sampling, context, 0)
        return None if wanted == token.token_id else wanted
    target, drawn_from = distribution(logits, sampling, context), token.probabilities
    if drawn_from is None:
        drawn_from = np.zeros_like(target)
        drawn_from[token.token_id] = 1
    # Accept with the chance min(1, p / q); otherwise draw from what p has in excess of q.
    if rng.random() * drawn_from[token.token_id] < target[token.token_id]:
        return None
    excess = np.maximum(target - drawn_from, 0)
    return draw_from(excess, rng.random()) if excess.any() else None
