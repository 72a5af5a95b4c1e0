"""Training data for a router: at each position of a reply, what the small model saw and what the large one chose."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from emulator.files import cache_path, write_atomically
from emulator.progress import OnProgress, Progress
from routing.engine.engine import Engine
from routing.engine.request import Choice, Choosing, Request
from routing.model import Model
from routing.router.features import features
from routing.router.rules import RULES
from routing.settings import Sampling

Labels = dict[str, np.ndarray]
"""Columns with a row for each position of one reply."""

_LABELS_VERSION = 1
_IN_FLIGHT = 16
# Replies are written by routing itself, at several shares, since that is the text that a router will meet.
_WRITING_THRESHOLDS = (0.3, 0.45, 0.6)


@dataclass(frozen=True)
class _Labelling:
    """Routes by top-1 probability, but asks both models at every position."""

    models: dict[str, Model]
    threshold: float
    rows: list[dict[str, object]] = field(default_factory=list)

    def choose(self, request: Request) -> Choosing:
        small = yield "small"
        large = yield "large"
        logits, hidden = small.logits[0], small.hidden[0]
        proposed, wanted = int(logits.argmax()), int(large.logits[0].argmax())
        scores = {name: rule(logits, hidden) for name, rule in RULES.items()}
        self.rows.append(
            {
                "features": features(logits, hidden).astype(np.float16),
                "proposed": proposed,
                "agrees": proposed == wanted,
                "logit_gap": large.logits[0, wanted] - large.logits[0, proposed],
                **scores,
            }
        )
        return [Choice(proposed, "small") if scores["top1"] >= self.threshold else Choice(wanted, "large")]


def label_prompts(
    small: Model, large: Model, prompts: Sequence[Sequence[int]], max_tokens: int, on_progress: OnProgress
) -> list[Labels]:
    """Labels for each prompt. Each is cached when its reply ends, so an interrupted job resumes."""
    paths = [_labels_path(small, large, prompt, max_tokens) for prompt in prompts]
    todo = {path: prompt for path, prompt in zip(paths, prompts, strict=True) if not path.is_file()}
    engine = Engine()
    active: dict[str, tuple[Path, _Labelling]] = {}
    try:
        while todo or active:
            on_progress(Progress(f"Labelling {len(paths)} prompts", 1 - (len(todo) + len(active)) / len(paths)))
            while todo and len(active) < _IN_FLIGHT:
                path = next(iter(todo))
                threshold = _WRITING_THRESHOLDS[int(path.stem, 16) % len(_WRITING_THRESHOLDS)]
                policy = _Labelling({"small": small, "large": large}, threshold)
                request_id = engine.add_request(
                    todo.pop(path), policy, Sampling(max_tokens=max_tokens), reuses_prefix=True
                )
                active[request_id] = (path, policy)
            for update in engine.step():
                if update.run:
                    update.run.raise_if_failed()
                    _save(*active.pop(update.request_id))
    finally:
        for request_id in active:
            engine.abort(request_id)
    return [dict(np.load(path)) for path in paths]


def _labels_path(small: Model, large: Model, prompt: Sequence[int], max_tokens: int) -> Path:
    key = (_LABELS_VERSION, small.identity, large.identity, list(prompt), max_tokens)
    return cache_path("labels", hashlib.sha256(repr(key).encode()).hexdigest()[:24] + ".npz")


def _save(path: Path, policy: _Labelling) -> None:
    buffer = io.BytesIO()
    columns = {name: np.array([row[name] for row in policy.rows]) for name in policy.rows[0]}
    np.savez(buffer, allow_pickle=False, **columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getvalue())
