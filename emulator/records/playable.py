"""Events for any run, even an import that has only totals."""

from emulator.records.event import Event
from emulator.records.run import Run

_MAX_SPREAD_TOKENS = 200_000


def playable_events(run: Run) -> list[Event]:
    """The run's events. An import that has only totals, or no text, gets a mark for each token."""
    metrics = run.metrics
    if run.events or metrics.ttft_ms is None:
        untold = run.events and not any(event.text for event in run.events)
        return [_marked(event) for event in run.events] if untold else run.events
    count = min(max(metrics.output_tokens, 1), _MAX_SPREAD_TOKENS)
    gap_ms = max(0, (metrics.e2e_ms or 0) - metrics.ttft_ms) / max(count - 1, 1)
    events = [Event(t_ms=metrics.ttft_ms + index * gap_ms, source="remote") for index in range(count)]
    for index, event in enumerate(events):
        event.text = run.text[len(run.text) * index // count : len(run.text) * (index + 1) // count]
    return events if run.text else [_marked(event) for event in events]


def _marked(event: Event) -> Event:
    return event.model_copy(update={"text": "▪▪▪ " * min(event.tokens, 1000)})
