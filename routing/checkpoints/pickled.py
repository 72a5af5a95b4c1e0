"""Tensors that torch saved. Nothing else is unpickled, since a pickle can run code."""

from pathlib import Path

from tokenpace.emulator.errors import InputError, require_extra
from tokenpace.routing.arrays import Floats


def read_state_dict(path: Path, what: str) -> dict[str, Floats]:
    """Also from within a training checkpoint, and without the prefix that `DataParallel` adds."""
    require_extra("torch", f"Reading {path.name}")
    import torch

    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        state = saved.get("state_dict") or saved.get("model_state_dict") or saved
        return {key.removeprefix("module."): value.detach().float().numpy() for key, value in state.items()}
    except Exception:  # Pickle fails in many ways, and torch's own message advises the unsafe way.
        raise InputError(f"{path.name} is not a file of plain tensors. Save the {what}'s state_dict().") from None
