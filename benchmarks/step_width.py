"""Whether a token's logits depend on how many tokens its step reads, and what a wider step costs."""

import time
from statistics import median
from typing import Annotated

import numpy as np
import typer
from tokenpace.routing.backends.interface import Feed
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import LARGE_MODEL, ModelSpec

_WIDTHS = (1, 2, 4, 16)


def main(
    model: str = LARGE_MODEL,
    rounds: int = 15,
    repeats: Annotated[int, typer.Option(help="Of the question. 85 make a text of about a thousand tokens.")] = 1,
) -> None:
    loaded = load_model(ModelSpec(name=model))
    backend = loaded.backend
    token_ids = loaded.tokenizer.encode_prompt(" ".join(["Why is the sky blue? Answer in three sentences."] * repeats))
    prompt, rest = token_ids[: -max(_WIDTHS)], token_ids[-max(_WIDTHS) :]
    sequence = backend.open()
    for start in range(0, len(prompt), backend.max_feed_tokens):
        backend.forward([Feed(sequence, prompt[start : start + backend.max_feed_tokens])])
    logits = {}
    times_ms: dict[int, list[float]] = {width: [] for width in _WIDTHS}
    for width in _WIDTHS * rounds:
        backend.rewind(sequence, len(prompt))
        started = time.perf_counter()
        [output] = backend.forward([Feed(sequence, rest[:width], rows=width)])
        times_ms[width].append((time.perf_counter() - started) * 1000)
        logits[width] = output.logits[0]
    print("| Tokens in the step | Time, ms | Of a step of one | Largest change in a logit, from a step of 2 |")
    print("|--:|--:|--:|--:|")
    for width in _WIDTHS:
        ms = median(times_ms[width])
        print(
            f"| {width} | {ms:.0f} | {ms / median(times_ms[1]):.2f} | {np.abs(logits[width] - logits[2]).max():.2g} |"
        )
    print(f"After {len(prompt)} tokens. {describe_machine()}")


if __name__ == "__main__":
    typer.run(main)
