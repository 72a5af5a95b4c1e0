"""How many two-model runs end within the untold twin's 80% band, on prompts of mixed kinds and at several lengths."""

import random
from pathlib import Path
from statistics import fmean, quantiles
from typing import Annotated

import typer
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.prompts import read_prompts
from tokenpace.routing.engine.calibration import machine_profile
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import LARGE_MODEL, Generation

import tokenpace

_DRAWS = 20


def _cut(run: Run, tokens: int) -> Run:
    """Apart from a last draft, a run's opening is the run that a lower limit would have given."""
    return run.changed(events=run.events[:tokens], calls=[call for call in run.calls if call.position < tokens])


def _coverage_pct(runs: list[Run], profile: tokenpace.Profile) -> float:
    return tokenpace.compare(runs, profile).band_coverage_pct or 0


def main(
    prompts: Annotated[Path, typer.Argument(help="Prompts of mixed kinds.")],
    large: str = LARGE_MODEL,
    mode: str = "routed",
    count: int = 32,
    fitted_on: int = 12,
    lengths: Annotated[list[int], typer.Option()] = [16, 32, 48, 64],  # noqa: B006
) -> None:
    # Every other prompt, since the band's form was chosen with the rest of MT-Bench in view.
    texts, rng = read_prompts(prompts)[1::2], random.Random(0)
    engine = Engine.shared(Generation().with_options(large=large, mode=mode, max_tokens=max(lengths)))
    calibrated = machine_profile(engine, refresh=True)
    whole = [engine.start(texts[index * len(texts) // count]).result() for index in range(count)]
    print(f"| Tokens | Fitted on {fitted_on} others | Over the draws, 10 to 90% | Compare's calibration |")
    print("|--:|--:|--:|--:|")
    for tokens in lengths:
        runs = [_cut(run, tokens) for run in whole]
        draws = [rng.sample(runs, len(runs)) for _ in range(_DRAWS)]
        covered = [_coverage_pct(each[fitted_on:], tokenpace.fit(each[:fitted_on])) for each in draws]
        low, *_, high = quantiles(covered, n=10)
        print(
            f"| {tokens} | {fmean(covered):.0f}% | {low:.0f}% to {high:.0f}% | {_coverage_pct(runs, calibrated):.0f}% |"
        )
    print(describe_machine())


if __name__ == "__main__":
    typer.run(main)
