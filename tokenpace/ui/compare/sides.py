"""Compare's choice of a saved run, and of what its twin is made from."""

from typing import Any

import gradio as gr

from tokenpace.emulator.analysis.compare import typical_run
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.timing.fit import fit
from tokenpace.emulator.timing.profile import Profile
from tokenpace.jobs.compare import generation_of
from tokenpace.routing.settings import Generation
from tokenpace.scene.views.comparison import runs_of
from tokenpace.ui.generate.form import download_notice
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import RECORDED_MEASUREMENT, Item, SavedItems
from tokenpace.ui.widgets import Controls, Updates, Values, hint, open_slider, section

OWN = "own"
MACHINE = "machine"
_SLIDERS = "sliders"


class Sides:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        menus = playground.menus
        twins = [("Its own twin", OWN), ("A twin calibrated on this machine", MACHINE), ("My sliders", _SLIDERS)]
        with section("Use a saved run or profile"):
            with gr.Row(elem_classes="tp-fields"):
                self.real = menus.dropdown(
                    [],
                    value=RECORDED_MEASUREMENT,
                    label="Saved run",
                    info="Race sets it in the first lane.",
                    min_width=240,
                )
                self.twin = menus.dropdown(
                    twins, label="Emulated lane", info="For Race, and for Run above.", min_width=240
                )
            with gr.Row(visible=False, elem_classes="tp-fields") as self._slider_box:
                self._sliders = Controls(
                    ttft_ms=open_slider("Wait for the first word (TTFT, ms)", 200, 0, 5000, 10),
                    tokens_per_s=open_slider("Tokens a second", 40, 1, 1000),
                )
            self._fitted = gr.Checkbox(label="Race a twin fitted on those runs", container=False, visible=False)
            self._notice = hint()
            with gr.Row(elem_classes="tp-next"):
                self.button = gr.Button("Race", size="md")
                playground.files.button("Load a trace or a profile", "compare", size="md")
        self.fields = Controls(real=self.real, twin=self.twin, fitted=self._fitted, **self._sliders)
        self.layout_outputs = [self._slider_box, self._fitted, self._notice]

    def layout(self, real: str, twin: str, items: SavedItems) -> Updates:
        return {
            self._slider_box: gr.update(visible=twin == _SLIDERS),
            self._fitted: gr.update(visible=items.holds_runs(twin)),
            self._notice: self._describe(real, twin, items),
        }

    def for_a_new_run(self, values: Values) -> Profile | None:
        """None: this machine is to be calibrated."""
        chosen = self._chosen(values, fitted=True)
        return chosen if isinstance(chosen, Profile) else None

    def for_saved_runs(self, values: Values, runs: list[Run]) -> Item | Generation | None:
        """Settings: this machine is to be calibrated with them. None: each run is set against a fit to the others."""
        if _needs_this_machine(values[self.twin], runs):
            return self._generation_of(typical_run(runs))
        return self._chosen(values, values[self._fitted])

    def _chosen(self, values: Values, fitted: bool) -> Item | None:
        key = values[self.twin]
        items: SavedItems = values[self._playground.menus.state]
        if key == _SLIDERS:
            return Profile.checked(name="My sliders", **self._sliders.read(values))
        item = None if key in (OWN, MACHINE) else items.get(key)
        return fit(item, f"Twin of {items.name(key)}") if fitted and isinstance(item, list) else item

    def _generation_of(self, run: Run) -> Generation:
        """In public, the owner's precisions are loaded whatever the run says, and compared with its own afterwards."""
        playground = self._playground
        generation = generation_of(run, playground.models)
        if playground.public:
            precisions: dict[str, Any] = playground.models.model_dump(include={"small_precision", "large_precision"})
            generation = generation.with_options(mode=generation.mode, **precisions)
        playground.check_generation(generation, [])
        return generation

    def _describe(self, real: str, twin: str, items: SavedItems) -> str:
        if not items.holds_runs(real) or twin not in (OWN, MACHINE):
            return ""
        runs = runs_of(items.get(real))
        if not _needs_this_machine(twin, runs):
            return "Each of these runs is set against a twin that was fitted on the others."
        try:
            notice = download_notice(self._generation_of(typical_run(runs)))
        except TokenpaceError as error:
            return str(error)
        return f"Its twin is calibrated here, in the run's own mode and on its own models. {notice}".strip()


def can_fit_its_own_twin(runs: list[Run]) -> bool:
    """Runs in several modes, as from a race of all five, have no one twin."""
    complete = [run for run in runs if run.status == "complete"]
    return len(complete) > 1 and len({run.mode for run in complete}) == 1


def _needs_this_machine(twin: str, runs: list[Run]) -> bool:
    return twin == MACHINE or (twin == OWN and not can_fit_its_own_twin(runs))
