"""What every tab is given: the owner's settings, and the parts of the page that they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import gradio as gr

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.text.tokenizing import DEFAULT_TOKENIZER
from tokenpace.routing.router.rules import RULES
from tokenpace.routing.settings import LIGHT_LARGE_MODEL, Generation, ModelPair
from tokenpace.setup.setup import Setup
from tokenpace.ui.files import Files
from tokenpace.ui.handover import Handover
from tokenpace.ui.memory import BrowserMemory
from tokenpace.ui.public import limits
from tokenpace.ui.public.warming import Warming
from tokenpace.ui.saved_items import SavedItemMenus
from tokenpace.ui.serving import Serving

_SUGGESTED_TOKENIZERS = (DEFAULT_TOKENIZER, "openai-community/gpt2", "google/flan-t5-small")


@dataclass(frozen=True)
class Playground:
    page: gr.Blocks
    tabs: gr.Tabs
    menus: SavedItemMenus
    handover: Handover
    memory: BrowserMemory
    files: Files
    serving: Serving
    models: ModelPair
    router: str
    public: bool
    """Visitors then choose only among the owner's models: no path or Hub id of theirs is opened."""
    warming: Warming

    @property
    def tokenizers(self) -> list[str]:
        return _offered_tokenizers(self.models)

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys([self.models.small, self.models.large, LIGHT_LARGE_MODEL]))

    @property
    def routers(self) -> list[str]:
        return list(dict.fromkeys(["mlp", *RULES, self.router]))

    def check_setup(self, setup: Setup) -> None:
        if self.public:
            check_public_setup(setup, self.models)

    def check_generation(self, generation: Generation, prompts: Iterable[str]) -> None:
        if not self.public:
            return
        _check_offered(generation.routing.router, self.routers)
        _check_offered(generation.models.large, [pair.large for pair in offered_pairs(self.models)])
        if generation.models not in offered_pairs(self.models) or generation.drafting.head:
            raise InputError("This playground runs its own models as they are. Run your own to choose others.")
        limits.check_size(generation.sampling.max_tokens, limits.REPLY_TOKENS, "tokens in a reply")
        limits.check_prompts(prompts)


def offered_pairs(models: ModelPair) -> list[ModelPair]:
    """The light pair, then the owner's."""
    return list(dict.fromkeys([models.changed(large=LIGHT_LARGE_MODEL), models]))


def check_public_setup(setup: Setup, models: ModelPair) -> None:
    _check_offered(setup.tokenizer, _offered_tokenizers(models))
    limits.check_setup(setup)


def _offered_tokenizers(models: ModelPair) -> list[str]:
    return list(dict.fromkeys([*_SUGGESTED_TOKENIZERS, models.tokenizer or models.small]))


def _check_offered(name: str, offered: list[str]) -> None:
    if name not in offered:
        raise InputError(f"This playground offers only {', '.join(offered)}. Run your own to use {name!r:.80}.")


def is_on(query: Mapping[str, str], name: str) -> bool:
    return query.get(name, "").lower() in ("1", "true", "yes")
