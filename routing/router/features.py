"""What the MLP sees of one position."""

import math

import numpy as np

from routing.backends.interface import Floats

_TOP_LOGITS = 12
LOGIT_FEATURES = 2 * _TOP_LOGITS + 3


def features(logits: Floats, hidden: Floats) -> Floats:
    """The shape of the distribution's head, then the last hidden state."""
    top = np.sort(np.partition(logits, -_TOP_LOGITS)[-_TOP_LOGITS:])[::-1]
    log_total = float(top[0]) + math.log(np.exp(logits - top[0]).sum())
    log_probabilities = top - log_total
    probabilities = np.exp(log_probabilities)
    summary = (log_total, -(probabilities * log_probabilities).sum(), math.log(max(1 - probabilities[0], 1e-5)))
    return np.concatenate([probabilities, log_probabilities, summary, hidden], dtype=np.float32)
