"""Decode speed beside another checkout of tokenpace, such as the last release, taking turns."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import typer

# It uses only the public API, so that any release can run it.
_WORKER = """
import json, sys, tokenpace
engine = tokenpace.Engine(**json.loads(sys.argv[1]))
for number in sys.stdin:
    prompt = f"Tell me a story about the number {number}"
    [run] = engine.generate([prompt], tokenpace.Sampling(max_tokens=48, ignore_eos=True))
    print(run.metrics.tokens_per_s, flush=True)
"""
_LIGHT = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MODES = {
    "Small": {},
    "Routed, light pair": {"large": _LIGHT},
    "Speculative, light pair": {"large": _LIGHT, "draft_length": 3},
}


def _paces(checkouts: list[Path], options: object, rounds: int) -> list[list[float]]:
    paces: list[list[float]] = [[] for _ in checkouts]
    with ExitStack() as stack:
        workers = []
        for checkout in checkouts:
            command = [sys.executable, "-c", _WORKER, json.dumps(options)]
            environment = os.environ | {"PYTHONPATH": str(checkout)}
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=checkout, env=environment)
            workers.append(stack.enter_context(process))
        for number in range(rounds + 1):
            for worker, own in list(zip(workers, paces, strict=True))[:: 1 if number % 2 else -1]:
                assert worker.stdin and worker.stdout
                print(number, file=worker.stdin, flush=True)
                own.append(float(worker.stdout.readline()))
    return [own[1:] for own in paces]  # In the first round the other one may still have been loading.


def main(other: Path, rounds: int = 10) -> None:
    print("| Mode | This checkout, tok/s | The other | Median ratio |\n|---|--:|--:|--:|")
    for name, options in _MODES.items():
        ours, theirs = _paces([Path(__file__).parent.parent, other.resolve()], options, rounds)
        ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
        print(f"| {name} | {median(ours):.1f} | {median(theirs):.1f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
