"""What a step of each width costs a model on this machine: measured once, and kept."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import PositiveFloat, TypeAdapter

from emulator.errors import TokenpaceError
from emulator.files.cache import cache_path, digest, write_cached
from emulator.files.reading import read_text
from emulator.progress import OnProgress, Progress
from routing.contention import ran_alone
from routing.drafting.planning import steady
from routing.engine.request import Choice, Choosing, Request
from routing.engine.thread import EngineThread
from routing.loading.model import Model
from routing.machine import describe_machine
from routing.settings import Sampling

VERIFY_WIDTHS = (1, 2, 3, 4, 5, 6, 8, 12, 16)

_ROUNDS = 3
_PROMPT_TOKENS = 16
_RETIME_AFTER_S = 600

_recent: dict[str, tuple[float, list[float]]] = {}
"""Each timing, and until when it serves if it is not on disk: timing for every run would keep a busy machine busy."""


@dataclass(frozen=True)
class _Timing:
    models: dict[str, Model]
    widths: list[int]
    times_ms: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))

    def choose(self, request: Request) -> Choosing:
        context = request.contexts["large"]
        yield "large"
        for width in self.widths * _ROUNDS:
            request.spent_ms.clear()
            request.drop_draft(keeping=-1)
            if request.reserve(more_tokens=width - 1):
                request.draft += range(width - 1)
                context.rows = width
                yield "large"
                self.times_ms[width].append(request.spent_ms["large"])
        request.drop_draft(keeping=0)
        return [Choice(0, "large")]


def step_costs_ms(
    engine: EngineThread, model: Model, widths: tuple[int, ...], on_progress: OnProgress, refresh: bool = False
) -> list[float]:
    """For 1, 2, 3 and more tokens. The quickest of a few rounds, since anything else that runs only adds time."""
    room = min(model.backend.context_tokens, model.memory.tokens)
    prompt_tokens = min(_PROMPT_TOKENS, room // 2)
    fitting = [width for width in widths if prompt_tokens + width <= room]
    key = digest((describe_machine(), model.identity, fitting), 16)
    path = cache_path("step-costs", f"{key}.json")
    with suppress(ValueError):
        if not refresh and (kept := TypeAdapter(list[PositiveFloat]).validate_json(read_text(path))):
            return kept
    serves_until, costs = _recent.get(key, (0.0, []))
    if not refresh and time.monotonic() < serves_until:
        return costs
    progress = Progress(f"Timing steps of {model.name}")
    on_progress(progress)
    timing = _Timing({"large": model}, fitting)
    run = engine.submit([0] * prompt_tokens, timing, Sampling(max_tokens=1)).result(lambda: on_progress(progress))
    run.raise_if_failed()
    timed = sorted(timing.times_ms)
    costs = steady(timed, [max(min(timing.times_ms[width]), 0.001) for width in timed])
    _recent[key] = time.monotonic() + _RETIME_AFTER_S, costs
    if ran_alone(run):  # Else it describes a busy moment, not the machine.
        with suppress(TokenpaceError):  # A full disk costs only another timing.
            write_cached(path, json.dumps(costs))
    return costs
