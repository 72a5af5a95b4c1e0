"""What to run and how to sample: the settings that the page and the command line share."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.call import Mode, Role
from tokenpace.emulator.text.tokenizing import DEFAULT_TOKENIZER
from tokenpace.emulator.timing import cascade_rule
from tokenpace.emulator.validation import Settings, Text, checked_unicode

Precision = Literal["fp32", "int8", "int4"]
Kernel = Literal["blocks", "columns"]
"""For weights of 8 bits. `onnx_convert/kernels.py` chooses."""
Draft = Literal["mix", "small", "ngram", "eagle"]

SMALL_MODEL = DEFAULT_TOKENIZER
LARGE_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LIGHT_LARGE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

DEFAULT_SHARE = 0.2
DEFAULT_QUALITY = cascade_rule.DEFAULT_QUALITY
ROUTING_UP_TO_QUALITY = cascade_rule.ROUTING_UP_TO_QUALITY
MAX_PROMPT_CHARACTERS = 1_000_000

_MODE_BY_SETTING: dict[str, Mode] = {
    "draft": "speculative",
    "draft_length": "speculative",
    "draft_head": "speculative",
    "quality": "cascade",
    "target_tps": "routed",
}


class ModelSpec(Settings):
    """One model as it is loaded."""

    name: str
    precision: Precision | None = None
    """None: int8, or int4 from a billion parameters up, where the loss is small and the gain large."""
    device: str = "cpu"
    provider: str | None = None
    context_tokens: int = 2048
    max_kv_tokens: int | None = None
    tokenizer: str | None = None
    """For an ONNX file, which has none of its own."""

    @property
    def is_onnx_file(self) -> bool:
        return self.name.lower().endswith(".onnx")

    @property
    def is_fp32_on_torch(self) -> bool:
        """An accelerator runs the weights in their own precision, unless fp32 is asked for."""
        return self.device == "cpu" or self.precision == "fp32"


class ModelPair(Settings):
    small: str = Field(default=SMALL_MODEL, min_length=1, title="The small model")
    large: str = Field(default=LARGE_MODEL, min_length=1, title="The large model")
    """Or a server's URL, where `large_model` names the model."""
    large_model: str | None = None
    tokenizer: str | None = None
    small_precision: Precision | None = Field(default=None, title="The small model's precision")
    large_precision: Precision | None = Field(default=None, title="The large model's precision")
    device: str = Field(
        default="cpu", pattern=r"^[a-z]{2,20}(:\d{1,4})?$", title="Device", examples=["cpu", "mps", "cuda:1", "xpu"]
    )
    provider: str | None = None
    context_tokens: int = Field(default=2048, ge=2, le=1_048_576, title="Context (tokens)")
    max_kv_tokens: int | None = Field(default=None, ge=16, le=10**9, title="Max KV tokens")
    """For each model. None: what fits in 1.25 GB, and at least one context."""
    paged_attention: bool = False
    tensor_parallel: int = Field(default=1, ge=1, le=1024, title="The number of ranks")
    """Over more than one, the attention is always paged."""

    @property
    def is_paged(self) -> bool:
        return self.paged_attention or self.tensor_parallel > 1

    @property
    def large_is_remote(self) -> bool:
        return self.large.lower().startswith(("http://", "https://"))

    def spec(self, role: Role) -> ModelSpec:
        return ModelSpec(
            name=self.small if role == "small" else self.large,
            precision=self.small_precision if role == "small" else self.large_precision,
            device=self.device,
            provider=self.provider,
            context_tokens=self.context_tokens,
            max_kv_tokens=self.max_kv_tokens,
            tokenizer=self.tokenizer,
        )


class Sampling(Settings):
    max_tokens: int = Field(default=128, ge=1, le=1_048_576, title="Max tokens")
    temperature: float = Field(default=0, ge=0, le=100, title="Temperature")
    top_k: int = Field(default=0, ge=0, title="Top-k")
    top_p: float = Field(default=1, gt=0, le=1, title="Top-p")
    repetition_penalty: float = Field(default=1, ge=0.01, le=100, title="Repetition penalty")
    stop: tuple[Annotated[Text, Field(min_length=1, max_length=1000)], ...] = Field(
        default=(), max_length=64, title="Stop strings"
    )
    seed: int | None = Field(default=None, ge=0, title="Seed")
    stop_token_ids: tuple[int, ...] = Field(default=(), max_length=1000, title="Stop token ids")
    ignore_eos: bool = False
    """Write exactly `max_tokens`, as benchmarks want."""
    n: int = Field(default=1, ge=1, le=128, title="The number of samples")


