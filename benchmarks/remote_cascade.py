"""A cascade whose large model is on a server, beside the local cascade and top-1 routing to the same server.

Answers are written in a batch and cached, so that part resumes and needs no quiet machine. The timing does.
"""

from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer
from tokenpace.emulator.progress import ignore_progress
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.timing.distant_cascade import distant_calls
from tokenpace.emulator.timing.regression import wilson_interval
from tokenpace.emulator.timing.retiming import Scenario, what_if
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import LARGE_MODEL, Generation, Sampling
from tokenpace.routing.training.evaluation import answers, is_right, read_problems

from benchmarks.support.distance import distant, model_server, unseen

_ANSWER_TOKENS = 256
_TIMED = Sampling(max_tokens=48, ignore_eos=True)


def _engine(large: str, **options: Any) -> Engine:
    return Engine.shared(Generation().with_options(large=large, **options))


def _calls_a_token(runs: list[Run]) -> float:
    return sum(len(run.calls_to("large")) for run in runs) / sum(run.metrics.output_tokens for run in runs)


def _counts(calls: list[ModelCall]) -> dict[str, int]:
    checks = [call for call in calls if call.model == "large"]
    checked = sum(call.tokens_drafted + 1 for call in checks if call.position)
    return {"calls": len(checks), "small steps": len(calls) - len(checks), "tokens checked": checked}


def main(
    problems: Annotated[Path, typer.Argument(help='JSON Lines with a "prompt" and an "answer".')],
    large: str = LARGE_MODEL,
    limit: int = 100,
    timed: Annotated[int, typer.Option(help="Problems to time, one request at a time and taking turns.")] = 10,
    round_trip_ms: float = 50,
) -> None:
    asked = read_problems(problems)
    with model_server(large) as url:
        far = distant(url, round_trip_ms)
        engines = {
            "The cascade, here": _engine(large, mode="cascade"),
            "The cascade, on the server": _engine(far, mode="cascade"),
            "Top-1 routing at 0.8, to the server": _engine(far, router="top1", threshold=0.8),
        }
        replies = {
            name: answers(engine, name, asked[:limit], _ANSWER_TOKENS, ignore_progress)
            for name, engine in engines.items()
        }
        timed_runs: dict[str, list[Run]] = {name: [] for name in engines}
        for number, problem in enumerate(asked[:timed]):
            for offset, (name, engine) in enumerate(engines.items()):
                prompt = unseen(problem.prompt, 2 * number + offset // 2)  # The two cascades get the same one.
                timed_runs[name].append(engine.start(prompt, _TIMED).result())

    print(
        f"| Written by | Right, of {limit} | 95% interval | Calls a token | Of routing's | Tok/s |\n|---|" + "--:|" * 5
    )
    *_, routing_calls = map(_calls_a_token, replies.values())
    for name, runs in replies.items():
        right = sum(is_right(run.text, problem.answer) for run, problem in zip(runs, asked, strict=False))
        low, high = wilson_interval(right / len(runs), len(runs))
        calls = _calls_a_token(runs)
        pace = f"{median(run.metrics.tokens_per_s or 0 for run in timed_runs[name]):.1f}" if timed else "–"
        print(f"| {name} | {right} | {low:.0%} to {high:.0%} | {calls:.3f} | {calls / routing_calls:.2f} | {pace} |")
    if timed:
        local, remote, _ = timed_runs.values()
        predicted_ms = [what_if(here, Scenario(round_trip_ms=round_trip_ms)).both.e2e_ms for here in local]
        errors = [ms / there.duration_ms - 1 for ms, there in zip(predicted_ms, remote, strict=True)]
        extremes = f"{min(errors):+.0%} to {max(errors):+.0%}"
        print(f"\nFrom the local run, what-if is {median(map(abs, errors)):.1%} off the server's ({extremes}).")
        print(f"Over all the runs it is {sum(predicted_ms) / sum(run.duration_ms for run in remote) - 1:+.1%}.")
        pairs = [
            (_counts(distant_calls(here)), _counts(there.calls)) for here, there in zip(local, remote, strict=True)
        ]
        for name in pairs[0][0]:
            print(f"In {name}, it is {median(abs(ours[name] / real[name] - 1) for ours, real in pairs):.1%} off.")
    print(describe_machine())


if __name__ == "__main__":
    typer.run(main)
