"""Right answers against time: the cascade beside top-1 routing and each model alone.

Answers are written in a batch and cached, so that part resumes and needs no quiet machine. The timing does.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from emulator.progress import ignore_progress
from emulator.records.run import Run
from emulator.text.prompts import read_prompt_records
from routing.engine.engine import Engine, shared_batcher
from routing.machine import describe_machine
from routing.router.evaluation import accuracy, read_problems
from routing.router.rules import top1
from routing.router.scores import own_reply_scores
from routing.settings import DEFAULT_QUALITY, Generation, Sampling

_ANSWER_TOKENS = 256
_TIMED_TOKENS = 96
_THRESHOLD_PROMPTS = 8


def _engine(**options: Any) -> Engine:
    return Engine.shared(Generation().with_options(**options))


def _top1_threshold(training: Path, share: float) -> float:
    """Found on training problems, so that nothing is tuned on the problems that are scored."""
    sums = [each["prompt"] for each in read_prompt_records(training).values() if each.get("source") == "gsm8k_train"]
    scores = own_reply_scores(shared_batcher, _engine(mode="small").models["small"], top1, sums[:_THRESHOLD_PROMPTS])
    return round(float(np.quantile(scores, share)), 2)


def _ms_per_token(runs: list[Run]) -> float:
    """After the first token."""
    total_ms = sum(run.events[-1].t_ms - run.events[0].t_ms for run in runs)
    return total_ms / sum(run.metrics.output_tokens - 1 for run in runs)


def main(
    problems: Annotated[Path, typer.Argument(help='JSON Lines with a "prompt" and an "answer".')],
    training: Annotated[Path, typer.Argument(help="The training prompts.")],
    limit: int = 300,
    quality: float = DEFAULT_QUALITY,
    top1_share: Annotated[float, typer.Option(help="Choose it so that routing takes as long as the cascade.")] = 0.3,
    timed: Annotated[int, typer.Option(help="Problems to time, one request at a time and taking turns.")] = 8,
) -> None:
    asked = read_problems(problems)[:limit]
    engines = {
        "Large": _engine(mode="large"),
        f"Cascade at {quality:g}": _engine(quality=quality),
        "Top-1 routing": _engine(router="top1", threshold=_top1_threshold(training, top1_share)),
        "Small": _engine(mode="small"),
    }
    scores = {name: accuracy(each, name, asked, _ANSWER_TOKENS, ignore_progress) for name, each in engines.items()}
    runs: dict[str, list[Run]] = {name: [] for name in engines}
    for problem in asked[:timed]:
        for name, engine in engines.items():
            runs[name].append(engine.start(problem.prompt, Sampling(max_tokens=_TIMED_TOKENS)).result())
    gap = scores["Large"].right - scores["Small"].right
    print(f"| Written by | Right, of {len(asked)} | 95% interval | Of the gap | Pace against large |")
    print("|---|--:|--:|--:|--:|")
    for name, score in scores.items():
        low, high = score.interval
        recovered = (score.right - scores["Small"].right) / gap
        speed_up = f"{_ms_per_token(runs['Large']) / _ms_per_token(runs[name]):.2f}" if timed else "–"
        print(f"| {name} | {score.right} | {low:.0%} to {high:.0%} | {recovered:.0%} | {speed_up} |")
    print(describe_machine())


if __name__ == "__main__":
    typer.run(main)
