"""Which turns of a saved trace the Emulate tab plays."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.trace import with_their_runs
from tokenpace.emulator.records.turn import Turn
from tokenpace.reports.formatting import seconds
from tokenpace.reports.waterfall import one_line
from tokenpace.scene.turn_race import lane_traces
from tokenpace.setup.setup import MAX_TURNS, RecordedTurns
from tokenpace.store.saved import GONE
from tokenpace.ui.saved_items import ONLY_CALLS, SavedItems

_MOST_LISTED = 500
_MOST_OPENED_TOGETHER = 4


class RecordingPart(NamedTuple):
    label: str
    turns: list[Turn]


def recording_parts(turns: Sequence[Turn]) -> dict[str, RecordingPart]:
    """All the turns of each lane, and then each turn alone. Of very many, only the longest are offered."""
    parts = {}
    lanes = [each.turns for each in lane_traces([], turns)]
    for number, members in enumerate(lanes[:_MOST_LISTED], 1):
        if 1 < len(members) <= MAX_TURNS:
            whose = f" of lane {number}" if len(lanes) > 1 else ""
            parts[f"lane-{number}"] = RecordingPart(f"All {len(members)} turns{whose}", members)
    longest = sorted(range(len(turns)), key=lambda index: -turns[index].total_ms)[:_MOST_LISTED]
    for index in sorted(longest):
        turn = turns[index]
        label = f"{index + 1} of {len(turns):,}: {one_line(turn.name, 50) or 'a turn'} ({seconds(turn.total_ms)})"
        parts[f"turn-{index + 1}"] = RecordingPart(label, [turn])
    return parts


def opening_part(parts: dict[str, RecordingPart]) -> str:
    """All of a few turns, or else the longest."""
    first = next(iter(parts), "")
    if not parts or 1 < len(parts[first].turns) <= _MOST_OPENED_TOGETHER:
        return first
    alone = [key for key, part in parts.items() if len(part.turns) == 1]
    return max(alone, key=lambda key: parts[key].turns[0].total_ms)


def chosen_recording(items: SavedItems, key: str, part: str) -> RecordedTurns:
    parts = recording_parts(items.turns(key))
    calls = items.get(key) if parts else None
    if not isinstance(calls, list):
        raise InputError(GONE)
    runs, turns = with_their_runs(calls, parts[part if part in parts else opening_part(parts)].turns)
    return RecordedTurns(
        runs=[run.model_copy(update={"notes": [note for note in run.notes if note != ONLY_CALLS]}) for run in runs],
        turns=[turn.model_copy(update={"settings": {}}) for turn in turns],
    )
