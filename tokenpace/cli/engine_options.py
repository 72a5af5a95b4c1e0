"""The flags that choose models and how they decode, shared by every command that loads them."""

from typing import Annotated, Any, NamedTuple, get_args

from typer import Option

from tokenpace.cli.commands import Flags, panel
from tokenpace.emulator.records.call import Mode
from tokenpace.routing.paged.following import follow_under_torchrun
from tokenpace.routing.settings import (
    DEFAULT_QUALITY,
    DEFAULT_SHARE,
    LARGE_MODEL,
    LIGHT_LARGE_MODEL,
    SMALL_MODEL,
    Draft,
    Generation,
    ModelPair,
    Precision,
    implied_mode,
)

RouterOption = Annotated[
    str,
    Option("--router", "--mlp-model", envvar="MLP_MODEL", help="mlp, top1, entropy, margin, random, or a router file."),
]
_option = panel("Models")


class Decoding(NamedTuple):
    """What the decoding flags ask for. Each command has its own default for the mode."""

    mode: str | None
    options: dict[str, Any]

    def generation(self, models: ModelPair, default_mode: Mode, **more: Any) -> Generation:
        """Under torchrun, only rank 0 comes back from here to carry the command out."""
        if self.is_paged:
            follow_under_torchrun(self.options["tensor_parallel"], models.device)
        mode = self.mode or ("small" if self.is_paged else default_mode)
        return Generation(models=models).with_options(mode=mode, **self.options, **more)

    @property
    def is_paged(self) -> bool:
        return self.options["paged_attention"] or self.options["tensor_parallel"] != 1


def model_pair(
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
    device: Annotated[str, _option("cpu, or any accelerator that torch knows, such as cuda or mps.")] = "cpu",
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


def decoding_of(
    mode: Annotated[
        str | None,
        Option(
            metavar="|".join(get_args(Mode)),
            help="One model alone; the small one with help; or the large one, checking drafts.",
        ),
    ] = None,
    threshold: Annotated[float | None, Option(help="Escalate tokens scored below this: 0 none, 1 all.")] = None,
    share: Annotated[
        float | None,
        Option(help="Pick the threshold that escalates about this share.", show_default=str(DEFAULT_SHARE)),
    ] = None,
    target_tps: Annotated[
        float | None, Option(help="Hold this pace, in tokens a second, and spend the slack on the large model.")
    ] = None,
    quality: Annotated[
        float | None,
        Option(
            help="A cascade: 0 is the small model, 0.5 routing, 1 the large model's quality.",
            show_default=str(DEFAULT_QUALITY),
        ),
    ] = None,
    router: RouterOption = "mlp",
    draft: Annotated[
        Draft | None, Option(help="Who drafts. `mix` is n-gram lookup and the small model.", show_default="mix")
    ] = None,
    draft_length: Annotated[int | None, Option(help="Draft this many tokens a step.", show_default="adaptive")] = None,
    draft_head: Annotated[
        str | None, Option(metavar="FILE", help="A head from `head train`, or an EAGLE checkpoint.")
    ] = None,
    paged_attention: Annotated[
        bool, _option("Run one model on transformers' continuous batching.", "--paged-attention")
    ] = False,
    tensor_parallel: Annotated[int, _option("Split that model over this many processes or devices.")] = 1,
) -> Decoding:
    options = {name: value for name, value in locals().items() if name != "mode"}
    return Decoding(mode or implied_mode(options), options)


ModelFlags = Annotated[ModelPair, Flags(model_pair)]
DecodingFlags = Annotated[Decoding, Flags(decoding_of)]
