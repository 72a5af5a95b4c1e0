"""The flags that choose models, shared by every command that loads them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from routing.settings import LARGE_MODEL, LIGHT_LARGE_MODEL, SMALL_MODEL, ModelPair, Precision


def _option(text: str, *flags: str, **details: Any) -> Any:
    return Option(*flags, help=text, rich_help_panel="Models", **details)


def _model_pair(
    small: Annotated[
        str,
        _option(
            "The small model: a Hub id, a folder or an ONNX file.",
            "--small",
            "--onnx-small-model",
            envvar="ONNX_SMALL_MODEL",
        ),
    ] = SMALL_MODEL,
    large: Annotated[str, _option("The large model, or a server's URL. `light` is the 360M one.")] = LARGE_MODEL,
    large_model: Annotated[str | None, _option("The model's name on that server.", show_default="its first")] = None,
    tokenizer: Annotated[
        str | None, _option("For an ONNX file, a mock, or an endpoint with no usage.", envvar="TOKENIZER")
    ] = None,
    precision: Annotated[Precision | None, _option("Of both.", show_default="int8; int4 from 1B parameters")] = None,
    small_precision: Annotated[Precision | None, _option("Overrides --precision.")] = None,
    large_precision: Annotated[Precision | None, _option("Overrides --precision.")] = None,
    device: Annotated[str, _option("cpu, or through torch cuda or mps.")] = "cpu",
    provider: Annotated[str | None, _option("An ONNX Runtime execution provider.")] = None,
    context_tokens: Annotated[int, _option("Room for the prompt and the reply together.")] = 2048,
    max_kv_tokens: Annotated[
        int | None, _option("The most KV memory of each model.", show_default="what fits in 1.25 GB")
    ] = None,
) -> ModelPair:
    return ModelPair.checked(
        small=small,
        large=LIGHT_LARGE_MODEL if large == "light" else large,
        large_model=large_model,
        tokenizer=tokenizer,
        small_precision=small_precision or precision,
        large_precision=large_precision or precision,
        device=device,
        provider=provider,
        context_tokens=context_tokens,
        max_kv_tokens=max_kv_tokens,
    )


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the model flags in place of its first parameter, which receives them as a `ModelPair`."""
    flags = inspect.signature(_model_pair).parameters

    @wraps(command)
    def run(**options: Any) -> None:
        command(_model_pair(**{name: options.pop(name) for name in flags}), **options)

    own = list(inspect.signature(command).parameters.values())[1:]
    run.__signature__ = inspect.Signature([*own, *flags.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags.values())}
    return run
