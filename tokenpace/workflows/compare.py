"""Calibrate this machine, run a prompt for real, and compare the run with its twin."""

from dataclasses import dataclass

from emulator.analysis.compare import Comparison, compare, noise_floor_pct
from emulator.progress import OnProgress, ignore_progress
from emulator.records.run import Run
from emulator.timing.profile import Profile
from routing.calibration import machine_profile
from routing.engine.engine import Engine
from routing.engine.stream import Stream


@dataclass(frozen=True)
class Race:
    """A prompt that is ready to run, and the profile that predicts it."""

    engine: Engine
    prompt: str
    profile: Profile

    def start(self) -> Stream:
        return self.engine.start(self.prompt)

    def compare(self, run: Run, rerun: Run | None = None) -> Comparison:
        """A rerun of the same prompt gives the noise floor. Raises `InputError` if the run is not complete."""
        comparison = compare([run], self.profile)
        if rerun and rerun.status == "complete":
            comparison.noise_floor_pct = noise_floor_pct([run, rerun])
        return comparison


def prepare_race(
    engine: Engine,
    prompt: str,
    on_progress: OnProgress = ignore_progress,
    profile: Profile | None = None,
    recalibrate: bool = False,
) -> Race:
    """With no profile, this machine is calibrated on other prompts, in the engine's mode."""
    engine.request(prompt)  # A prompt that cannot fit is refused before the calibration.
    return Race(engine, prompt, profile or machine_profile(engine, on_progress, recalibrate))
