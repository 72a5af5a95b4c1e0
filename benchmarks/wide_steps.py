"""What gains from steps of several tokens, side by side in one run: speculation, the cascade and a batch of 8."""

from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from tokenpace.emulator.analysis.load import Limits, levels
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.prompts import read_prompts, sample_prompts
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import LARGE_MODEL, Generation

import tokenpace
from benchmarks.support.distance import unseen
from benchmarks.support.taking_turns import replies_in_turns

_STREAMS = 8
_MODES = ("speculative", "cascade")


def _pace(runs: list[Run]) -> float:
    """After the first token."""
    total_ms = sum(run.events[-1].t_ms - run.events[0].t_ms for run in runs)
    return 1000 * sum(run.metrics.output_tokens - 1 for run in runs) / total_ms


def _gain(rows: list[dict[str, Run]], mode: str) -> float:
    return _pace([row[mode] for row in rows]) / _pace([row["large"] for row in rows])


def _batch_gain(max_tokens: int, rounds: int) -> float:
    engine, sampling = tokenpace.Engine(), tokenpace.Sampling(max_tokens=max_tokens, ignore_eos=True)
    texts = (sample_prompts("english") or [])[:_STREAMS]

    def throughput(streams: int, first_number: int) -> float:
        runs = engine.generate(
            [unseen(text, first_number + index) for index, text in enumerate(texts[:streams])], sampling
        )
        return levels(runs, Limits())[0].output_tokens_per_s or 0

    return median(throughput(_STREAMS, 100 * each) / throughput(1, 100 * each + 50) for each in range(1, rounds + 1))


def main(
    prompts: Annotated[Path, typer.Argument(help="Prompts of mixed kinds.")],
    large: str = LARGE_MODEL,
    count: int = 16,
    max_tokens: int = 64,
    batch_rounds: int = 3,
) -> None:
    texts, base = read_prompts(prompts), Generation().with_options(large=large, max_tokens=max_tokens)
    engines = {mode: Engine.shared(base.with_options(mode=mode), refresh=True) for mode in ("large", *_MODES)}
    rows = []
    print("| Prompt tokens | Reply tokens | Speculation | Cascade |\n|--:|--:|--:|--:|")
    for index in range(count):
        row = replies_in_turns(engines, texts[index * len(texts) // count])
        if all(run.metrics.output_tokens > 1 for run in row.values()):
            rows.append(row)
            gains = " | ".join(f"{_gain([row], mode):.2f}" for mode in _MODES)
            print(f"| {row['large'].prompt_tokens} | {row['large'].metrics.output_tokens} | {gains} |")
    step_ms = engines["cascade"].models_used[-1].step_ms or [1]
    print(
        f"\nThe large model's step takes {step_ms[0]:.0f} ms for 1 token, and {step_ms[-1]:.0f} for {len(step_ms)}.\n"
    )
    print("| Mode | Pace against the large model | On its worst prompt |\n|---|--:|--:|")
    for mode in _MODES:
        print(f"| {mode} | {_gain(rows, mode):.2f} | {min(_gain([row], mode) for row in rows):.2f} |")
    print(f"\n{_STREAMS} streams of the small model give {_batch_gain(2 * max_tokens, batch_rounds):.2f} times one.")
    print(describe_machine())


if __name__ == "__main__":
    typer.run(main)
