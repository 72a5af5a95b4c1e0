"""How closely routing holds the pace that it is asked for, as a multiple of the large model's own."""

from pathlib import Path
from statistics import fmean, median
from typing import Annotated

import typer

from emulator.text.prompts import read_prompts
from routing.engine.engine import Engine
from routing.machine import describe_machine
from routing.settings import Generation

_MULTIPLES = (1.2, 1.6, 2.0, 2.5)
_LENGTHS = (32, 48, 64)
_TOLERANCE = 0.1


def main(prompts: Path, replies: Annotated[int, typer.Option(help="For each pace.")] = 12) -> None:
    texts = read_prompts(prompts)
    alone = Engine.shared(Generation(mode="large").with_options(max_tokens=32))
    large_tps = median(alone.start(text).result().metrics.tokens_per_s or 0 for text in texts[:3])
    print(f"The large model alone writes {large_tps:.1f} tokens a second. {describe_machine()}\n")
    print("| Times its pace | Within 10% | Median error | Worst | Escalated | Mean score, escalated and not |")
    print("|--:|--:|--:|--:|--:|--:|")
    for offset, multiple in enumerate(_MULTIPLES):
        target = round(multiple * large_tps, 1)
        engine = Engine.shared(Generation().with_options(target_tps=target), refresh=not offset)
        runs = []
        for number, text in enumerate(texts[offset :: len(texts) // replies][:replies]):
            sampling = engine.generation.sampling.changed(max_tokens=_LENGTHS[number % len(_LENGTHS)])
            runs.append(engine.start(text, sampling).result())
        runs = [run for run in runs if run.metrics.output_tokens >= min(_LENGTHS)]
        errors = [(run.metrics.tokens_per_s or 0) / target - 1 for run in runs]
        within = sum(1 for error in errors if abs(error) <= _TOLERANCE)
        events = [event for run in runs for event in run.events[1:] if event.score is not None]
        escalated = [event.score or 0 for event in events if event.escalated]
        kept = [event.score or 0 for event in events if not event.escalated]
        print(
            f"| {multiple} | {within} of {len(runs)} | {median(map(abs, errors)):.1%} | {max(errors, key=abs):+.1%} | "
            f"{len(escalated) / len(events):.0%} | {fmean(escalated or [0]):.2f} and {fmean(kept or [0]):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
