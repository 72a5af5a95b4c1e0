"""Verdicts on a file: one for each model, load or lane in it."""

from collections import defaultdict
from pathlib import Path
from string import ascii_uppercase

from tokenpace.emulator.analysis.groups import groups_of
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.detect import import_trace
from tokenpace.emulator.judging.evidence import GRADES, Use
from tokenpace.emulator.judging.verdict import Verdict, can_be_judged, judge, judge_profile
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.timing.presets import is_profile_file
from tokenpace.emulator.timing.profile import read_profile


def judge_file(path: Path, use: Use | None) -> dict[str, Verdict]:
    if is_profile_file(path):
        return {"": judge_profile(read_profile(path), use)}
    return judge_each(import_trace(path), use)


def judge_each(trace: Trace, use: Use | None = None) -> dict[str, Verdict]:
    """By what sets each group apart, the worst first. A lone group has no name."""
    groups = _lanes(trace) if trace.turns else _conditions(trace.runs)
    unanswered = [name for name, group in groups.items() if not group.turns and not any(map(can_be_judged, group.runs))]
    if unanswered:
        where = f" ({'; '.join(unanswered[:3])})" if any(unanswered) else ""
        raise InputError(f"No request was answered in full with a known time{where}, so there is no speed to judge.")
    verdicts = [(name, judge(group, use)) for name, group in groups.items()]
    return dict(sorted(verdicts, key=lambda each: (GRADES.index(each[1].grade), each[1].waited_ms), reverse=True))


def _lanes(trace: Trace) -> dict[str, Trace]:
    lanes: dict[str, list[Turn]] = defaultdict(list)
    for turn in trace.turns:
        lanes[turn.lane].append(turn)
    if len(lanes) == 1:
        return {"": trace}
    names = [turns[0].conversation or "" if turns[0].written else "" for turns in lanes.values()]
    if len(set(names)) < len(names):
        names = [f"Lane {lane}" for lane in lanes]
    return {name: Trace(trace.runs, turns) for name, turns in zip(names, lanes.values(), strict=True)}


def _conditions(runs: list[Run]) -> dict[str, Trace]:
    ended = [run for run in runs if run.status != "cancelled"]
    groups = groups_of(ended)
    # The lanes of a saved race may share a name, and still differ in speed.
    if len(groups) < len(ended) <= len(ascii_uppercase) and all("policy" in run.settings for run in ended):
        return {f"Lane {letter}": Trace([run], []) for letter, run in zip(ascii_uppercase, ended, strict=False)}
    return {group.name: Trace(group.runs, []) for group in groups} or {"": Trace([], [])}
