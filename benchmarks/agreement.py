"""How often a quantised model's top token is fp32's, along replies that transformers wrote in fp32."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from emulator.files.cache import cache_path, digest, write_cached
from emulator.progress import ignore_progress
from emulator.text.prompts import read_prompts
from routing.backends.interface import Feed
from routing.loading.checkpoint import open_checkpoint
from routing.loading.model import load_model
from routing.loading.tokenizer import ModelTokenizer
from routing.settings import LARGE_MODEL, ModelSpec, Precision

_LONGEST_PROMPT = 80


def _fp32_replies(model: str, prompts: list[list[int]], tokens: int) -> list[list[int]]:
    path = cache_path("benchmarks", digest((model, prompts, tokens), 16) + ".json")
    if not path.exists():
        import torch

        from routing.backends.torch_backend import load_torch_model

        checkpoint = open_checkpoint(model)
        checkpoint.fetch_weights(ignore_progress)
        module, width, end_ids = (
            load_torch_model(checkpoint),
            max(map(len, prompts)),
            ModelTokenizer(checkpoint).end_ids,
        )
        padded = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt in prompts])
        written = module.generate(
            padded.clamp(min=0), attention_mask=(padded >= 0).long(), max_new_tokens=tokens, do_sample=False
        )
        replies = written[:, width:].tolist()
        cut = [reply[: next((at + 1 for at, token in enumerate(reply) if token in end_ids), None)] for reply in replies]
        write_cached(path, json.dumps(cut))
    return json.loads(path.read_text())


def main(
    prompts: Annotated[Path, typer.Argument(help="Prompts that the quantiser was not tuned on.")],
    model: str = LARGE_MODEL,
    precision: Precision | None = None,
    count: int = 32,
    tokens: int = 112,
) -> None:
    loaded = load_model(ModelSpec(name=model, precision=precision))
    short = [
        ids for text in read_prompts(prompts) if len(ids := loaded.tokenizer.encode_prompt(text)) <= _LONGEST_PROMPT
    ]
    chosen = [short[index] for index in sorted(set(np.linspace(0, len(short) - 1, count, dtype=int)))]
    agrees = []
    for prompt, reply in zip(chosen, _fp32_replies(model, chosen, tokens), strict=True):
        sequence = loaded.backend.open()
        [output] = loaded.backend.forward([Feed(sequence, prompt + reply[:-1], rows=len(reply))])
        loaded.backend.close(sequence)
        agrees += list(output.logits.argmax(-1) == reply)
    share = np.mean(agrees)
    margin = 1.96 * np.sqrt(share * (1 - share) / len(agrees))
    print(f"{model} {loaded.precision}: {share:.1%} ± {margin:.1%} of {len(agrees):,} tokens, on {len(chosen)} prompts")


if __name__ == "__main__":
    typer.run(main)
