"""A router's scores on the small model's own replies, from which a share becomes a threshold."""

from collections.abc import Sequence

from emulator.text.prompts import calibration_prompts
from routing.engine.policies import Routed
from routing.engine.thread import EngineThread
from routing.loading.model import Model
from routing.router.rules import Router
from routing.settings import Sampling

_scores_by_router: dict[tuple[str, Router], list[float]] = {}


def calibration_scores(engine: EngineThread, small: Model, router: Router) -> list[float]:
    key = (small.identity, router)
    if key not in _scores_by_router:
        _scores_by_router[key] = own_reply_scores(engine, small, router, calibration_prompts()) or [0.5]
    return _scores_by_router[key]


def own_reply_scores(engine: EngineThread, small: Model, router: Router, prompts: Sequence[str]) -> list[float]:
    never_escalate = Routed(small, small, router, threshold=0)
    encoded = [small.tokenizer.encode_prompt(prompt)[1 - small.backend.context_tokens :] for prompt in prompts]
    streams = [engine.submit(token_ids, never_escalate, Sampling(max_tokens=96)) for token_ids in encoded]
    return [event.score for stream in streams for event in stream.result().events if event.score is not None]
