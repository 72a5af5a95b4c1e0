"""How often a quantised model's top token is fp32's, along replies that transformers wrote in fp32."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from tokenpace.routing.backends.interface import Feed
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.settings import LARGE_MODEL, ModelSpec, Precision

from benchmarks.support.fp32_replies import prompts_and_replies


def main(
    prompts: Annotated[Path, typer.Argument(help="Prompts that the quantiser was not tuned on.")],
    model: str = LARGE_MODEL,
    precision: Precision | None = None,
    count: int = 32,
    tokens: int = 112,
) -> None:
    loaded = load_model(ModelSpec(name=model, precision=precision))
    chosen = prompts_and_replies(model, prompts, count, tokens)
    agrees = []
    for prompt, reply in chosen:
        sequence = loaded.backend.open()
        [output] = loaded.backend.forward([Feed(sequence, prompt + reply[:-1], rows=len(reply))])
        loaded.backend.close(sequence)
        agrees += list(output.logits.argmax(-1) == reply)
    share = np.mean(agrees)
    margin = 1.96 * np.sqrt(share * (1 - share) / len(agrees))
    print(f"{model} {loaded.precision}: {share:.1%} ± {margin:.1%} of {len(agrees):,} tokens, on {len(chosen)} prompts")


if __name__ == "__main__":
    typer.run(main)
