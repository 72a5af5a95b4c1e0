"""Turns as they would go if the wait, each token or each tool took a share of its time."""

from typing import NamedTuple

from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.timing.overrides import slowed
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.turns.calls import TimeMap, TurnCall, call_of
from tokenpace.emulator.turns.replay import replay
from tokenpace.emulator.turns.tree import TOOL_KINDS, Tree


class TimeShares(NamedTuple):
    wait: float = 1
    step: float = 1
    tools: float = 1

    def of_profile(self, profile: Profile) -> Profile:
        return slowed(profile, self.wait, self.step).changed(
            stall_ms=profile.stall_ms * self.step, tool_pause_ms=profile.tool_pause_ms * self.tools
        )


def sped_up(trace: Trace, shares: TimeShares) -> Trace:
    """Each call keeps its own stalls and bursts, so the saving is that of the shares alone."""
    runs = trace.runs_by_id()
    changed = {}
    turns = []
    for turn in trace.turns:
        tree = Tree(turn)
        retimed = {}
        for index, span in enumerate(turn.spans):
            if span.kind == "llm" and span.run in runs:
                changed[span.run], retimed[index] = _sped_up_call(call_of(tree, index, runs[span.run]), shares)
            elif span.kind in TOOL_KINDS and shares.tools != 1:
                retimed[index] = TimeMap([(span.duration_ms, span.duration_ms * shares.tools)])
        turns.append(replay(turn, tree, retimed, parallel_tools=False))
    return Trace(list((runs | changed).values()), turns)


def _sped_up_call(call: TurnCall, shares: TimeShares) -> tuple[Run, TimeMap]:
    """Its settings go, since its profile no longer gives its times."""
    run = call.run
    if run.events:
        events = _sped_up_events(run.events, shares)
        moments = [(old.t_ms, new.t_ms) for old, new in zip(run.events, events, strict=True)]
        return run.as_emulated(events=events, settings={}), TimeMap(moments)
    wait_ms = 0 if run.metrics.ttft_ms is None else call.wait_and_step_ms()[0]

    def moved(t_ms: float) -> float:
        return wait_ms * shares.wait + (t_ms - wait_ms) * shares.step

    moments = [(t_ms, moved(t_ms)) for t_ms in sorted({wait_ms, call.busy_ms})]
    metrics = Metrics(e2e_ms=moved(call.busy_ms), output_tokens=call.tokens)
    if run.metrics.ttft_ms is not None:
        metrics = Metrics.from_totals(
            moved(run.metrics.ttft_ms), moved(call.busy_ms), call.tokens, moved(call.answer_ms)
        )
    return run.as_emulated(metrics=metrics, settings={}), TimeMap(moments)


def _sped_up_events(events: list[Event], shares: TimeShares) -> list[Event]:
    moved = []
    before_ms = after_ms = 0.0
    share = shares.wait
    for event in events:
        after_ms += (event.t_ms - before_ms) * share
        before_ms = event.t_ms
        moved.append(event.model_copy(update={"t_ms": round(after_ms, 6), "component_ms": None}))
        begins_a_pause = event.channel == "tool" and not event.tokens
        share = shares.tools if begins_a_pause else shares.step
    return moved
