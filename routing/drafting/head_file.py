"""A draft head's weights: our own file, or a checkpoint in the layout of EAGLE and EAGLE-2.

Both have `fc`, over the next token's embedding and then the hidden state, and one Llama layer with no input norm. Ours
may be narrower than the large model, so it adds `up`, which widens its output, and `token_ids`, all that it drafts.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches numpy bfloat16.
import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.cache import files_digest
from tokenpace.emulator.files.reading import parse_json, read_text
from tokenpace.emulator.files.versions import check_format
from tokenpace.emulator.files.writing import write_atomically
from tokenpace.emulator.validation import validate
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.checkpoints.pickled import read_state_dict
from tokenpace.routing.onnx_convert.architecture import Architecture, read_architecture, why_unsupported

FORMAT = "tokenpace.head"
VERSION = 1
TOKEN_IDS_FILE = "token_ids.npy"
"""Beside a converted head: the tokens that it guesses among."""

_EAGLE_FILES = ("model.safetensors", "pytorch_model.bin")


class HeadCard(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    large: str
    large_precision: str
    config: dict[str, Any]
    """The layer's shape, in the words of a transformers config."""
    data: dict[str, Any]
    held_out: dict[str, Any]


@dataclass(frozen=True)
class HeadFile:
    path: Path
    card: HeadCard | None
    """None for EAGLE's own layout."""

    def fingerprint(self) -> str:
        if self.card:  # By content, so that its converted graph serves on another machine too.
            return hashlib.sha256(self.path.read_bytes()).hexdigest()[:12]
        return files_digest([self.path, self.path.with_name("config.json")])

    def shape(self, large: Checkpoint) -> Architecture:
        """With no config of its own, its layer is shaped like the large model's."""
        beside = self.path.with_name("config.json")
        own = parse_json(read_text(beside), str(beside)) if not self.card and beside.is_file() else None
        config = self.card.config if self.card else own or large.config
        try:
            config = {**config, "model_type": "llama", "num_hidden_layers": 1}
            if reason := why_unsupported(config):
                raise InputError(f"The draft head {self.path.name} has {reason}, which cannot be run.")
            return read_architecture(config)
        except (TypeError, ZeroDivisionError):
            raise InputError(f"The config of the draft head {self.path.name} does not describe a layer.") from None

    def tensors(self, shape: Architecture, hidden_size: int, vocabulary: int) -> dict[str, np.ndarray]:
        is_pickled = self.path.suffix.lower() != ".safetensors"
        saved = read_state_dict(self.path, "head") if is_pickled else load_file(self.path)
        tensors = {name.removeprefix("model."): values for name, values in saved.items()}
        if any(name.startswith(("midlayer.", "layers.1.")) for name in tensors):
            raise InputError(
                f"{self.path.name} is an EAGLE-3 head, or has several layers. Use one of EAGLE or EAGLE-2."
            )
        for name, wanted in _shapes(tensors, shape, hidden_size).items():
            if name not in tensors or tensors[name].shape != wanted:
                found = f"is {list(tensors[name].shape)}" if name in tensors else "is missing"
                raise InputError(
                    f"In {self.path.name}, {name} {found}, and this large model needs {list(wanted)}. "
                    "Use a head that was trained for it."
                )
        if "token_ids" in tensors and not 0 <= tensors["token_ids"].min() <= tensors["token_ids"].max() < vocabulary:
            raise InputError(f"{self.path.name} drafts tokens that this large model does not have.")
        return tensors


def open_head(path: Path) -> HeadFile:
    """From a file, or from the folder of an EAGLE checkpoint."""
    if path.is_dir():
        path = next((path / name for name in _EAGLE_FILES if (path / name).is_file()), path / _EAGLE_FILES[0])
    if not path.is_file():
        raise InputError(f"There is no draft head {str(path)!r:.200}. Make one with `tokenpace head train`.")
    if path.suffix.lower() != ".safetensors":
        return HeadFile(path, None)
    try:
        with safe_open(path, "numpy") as file:
            card = (file.metadata() or {}).get("card")
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read the draft head {path}: {error}.") from None
    if card is None:
        return HeadFile(path, None)
    document = check_format(parse_json(card, path.name), FORMAT, VERSION, path.name)
    return HeadFile(path, validate(HeadCard, document, path.name))


def save_head(tensors: Mapping[str, np.ndarray], card: HeadCard, path: Path) -> None:
    write_atomically(path, save(dict(tensors), {"card": card.model_dump_json()}))


def _shapes(tensors: Mapping[str, np.ndarray], shape: Architecture, hidden_size: int) -> dict[str, tuple[int, ...]]:
    width, queries, keys = shape.hidden_size, shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    inner = len(np.atleast_1d(tensors.get("layers.0.mlp.gate_proj.weight", ())))
    layer = {
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    shapes = {"fc.weight": (width, 2 * hidden_size)} | {f"layers.0.{name}.weight": each for name, each in layer.items()}
    if "up.weight" in tensors or width != hidden_size:
        shapes |= {"up.weight": (hidden_size, width), "up.bias": (hidden_size,)}
    return shapes
