"""From the settings of a speculative run to its policy."""

from pathlib import Path
from weakref import WeakKeyDictionary

from emulator.errors import InputError
from emulator.files.assets import asset_path
from emulator.files.cache import cache_path
from emulator.files.hub import same_model
from emulator.progress import OnProgress
from routing.drafting.costs import VERIFY_WIDTHS, step_costs_ms
from routing.drafting.drafters import Drafter, NgramDrafter, SmallDrafter
from routing.drafting.head import HeadDrafter, load_head
from routing.drafting.head_file import HeadFile, open_head
from routing.drafting.planning import StepCosts
from routing.drafting.policy import Speculative
from routing.engine.thread import EngineThread
from routing.loading.model import Model
from routing.settings import Drafting

_loaded: WeakKeyDictionary[Model, tuple[str, HeadDrafter]] = WeakKeyDictionary()
"""The head that each large model last used."""


def trained_head_path(large: str) -> Path:
    """Where `head train` saves by default, and where `eagle` looks first."""
    return cache_path("heads", f"{Path(large).name}.safetensors")


def find_head(drafting: Drafting, large: str) -> HeadFile | None:
    """Needs no weights, so a wrong head is refused before the long download."""
    if drafting.draft != "eagle":
        return None
    if drafting.head:
        head = open_head(Path(drafting.head))
        if head.card and not same_model(head.card.large, large):
            raise InputError(
                f"{head.path.name} was trained for {head.card.large}, not for {large}. Use that model, or train a head "
                "for this one."
            )
        return head
    for path in (trained_head_path(large), *sorted(asset_path("heads").glob("*.safetensors"))):
        if path.is_file() and (head := open_head(path)).card and same_model(head.card.large, large):
            return head
    raise InputError(
        f"No draft head is trained for {large}. Make one with `tokenpace head train`, give one with --draft-head, "
        "or choose another drafter."
    )


def speculative_policy(
    drafting: Drafting,
    models: list[Model],
    head: HeadFile | None,
    engine: EngineThread,
    on_progress: OnProgress,
    refresh: bool = False,
) -> Speculative:
    """`models` ends with the large one."""
    *small, large = models
    drafters: list[Drafter] = [NgramDrafter()] if drafting.draft in ("ngram", "mix") else []
    drafters += map(SmallDrafter, small)
    guess_ms, read_ms = {}, 0.0
    if head:
        if _loaded.get(large, ("",))[0] != head.fingerprint():
            _loaded[large] = head.fingerprint(), load_head(head, large, on_progress)
        drafters.append(loaded := _loaded[large][1])
        guess_ms["eagle"] = loaded.guess_ms
    if drafting.length is not None:
        return Speculative(large, drafters, drafting.length)
    for model in small:
        steps_ms = step_costs_ms(engine, model, (1, 16), on_progress, refresh)
        guess_ms["small"], read_ms = steps_ms[0], (steps_ms[-1] - steps_ms[0]) / len(steps_ms)
    verify_ms = step_costs_ms(engine, large, VERIFY_WIDTHS, on_progress, refresh)
    return Speculative(large, drafters, StepCosts(verify_ms, guess_ms, read_ms))
