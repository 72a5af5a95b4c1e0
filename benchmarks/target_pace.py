"""How closely routing holds the pace that it is asked for, as a multiple of the large model's own."""

from pathlib import Path
from statistics import fmean, median
from typing import Annotated

import typer

from emulator.records.run import Run
from emulator.text.prompts import read_prompts
from routing.engine.engine import Engine
from routing.machine import describe_machine
from routing.settings import Generation

_MULTIPLES = (1.2, 1.6, 2.0, 2.5)
_MAX_TOKENS = 64
_ON_THE_WAY = (32, 40, 48)
_TOLERANCE = 0.1


def _held(runs: list[Run], target: float) -> str:
    within = sum(1 for run in runs if abs((run.metrics.tokens_per_s or 0) / target - 1) <= _TOLERANCE)
    return f"{within} of {len(runs)}"


def main(prompts: Path, replies: Annotated[int, typer.Option(help="For each pace.")] = 10) -> None:
    texts = read_prompts(prompts)
    alone = Engine.shared(Generation(mode="large").with_options(max_tokens=32))
    large_tps = median(alone.start(text).result().metrics.tokens_per_s or 0 for text in texts[:3])
    print(f"The large model alone writes {large_tps:.1f} tokens a second. {describe_machine()}\n")
    print("| Times its pace | In reach | Held at the limit | Held on the way | Escalated | Their score | The others' |")
    print("|--:|---|--:|--:|--:|--:|--:|")
    for offset, multiple in enumerate(_MULTIPLES):
        target = round(multiple * large_tps, 1)
        engine = Engine.shared(Generation().with_options(target_tps=target, max_tokens=_MAX_TOKENS), refresh=not offset)
        runs = [engine.start(text).result() for text in texts[offset :: len(texts) // replies][:replies]]
        cut = [run for run in runs if run.finish_reason == "length"]
        # The engine does not know where a reply will end by itself, so any point on the way stands for such an end.
        on_the_way = [
            Run(events=run.events[:tokens]) for run in runs for tokens in _ON_THE_WAY if tokens <= len(run.events)
        ]
        events = [event for run in runs for event in run.events[1:] if event.score is not None]
        escalated = [event.score or 0 for event in events if event.escalated]
        kept = [event.score or 0 for event in events if not event.escalated]
        in_reach = "No" if any("out of reach" in note for note in engine.notes) else "Yes"
        print(
            f"| {multiple} | {in_reach} | {_held(cut, target)} | {_held(on_the_way, target)} | "
            f"{len(escalated) / len(events):.0%} | {fmean(escalated or [0]):.2f} | {fmean(kept or [0]):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
