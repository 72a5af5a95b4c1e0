"""The verdict on a lane, and the lanes that race its fixes against it."""

from pydantic import Field

from tokenpace.emulator.judging.evidence import Use
from tokenpace.emulator.judging.fixes import Remedy
from tokenpace.emulator.judging.verdict import Verdict, can_be_judged, judge
from tokenpace.emulator.judging.waiting import waits
from tokenpace.emulator.records.trace import Trace, as_turn
from tokenpace.emulator.timing.profile import Profile
from tokenpace.reports import verdicts as words
from tokenpace.reports.formatting import seconds
from tokenpace.setup.setup import MAX_LANES, LaneSetup, Setup
from tokenpace.ui.emulate.calls import DraftCall
from tokenpace.ui.emulate.draft import Draft, LaneDraft
from tokenpace.ui.page_calls import Answer
from tokenpace.ui.playground import Playground

_GRADES = {"good": "is good", "noticeable": "is noticeably slow", "poor": "is poor"}


class VerdictCall(DraftCall):
    lane: int | None = Field(ge=0, lt=MAX_LANES)
    """None: the lane that keeps a person waiting longest."""


def judge_lane(playground: Playground, call: VerdictCall) -> Answer:
    setup = call.setup(playground)
    lanes = range(len(setup.lanes)) if call.lane is None else [min(call.lane, len(setup.lanes) - 1)]
    played = {index: _played(setup, setup.lanes[index]) for index in lanes}
    index = max(played, key=lambda at: _waited_ms(played[at], call.draft.use))
    verdict = judge(played[index], call.draft.use)
    return {
        "lane": index,
        "use": verdict.use,
        "line": _line(verdict, setup.lanes[index]),
        "advice": words.first_fix_sentence(verdict),
        "table": words.fix_table(verdict),
        "fixes": [
            {
                "name": fix.remedy.name,
                "saves": seconds(fix.saves_ms),
                "lane": _with_remedy(call.draft, index, setup.lanes[index], fix.remedy).model_dump(),
            }
            for fix in verdict.fixes
        ],
        "thin": words.thin_evidence(verdict),
        "notes": words.assumptions(verdict),
        "sources": words.source_lines(verdict.use),
    }


def _played(setup: Setup, lane: LaneSetup) -> Trace:
    return setup.turns_of(lane) if setup.has_turns else Trace([setup.run_of(lane)], [])


def _waited_ms(trace: Trace, use: Use | None) -> float:
    """A verdict replays the lane for each fix, which is too much work for only finding the slowest."""
    if not trace.turns and not can_be_judged(trace.runs[0]):
        return -1
    return sum(each.total_ms for each in waits(trace if trace.turns else as_turn(trace.runs[0]), use or "chat"))


def _line(verdict: Verdict, lane: LaneSetup) -> str:
    """It follows the lane's title."""
    grade = _GRADES[verdict.grade] + ("" if lane.policy.kind == "raw" else " if its text is shown as it arrives")
    return f"{grade}: {words.waiting_clause(verdict)}. {words.diagnosis(verdict)}".strip()


def _with_remedy(draft: Draft, index: int, played: LaneSetup, remedy: Remedy) -> LaneDraft:
    """Where the sliders can show the fix they do, so that a person can go on from there."""
    lane = draft.lanes[index].changed(name="")
    is_plain = lane.source == "sliders" and not (lane.fixes or lane.ttft_p95_ms or lane.tps_p95 or lane.percentile)
    fixed = remedy.of_profile(played.profile) if is_plain and draft.plays == "text" and lane.people == 1 else None
    if fixed:
        profile = fixed.changed(name=Profile().name, source="")
        name = remedy.name.capitalize()
        return lane.changed(nickname=f"{name} again" if lane.nickname == name else name, profile=profile.model_dump())
    return lane.changed(fixes=[*lane.fixes, remedy.name])
