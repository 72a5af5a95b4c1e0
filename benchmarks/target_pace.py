"""How closely routing holds the pace that it is asked for, as a multiple of the large model's own."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean, median
from typing import Annotated

import typer
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.prompts import read_prompts
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import Generation

_MULTIPLES = (1.2, 1.6, 2.0, 2.5)
_MAX_TOKENS = 64
_ALONE_TOKENS = 24
_ON_THE_WAY = (32, 40, 48)
_TOLERANCE = 0.1


def _held(runs: list[Run]) -> str:
    within = [
        run for run in runs if abs((run.metrics.tokens_per_s or 0) / run.settings["target_tps"] - 1) <= _TOLERANCE
    ]
    return f"{len(within)} of {len(runs)}"


def _report(multiple: float, runs: list[Run]) -> None:
    warned = sum(any("out of reach" in note for note in run.notes) for run in runs)
    cut = [run for run in runs if run.finish_reason == "length"]
    # The engine does not know where a reply will end by itself, so any point on the way stands for such an end.
    on_the_way = [
        Run(events=run.events[:tokens], settings=run.settings)
        for run in runs
        for tokens in _ON_THE_WAY
        if tokens <= len(run.events)
    ]
    events = [event for run in runs for event in run.events[1:] if event.score is not None]
    escalated = [event.score or 0 for event in events if event.escalated]
    kept = [event.score or 0 for event in events if not event.escalated]
    print(
        f"| {multiple} | {warned} of {len(runs)} | {_held(cut)} | {_held(on_the_way)} | "
        f"{len(escalated) / len(events):.0%} | {fmean(escalated or [0]):.2f} | {fmean(kept or [0]):.2f} |"
    )


def main(prompts: Path, replies: Annotated[int, typer.Option(help="For each pace.")] = 10) -> None:
    texts = read_prompts(prompts)
    alone = Engine.shared(Generation(mode="large").with_options(max_tokens=_ALONE_TOKENS, ignore_eos=True))
    large_paces = []
    runs: defaultdict[float, list[Run]] = defaultdict(list)
    for turn in range(replies):
        large_paces.append(alone.start("Tell me a story.").result().metrics.tokens_per_s or 0)
        for offset, multiple in enumerate(_MULTIPLES):
            target = round(multiple * large_paces[-1], 1)
            generation = Generation().with_options(target_tps=target, max_tokens=_MAX_TOKENS)
            engine = Engine.shared(generation, refresh=not runs)
            runs[multiple].append(engine.start(texts[turn * (len(texts) // replies) + offset]).result())
    print(f"The large model alone writes {median(large_paces):.1f} tokens a second. {describe_machine()}\n")
    print("| Times its pace | Out of reach | Held at the limit | On the way | Escalated | Their score | The others' |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for multiple in _MULTIPLES:
        _report(multiple, runs[multiple])


if __name__ == "__main__":
    typer.run(main)
