"""A CITER-style router from a `.pth` file: Linear(H, 2H), BatchNorm, ReLU, Linear(2H, H), Linear(H, 1), sigmoid."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenpace.emulator.errors import InputError
from tokenpace.routing.arrays import Floats
from tokenpace.routing.checkpoints.pickled import read_state_dict

SUFFIXES = (".pth", ".pt")
_NORM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class CiterRouter:
    """The norm is folded into the first layer, and the last two layers into one."""

    name: str
    weight: Floats
    bias: Floats
    output_weight: Floats
    output_bias: float

    def __call__(self, logits: Floats, hidden: Floats) -> float:
        units = np.maximum(np.einsum("ui,i->u", self.weight, hidden) + self.bias, 0)
        return (1 + math.tanh((float(units @ self.output_weight) + self.output_bias) / 2)) / 2

    def check_hidden_size(self, size: int, model: str) -> None:
        if size != self.weight.shape[1]:
            raise InputError(
                f"{self.name} takes a hidden state of {self.weight.shape[1]} values, and {model} has {size}."
            )


def read_citer_router(path: Path) -> CiterRouter:
    state = read_state_dict(path, "router")
    size = state["mlp.0.weight"].shape[-1] if "mlp.0.weight" in state else 0
    shapes = {"mlp.0.weight": (2 * size, size), "mlp.4.weight": (size, 2 * size), "mlp.4.bias": (size,)}
    shapes |= {
        f"mlp.{name}": (2 * size,) for name in ("0.bias", "1.weight", "1.bias", "1.running_mean", "1.running_var")
    }
    for key, shape in (shapes | {"linear.weight": (1, size), "linear.bias": (1,)}).items():
        if key not in state:
            raise InputError(f"{path.name} has no {key}. A router needs the layers mlp.0, mlp.1, mlp.4 and linear.")
        if state[key].shape != shape:
            raise InputError(
                f"In {path.name}, {key} has the shape {list(state[key].shape)}, and must have {list(shape)}."
            )
    gain = state["mlp.1.weight"] / np.sqrt(state["mlp.1.running_var"] + _NORM_EPSILON)
    last = state["linear.weight"][0]
    return CiterRouter(
        path.name,
        state["mlp.0.weight"] * gain[:, None],
        (state["mlp.0.bias"] - state["mlp.1.running_mean"]) * gain + state["mlp.1.bias"],
        last @ state["mlp.4.weight"],
        float(last @ state["mlp.4.bias"] + state["linear.bias"][0]),
    )
