"""What a step of each width costs a model on this machine: measured once, and kept."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat, TypeAdapter
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.files.cache import cache_path, digest, write_cached
from tokenpace.emulator.files.reading import read_text
from tokenpace.emulator.progress import OnProgress, Progress
from tokenpace.emulator.records.call import Mode, Role
from tokenpace.routing.batching.batcher import Batcher
from tokenpace.routing.batching.policy import Choice, Decisions, Emit, Forward, RequestView
from tokenpace.routing.batching.request import Request
from tokenpace.routing.contention import ran_alone
from tokenpace.routing.loading.model import CUSTOM_PRECISION, Model
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import Sampling

VERIFY_WIDTHS = (1, 2, 3, 4, 5, 6, 8, 12, 16)

_ROUNDS = 3
_PROMPT_TOKENS = 16
_RETIME_AFTER_S = 600
_FASTER_NOW = 0.75
# ONNX Runtime's attention has a fast path for one token. For more, going through the cache takes this much longer.
_WIDE_ATTENTION = 2.5

_recent: dict[str, tuple[float, list[float]]] = {}
"""Each timing, and until when it serves unchecked: timing for every run would keep a busy machine busy."""


class StepCosts(NamedTuple):
    verify_ms: Sequence[float]
    """The large model's step, for 1, 2, 3 and more tokens."""
    draft_ms: Mapping[str, float]
    """What each drafter takes for one token."""
    read_ms: float = 0
    """What the small model takes to read one more token that it has not seen."""
    context_share: float = 0
    """How much longer a step of one token takes for each thousand tokens before it."""

    def after(self, context_tokens: int) -> "StepCosts":
        """The steps were timed on a short text, and on a long one every step also goes through its cache."""
        growth = self.context_share * context_tokens / 1000
        plain_ms, *wide_ms = self.verify_ms
        cache_ms = growth * plain_ms
        return StepCosts(
            verify_ms=[plain_ms + cache_ms, *(ms + _WIDE_ATTENTION * cache_ms for ms in wide_ms)],
            draft_ms={drafter: ms * (1 + growth) for drafter, ms in self.draft_ms.items()},
            read_ms=self.read_ms * (1 + growth),
        )

    def batch_ms(self, tokens: int) -> float:
        """Past the table, every token costs what the last ones in it did."""
        table = self.verify_ms
        if tokens <= len(table):
            return table[tokens - 1]
        half = len(table) // 2
        slope = (table[-1] - table[half - 1]) / (len(table) - half) if half else table[-1]
        return table[-1] + slope * (tokens - len(table))


def cost_table(widths: Sequence[int], times_ms: Sequence[float]) -> list[float]:
    """A time for every width up to the last, which never falls."""
    return np.interp(range(1, widths[-1] + 1), widths, np.maximum.accumulate(times_ms)).round(3).tolist()


@dataclass(frozen=True)
class _Timing:
    """Has the model verify a draft of each width, a few times over. The run's calls hold the times."""

    models: dict[Role, Model]
    widths: list[int]
    mode: Mode = "large"

    def decode(self, request: RequestView) -> Decisions:
        yield Forward("large")
        for width in self.widths * _ROUNDS:
            yield Forward("large", range(width - 1), rows=width)
        yield Emit([Choice(0, "large")])


def step_costs_ms(
    batcher: Batcher, model: Model, widths: tuple[int, ...], on_progress: OnProgress, refresh: bool = False
) -> list[float]:
    """For 1, 2, 3 and more tokens. The quickest of a few rounds, since anything else that runs only adds time."""
    room = min(model.backend.context_tokens, model.memory.tokens)
    prompt_tokens = min(_PROMPT_TOKENS, room // 2)
    fitting = [width for width in widths if prompt_tokens + width <= room]
    key = digest((describe_machine(), model.identity, fitting), 16)
    path = cache_path("step-costs", f"{key}.json")
    serves_until, costs = _recent.get(key, (0.0, []))
    if not refresh and time.monotonic() < serves_until:
        return costs
    if not refresh and (kept := _read_kept(path)):
        # Another program may have been busy when they were timed, which only a step that is faster now can show.
        [step_ms], _ = _time_steps(batcher, model, 1, [1], on_progress)
        if step_ms > _FASTER_NOW * kept[0]:
            _recent[key] = time.monotonic() + _RETIME_AFTER_S, kept
            return kept
    quickest_ms, was_alone = _time_steps(batcher, model, prompt_tokens, fitting, on_progress)
    costs = cost_table(fitting, quickest_ms)
    _recent[key] = time.monotonic() + _RETIME_AFTER_S, costs
    # A shared run describes a busy moment, and a user's own backend has no name to be found by again.
    if was_alone and model.precision != CUSTOM_PRECISION:
        with suppress(TokenpaceError):  # A full disk costs only another timing.
            write_cached(path, json.dumps(costs))
    return costs


def _read_kept(path: Path) -> list[float]:
    with suppress(ValueError):
        return TypeAdapter(list[PositiveFloat]).validate_json(read_text(path))
    return []


def _time_steps(
    batcher: Batcher, model: Model, prompt_tokens: int, widths: list[int], on_progress: OnProgress
) -> tuple[list[float], bool]:
    """The quickest step of each width, and whether the engine had nothing else to do meanwhile."""
    progress = Progress(f"Timing steps of {model.name}")
    on_progress(progress)
    request = Request([0] * prompt_tokens, _Timing({"large": model}, widths), Sampling(max_tokens=1, ignore_eos=True))
    run = batcher.start(request).result(lambda: on_progress(progress))
    run.raise_if_failed()
    quickest_ms = [min(call.ms for call in run.calls[1:] if call.tokens_drafted == width - 1) for width in widths]
    return [max(ms, 0.001) for ms in quickest_ms], ran_alone(run)
