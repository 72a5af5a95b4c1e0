"""Real runs that ship with the page, so that every tab has something to show before a download."""

from functools import cache

from emulator.files.assets import asset_path
from emulator.records.run import Run
from emulator.records.trace import load_trace


@cache
def recorded_modes() -> dict[str, Run]:
    """The default prompt in each mode. `scripts/record.py` makes both files."""
    return {str(run.mode): run for run in load_trace(asset_path("recorded", "modes.json"))}


@cache
def recorded_measurement() -> list[Run]:
    return load_trace(asset_path("recorded", "endpoint.json"))


def recorded_note(run: Run, invitation: str) -> str:
    return f"Recorded earlier, on {run.machine or 'another machine'}. {invitation}"
