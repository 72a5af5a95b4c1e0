"""The errors that users see. Each message names the cause and the cure."""

import sys
from importlib.util import find_spec


class TokenpaceError(Exception):
    """Something failed for a reason that the message explains."""


class InputError(TokenpaceError, ValueError):
    """A setting, file or name cannot be used as given."""


class OfflineError(TokenpaceError):
    """The Hugging Face Hub cannot be reached and the cache lacks the file."""


_EXTRA_MODULES = {
    "app": ("gradio", "onnxruntime", "onnx"),
    "torch": ("torch", "transformers"),
    "video": ("av", "PIL", "playwright"),
}


def require_extra(extra: str, purpose: str) -> None:
    if any(find_spec(module) is None for module in _EXTRA_MODULES[extra]):
        command = f'{sys.executable} -m pip install ".[{extra}]"'  # The README's environment is never activated.
        raise InputError(f'{purpose} needs the "{extra}" extra. In the checkout, run: {command}')
