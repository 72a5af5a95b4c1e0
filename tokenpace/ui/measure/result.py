"""What the Measure tab shows: a measurement or an import whose runs are in the store."""

from tokenpace.emulator.analysis.compare import typical_run
from tokenpace.emulator.analysis.load import Limits
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.judging.evidence import Use
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.subject import by_subject
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.validation import Settings
from tokenpace.jobs.fit import FitRequest, fit_profile
from tokenpace.reports.formatting import Table
from tokenpace.reports.measurement import report_on
from tokenpace.scene.scene import Scene
from tokenpace.scene.views.comparison import runs_of
from tokenpace.scene.views.measurement import measurement_scene
from tokenpace.setup.recordings import recorded_note
from tokenpace.ui.saved_items import RECORDED_MEASUREMENT, SavedItems


class MeasureResult(Settings):
    """It is small, so that the store keeps it as the last result and each window holds the one that it shows."""

    key: str
    limits: Limits = Limits()
    memory: Table | None = None
    check_command: tuple[str, ...] = ()
    """The lines of a command that measures the same again and checks it. The budgets are still to be added."""


class OpenResult:
    """A result with its runs, and the one of them that plays."""

    def __init__(self, result: MeasureResult, items: SavedItems, number: int | None = None) -> None:
        self.result = result
        self.is_recorded = result.key == RECORDED_MEASUREMENT
        self.name = "the recorded endpoint" if self.is_recorded else items.name(result.key)
        self.runs = runs_of(items.get(result.key))
        if not self.runs:
            raise InputError(f"{self.name} has no model calls to measure.")
        if number and 1 <= number <= len(self.runs):
            self.index = number - 1
        else:
            typical = typical_run(self.runs)
            self.index = next(index for index, run in enumerate(self.runs) if run is typical)

    def scene(self, use: Use, public: bool) -> Scene:
        report = report_on(self.runs, self.result.limits, use)
        if not self.is_recorded:
            memory = [self.result.memory] if self.result.memory else []
            return measurement_scene(self.runs, report, self.name, self.index, memory)
        scene = measurement_scene(self.runs, report, "Recorded", self.index, name="recorded-measure")
        own = "this playground's mock or its engine" if public else "a server of your own"
        return scene.changed(notes=[recorded_note(self.runs[0], f"Measure {own}, or import a file.")])

    def played_subject(self) -> tuple[str, list[Run]]:
        """The name and the runs of the model and machine that is playing. A file may hold several."""
        played = self.runs[self.index]
        subject, runs = next(each for each in by_subject(self.runs).items() if any(run is played for run in each[1]))
        return f"{self.name}, {subject}" if subject else self.name, runs

    def twin(self) -> Profile:
        name, runs = self.played_subject()
        return fit_profile(FitRequest({name: runs}, f"Twin of {name}")).profile


def open_shown(shown: str | None, items: SavedItems, number: int | None = None) -> OpenResult:
    """`shown` is the window's own copy of its result. So no button acts on what another window has measured since."""
    try:
        result = MeasureResult.model_validate_json(shown or "")
    except ValueError:
        raise InputError("There is no result here. Measure something, or import a file.") from None
    return OpenResult(result, items, number)
