"""The profiles, runs and last results that one visitor can use, and the menus that offer them in every tab."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import gradio as gr
from pydantic import Field, TypeAdapter, ValidationError

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.timing.presets import is_profile_file, listed_presets, presets
from tokenpace.emulator.timing.profile import Profile, read_profile
from tokenpace.jobs.importing import ImportRequest, import_file
from tokenpace.setup.recordings import recorded_measurement, recorded_modes
from tokenpace.store.items import Content, Listing, listing_of
from tokenpace.store.saved import GONE, NotWrittenError, Store
from tokenpace.ui.public import limits
from tokenpace.ui.widgets import QUIET, Updates, toast_text

Choices = list[tuple[str, str]]
Item = Profile | list[Run]
Suits = Callable[[Listing], bool]
BrowserId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Result = TypeVar("Result")

RECORDED_MEASUREMENT = "recorded-measurement"
ONLY_CALLS = (
    "Only the trace's model calls are used here, without the time of tools and other spans. "
    "Open the file on Emulate to play its turns whole."
)

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@cache
def _recorded() -> dict[str, tuple[str, Trace]]:
    """What every visitor starts with: each one's label and runs."""
    modes = recorded_modes()
    runs = {f"recorded-{mode}": (f"Recorded: {mode}", Trace([modes[mode]], [])) for mode in ("routed", "speculative")}
    return runs | {RECORDED_MEASUREMENT: ("Recorded: an endpoint", Trace(recorded_measurement(), []))}


@cache
def _shipped() -> dict[str, tuple[str, Content]]:
    return {**_recorded(), **{key: (each.name, each) for key, each in presets().items()}}


class SavedItems:
    """The store as one browser sees it, together with what ships. `browser` may be unknown, given its `window`."""

    def __init__(self, store: Store, browser: str = "", window: str = "") -> None:
        self.store = store
        self._browser = browser
        self._window = window
        self._added = 0
        self.sent: dict[str, Any] = {}
        """What was last handed over to each tab of this window."""

    def __hash__(self) -> int:
        """Gradio tells that a state has changed by its hash."""
        return hash((id(self), self._added))

    @property
    def browser(self) -> str:
        return self._browser or self.store.browser_of(self._window) or self._window

    def add(self, name: str, item: Item, turns: Sequence[Turn] = (), file_name: str = "") -> str:
        """Gives its key."""
        content = item if isinstance(item, Profile) else Trace(item, list(turns))
        if shipped := [key for key, (_, each) in _shipped().items() if each == content]:
            return shipped[0]
        if self.store.quota:
            limits.check_playable(item)
        self._added += 1
        try:
            return self.store.add(self.browser, name, content, file_name)
        except NotWrittenError as error:
            gr.Warning(toast_text(str(error)), duration=30)
            return error.key

    def add_file(self, path: Path) -> str:
        if is_profile_file(path):
            profile = read_profile(path)
            return self.add(profile.name, profile)
        runs, turns = import_file(ImportRequest(file=path)).trace
        if not runs and not turns:
            raise InputError(f"{path.name} has no runs.")
        if runs and turns:
            runs[0].notes = [ONLY_CALLS, *runs[0].notes]
        return self.add(path.name, runs, turns, path.name)

    def content(self, key: str) -> Content:
        shipped = _shipped().get(key)
        return shipped[1] if shipped else self.store.get(self.browser, key)

    def get(self, key: str) -> Item:
        content = self.content(key)
        return content if isinstance(content, Profile) else content.runs

    def turns(self, key: str) -> Sequence[Turn]:
        listing = self._listing(key)
        content = self.content(key) if listing and listing.turn_count else None
        return content.turns if isinstance(content, Trace) else ()

    def __contains__(self, key: str) -> bool:
        return self._listing(key) is not None

    def holds_runs(self, key: str) -> bool:
        listing = self._listing(key)
        return bool(listing and listing.kind == "trace")

    def name(self, key: str) -> str:
        return self._existing(key).name

    def label(self, key: str) -> str:
        return _label(self._existing(key))

    def own(self) -> list[Listing]:
        """The newest first."""
        return list(self.store.listings(self.browser).values())

    def choices(self, suits: Suits | None = None) -> Choices:
        """A trace of turns that has no model calls is not among them."""
        shipped = [self._existing(key) for key in (*_recorded(), *listed_presets())]
        usable = [each for each in (*self.own(), *shipped) if each.kind == "profile" or each.run_count]
        return [(_label(each), each.key) for each in usable if not suits or suits(each)]

    def recordings(self) -> Choices:
        """The traces that have turns."""
        return [(f"{each.name:.60}", each.key) for each in self.own() if each.turn_count]

    def keep_result(self, tab: str, result: object) -> None:
        """What the tab shows again after a reload or a restart: any typed value that pydantic can write."""
        with suppress(TokenpaceError):  # `add` has told the visitor what is wrong with the disk.
            self.store.keep_result(self.browser, tab, _adapter(type(result)).dump_json(result))

    def last_result(self, tab: str, kind: type[Result]) -> Result | None:
        """None also if another release drew it differently. Its runs are then still among the saved items."""
        try:
            return _adapter(kind).validate_json(self.store.result(self.browser, tab) or b"")
        except ValidationError:
            return None

    def _listing(self, key: str) -> Listing | None:
        shipped = _shipped().get(key)
        return listing_of(key, *shipped) if shipped else self.store.listing(self.browser, key)

    def _existing(self, key: str) -> Listing:
        if not (listing := self._listing(key)):
            raise InputError(GONE)
        return listing