class Routing(Settings):
    router: str = Field(default="mlp", min_length=1, title="Router")
    threshold: float | None = Field(default=None, ge=0, le=1, title="Threshold")
    share: float | None = Field(default=None, ge=0, le=1, title="Share")
    target_tps: float | None = Field(default=None, ge=0.01, le=1_000_000, title="The pace to hold")
    quality: float | None = Field(default=None, ge=0, le=1, title="Quality")
    """The cascade's dial, from the small model's text at 0 to the large model's quality at 1."""
    tokens_per_call: int = Field(default=1, ge=1, le=64, title="Tokens per call")
    on_failure: Literal["fail", "small"] = Field(default="fail", title="What a failed call does")
    """Both are for a large model on a server."""

    @model_validator(mode="after")
    def _one_way_to_set_the_threshold(self) -> Self:
        if self.threshold is not None and self.share is not None:
            raise ValueError("Give a threshold or a share, not both: a share picks the threshold.")
        given = [self.threshold, self.share, self.target_tps, self.quality]
        if sum(1 for value in given if value is not None) > 1:
            raise ValueError(
                "Give only one of a threshold, a share, a pace to hold and a quality: each sets the others."
            )
        return self


class Drafting(Settings):
    draft: Draft = Field(default="mix", title="The drafter")
    """`mix` looks up n-grams where the text repeats, and asks the small model elsewhere."""
    length: int | None = Field(default=None, ge=0, le=30, title="The draft length")
    """None: adaptive."""
    head: str | None = None

    @property
    def uses_small_model(self) -> bool:
        return self.draft in ("mix", "small")

    @model_validator(mode="before")
    @classmethod
    def _a_head_means_eagle(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        draft = values.get("draft") or ("eagle" if values.get("head") else "mix")
        if values.get("head") and draft != "eagle":
            raise ValueError(f"A draft head is for the drafter eagle, not for {draft!s:.20}. Leave one of them out.")
        return values | {"draft": draft}


class HeadTraining(Settings):
    max_tokens: int = Field(default=256, ge=3, le=8192, title="Max tokens")
    epochs: int = Field(default=10, ge=1, le=1000, title="Epochs")
    width: int = Field(default=512, ge=32, le=16_384, multiple_of=32, title="The head's width")
    draft_tokens: int = Field(default=8192, ge=2, title="The head's vocabulary")
    device: str = "cpu"


class Generation(Settings):
    """Everything about a real run but its prompt."""

    mode: Mode = Field(default="routed", title="Mode")
    models: ModelPair = ModelPair()
    routing: Routing = Routing()
    drafting: Drafting = Drafting()
    sampling: Sampling = Sampling()
    chat: bool = True
    template_options: dict[str, Any] = Field(default_factory=dict, title="Chat template options")

    def with_options(self, **options: Any) -> Self:
        """With settings under the flat names that the command line, the page and `Engine` give them.

        Unless a mode is named, it follows from settings that only one mode has.
        """
        mode = options.pop("mode", None) or implied_mode(options) or self.mode
        if precision := options.pop("precision", None):
            options["small_precision"] = options.get("small_precision") or precision
            options["large_precision"] = options.get("large_precision") or precision
        if options.get("draft_head"):
            options.setdefault("draft", None)
        options = {name.removeprefix("draft_"): value for name, value in options.items()}
        parts = {}
        for name in ("models", "sampling", "routing", "drafting"):
            part: Settings = getattr(self, name)
            parts[name] = part.changed(**{key: options.pop(key) for key in type(part).model_fields if key in options})
        return self.changed(mode=mode, **parts, **options)

    def small_alone(self) -> Self:
        return self.changed(mode="small", routing=Routing(), drafting=Drafting())

    @model_validator(mode="after")
    def _settings_suit_the_mode(self) -> Self:
        """A pace or a quality that was silently ignored would pass for one that was met."""
        if self.models.is_paged and self.mode not in ("small", "large"):
            raise ValueError(
                f"Paged attention runs one model, and the mode is {self.mode}. Give --mode small or large."
            )
        if self.routing.target_tps is not None and self.mode != "routed":
            raise ValueError(f"Only routing can hold a pace, and the mode is {self.mode}. Leave out one of the two.")
        if self.routing.quality is not None and self.mode != "cascade":
            raise ValueError(f"Quality is the cascade's dial, and the mode is {self.mode}. Leave out one of the two.")
        if self.mode == "cascade" and (self.routing.threshold is not None or self.routing.share is not None):
            raise ValueError("A cascade is set by its quality, not by a threshold or a share.")
        return self

    @field_validator("mode", mode="before")
    @classmethod
    def _other_names(cls, mode: object) -> object:
        """The names that go with `--onnx-small-model`."""
        return {"small_only": "small", "joint": "routed"}.get(str(mode), mode)


def implied_mode(options: Mapping[str, Any]) -> Mode | None:
    return next((mode for name, mode in _MODE_BY_SETTING.items() if options.get(name) is not None), None)


def check_prompt(prompt: str) -> None:
    """What can be refused before any model is loaded."""
    if not prompt.strip():
        raise InputError("The prompt is empty. Write something for the model to answer or continue.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARACTERS:,}.")
    checked_unicode(prompt)
