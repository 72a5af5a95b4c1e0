"""What a guess costs the small model and how often it is right, in 8 bits or 4, and from a shortlist."""

import time
from pathlib import Path
from statistics import fmean, median

import numpy as np
import typer
from tokenpace.routing.backends.interface import Backend, Feed
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import LARGE_MODEL, SMALL_MODEL, ModelSpec, Precision

from benchmarks.support.fp32_replies import prompts_and_replies

_PRECISIONS: tuple[Precision, ...] = ("int8", "int4")
_STEPS = 150


def _step_ms(backend: Backend, sequence: int, prompt: list[int]) -> float:
    backend.rewind(sequence, len(prompt))
    started = time.perf_counter()
    backend.forward([Feed(sequence, prompt[-1:])])
    return (time.perf_counter() - started) * 1000


def _right_guesses(backend: Backend, prompt: list[int], reply: list[int]) -> dict[bool, list[bool]]:
    """Along the large model's reply, by whether the guess is only among frequent tokens and those in the text."""
    sequence = backend.open()
    [output] = backend.forward([Feed(sequence, prompt + reply[:-1], rows=len(reply))])
    backend.close(sequence)
    vocabulary = output.logits.shape[1]
    allowed = np.arange(vocabulary) < vocabulary // 4  # A tokenizer numbers frequent tokens first.
    allowed[prompt] = True
    right: dict[bool, list[bool]] = {False: [], True: []}
    for logits, token in zip(output.logits, reply, strict=True):
        right[False].append(logits.argmax() == token)
        right[True].append(np.where(allowed, logits, -np.inf).argmax() == token)
        allowed[token] = True
    return right


def main(prompts: Path) -> None:
    texts = prompts_and_replies(LARGE_MODEL, prompts)
    backends = {each: load_model(ModelSpec(name=SMALL_MODEL, precision=each)).backend for each in _PRECISIONS}
    guesses = {each: [_right_guesses(backend, *text) for text in texts] for each, backend in backends.items()}
    prompt = texts[0][0]
    sequences = {each: backend.open() for each, backend in backends.items()}
    for each, backend in backends.items():
        backend.forward([Feed(sequences[each], prompt)])
    steps_ms: dict[Precision, list[float]] = {each: [] for each in _PRECISIONS}
    for _ in range(_STEPS):
        for each, times in steps_ms.items():
            times.append(_step_ms(backends[each], sequences[each], prompt))
    print("| Precision | A guess, ms | Right | Right, from a shortlist |\n|---|--:|--:|--:|")
    for each, times in steps_ms.items():
        whole, short = (fmean(guess for reply in guesses[each] for guess in reply[key]) for key in (False, True))
        print(f"| {each} | {median(times):.2f} | {whole:.1%} | {short:.1%} |")
    print(describe_machine())


if __name__ == "__main__":
    typer.run(main)