def describe_kind(listing: Listing) -> str:
    if listing.kind == "profile":
        return "Profile"
    count, noun = (listing.run_count, "run") if listing.run_count else (listing.turn_count, "turn")
    return noun.title() if count == 1 else f"{count:,} {noun}s"


def _label(listing: Listing) -> str:
    """What ships was never saved, and its name says what it is."""
    return f"{describe_kind(listing)}: {listing.name}" if listing.saved_at else listing.name


def with_held(choices: Choices, held: list[str], items: SavedItems) -> Choices:
    """A menu must show what it holds, even where that is no longer offered."""
    unlisted = sorted(set(held) - {key for _, key in choices})
    return [*((items.label(key) if key in items else "No longer saved", key) for key in unlisted), *choices]


class SavedItemMenus:
    """Keeps every dropdown that lists the saved items up to date. An event that adds one must output `state`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.state = gr.State()
        """The window's `SavedItems`. `sessions.py` makes it again after a restart."""
        self._choices: dict[gr.Dropdown, Callable[[SavedItems], Choices]] = {}

    def items_of(self, browser: BrowserId) -> SavedItems:
        return SavedItems(self.store, browser)

    def dropdown(
        self, first: Choices, value: str | None = None, suits: Suits | None = None, **options: Any
    ) -> gr.Dropdown:
        def choices(items: SavedItems) -> Choices:
            return first + items.choices(suits)

        menu = gr.Dropdown(
            choices(SavedItems(self.store, "nobody")), value=value or first[0][1], interactive=True, **options
        )
        self._choices[menu] = choices
        return menu

    def select(self, menu: gr.Dropdown, items: SavedItems, key: str) -> Updates:
        return {menu: gr.update(choices=with_held(self._choices[menu](items), [key], items), value=key)}

    def offers(self, menu: gr.Dropdown, items: SavedItems, key: str) -> bool:
        return any(key == offered for _, offered in self._choices[menu](items))

    @property
    def dropdowns(self) -> list[gr.Dropdown]:
        return list(self._choices)

    def refreshed(self, items: SavedItems) -> Sequence[Any]:
        return [gr.update(choices=choices(items)) for choices in self._choices.values()]

    def connect(self, tabs: gr.Tabs) -> None:
        """Call once, when every tab has been built."""
        # Emulate, and the same browser's other windows, add items without an event of Gradio's.
        changes = [self.state.change, tabs.select]
        gr.on(changes, self.refreshed, self.state, self.dropdowns, trigger_mode="always_last", **QUIET)
