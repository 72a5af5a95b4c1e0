"""Turns as the player shows them: what the user sees or hears, and when."""

from collections.abc import Mapping, Sequence

from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.playable import playable_events
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.turns.calls import call_of
from tokenpace.emulator.turns.speech import messages_heard_ms, shown_runs
from tokenpace.emulator.turns.tree import Tree
from tokenpace.reports.waterfall import waterfall_of
from tokenpace.scene.run_lanes import event_columns
from tokenpace.scene.scene import Lane, LaneTurn, ShownCall, ShownStep
from tokenpace.setup.display import DisplayPolicy, Look

BETWEEN_TURNS_MS = 1200
_UNCOUNTED_TOKENS = 14
"""How many pieces an answer is shown in, if its call has no token count."""


def lane_turn(turn: Turn, runs: Mapping[str, Run], look: Look, policy: DisplayPolicy) -> LaneTurn:
    tree = Tree(turn)
    heard_ms = messages_heard_ms(turn)
    shown = shown_runs(turn)
    calls = []
    for index, span in enumerate(turn.spans):
        if span.run in shown and span.run in runs:
            events = call_events(tree, index, runs[span.run])
        elif span.words and index in heard_ms:
            events = [Event(t_ms=span.start_ms, text=span.words)]
        else:
            continue
        columns = event_columns(events, policy if look.markdown else None)
        calls.append(ShownCall(span=index, heard_ms=heard_ms.get(index), **columns))
    steps = [
        ShownStep(words=span.words, start_ms=span.start_ms, end_ms=span.end_ms)
        for index, span in enumerate(turn.spans)
        if span.words and index not in heard_ms
    ]
    return LaneTurn(
        prompt=turn.name if turn.written else "",
        total_ms=turn.total_ms,
        length_ms=turn.total_ms,
        first_output_ms=turn.first_output_ms,
        answer_ms=turn.answer_ms,
        spoken=bool(heard_ms),
        calls=calls,
        steps=steps,
        waterfall=waterfall_of(_with_plain_names(turn) if turn.written else turn),
    )


def arranged(lanes: Sequence[Lane], one_after_another: bool) -> list[Lane]:
    """Gives each turn its start. The lanes start a turn together, or else each when the one before has ended it."""
    placed: list[list[LaneTurn]] = [[] for _ in lanes]
    free_ms = 0.0
    for number in range(max(len(each.turns) for each in lanes)):
        together_ms = free_ms
        scale_ms = max(each.turns[number].total_ms for each in lanes if number < len(each.turns)) or 1
        for turns, each in zip(placed, lanes, strict=True):
            if number < len(each.turns):
                turn = each.turns[number]
                start_ms = (free_ms if one_after_another else together_ms) + turn.lead_ms
                turns.append(turn.changed(start_ms=start_ms, scale_ms=scale_ms))
                free_ms = max(free_ms, start_ms + turn.length_ms + BETWEEN_TURNS_MS)
    return [each.changed(turns=turns) for each, turns in zip(lanes, placed, strict=True)]


def _with_plain_names(turn: Turn) -> Turn:
    """A written turn's calls are named after its profile, which the lane's header already names."""
    spans = [span.model_copy(update={"name": "Model"}) if span.kind == "llm" else span for span in turn.spans]
    return turn.model_copy(update={"spans": spans})


def call_events(tree: Tree, index: int, run: Run) -> list[Event]:
    """On the turn's clock. A call with only totals writes its answer evenly, from its start until the model is done."""
    span = tree.spans[index]
    if not run.events:
        call = call_of(tree, index, run)
        first_ms = call.answer_ms if span.output_ms is None else max(0.0, span.output_ms - span.start_ms)
        tokens = call.tokens - call.thinking_tokens or _UNCOUNTED_TOKENS
        run = run.changed(metrics=Metrics.from_totals(first_ms, max(first_ms, call.busy_ms), tokens, first_ms))
    return [event.model_copy(update={"t_ms": span.start_ms + event.t_ms}) for event in playable_events(run)]
