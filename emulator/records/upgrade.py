"""Works out the origin, mode and calls of a run that does not state them, as traces of release 0.1 do not.

This is the only place where a run's kind is inferred from its other fields.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, get_args

from emulator.records.call import Mode, ModelCall, Role
from emulator.records.event import Event

if TYPE_CHECKING:
    from emulator.records.run import Origin, Run

_EMULATED_PREFIX = "Emulated: "


def set_aside_foreign_fields(document: Any, origins: Sequence[str]) -> Any:
    """Another tool may have added a field under a name that is now ours. Its value is kept, as `other_<name>`."""
    if not isinstance(document, dict) or document.get("origin") in origins:
        return document
    return {f"other_{name}" if name in ("origin", "mode", "calls") else name: each for name, each in document.items()}


def upgrade(run: "Run") -> None:
    run.origin = _origin(run)
    run.mode = run.mode or _mode(run)
    if run.mode and not run.calls:
        run.calls = list(_CallReader(run).calls(run.mode))


def _origin(run: "Run") -> "Origin":
    sources = {event.source for event in run.events}
    if (run.model or "").startswith(_EMULATED_PREFIX) or sources == {"emulated"}:
        return "emulated"
    if sources & {"small", "large", "draft"} or "mode" in run.settings:
        return "local"
    return "remote" if "endpoint" in run.settings else "imported"


def _mode(run: "Run") -> Mode | None:
    if run.events and run.events[0].small_steps is not None:
        return "speculative"
    if run.events and run.events[0].score is not None:
        return "routed"
    sources = {event.source for event in run.events}
    for role in get_args(Role):
        if sources == {role}:
            return role
    stated = run.settings.get("mode")
    return stated if stated in get_args(Mode) and not run.events else None


class _CallReader:
    """Reads the calls back from the time that each event says its models took."""

    def __init__(self, run: "Run") -> None:
        self._events = [event for event in run.events if event.tokens]
        self._read_up_to = dict.fromkeys(get_args(Role), -run.prefill_tokens)
        """For each model, as a position in the reply. The prompt lies before position 0."""

    def calls(self, mode: Mode) -> Iterator[ModelCall]:
        position = 0
        for step in self._steps(mode):
            if mode == "routed":
                yield from self._routed_calls(step, position)
            elif mode == "speculative":
                yield from self._speculative_calls(step, position)
            elif mode in ("small", "large"):
                yield self._call(mode, step[0], position)
            position += sum(event.tokens for event in step)

    def _steps(self, mode: Mode) -> list[list[Event]]:
        """The events in groups, each of which was written at once."""
        steps: list[list[Event]] = []
        for event in self._events:
            in_burst = mode == "speculative" and event.small_steps is None
            from_same_call = event.escalated and event.small_token_id is None and not event.component_ms
            if steps and (in_burst or (from_same_call and steps[-1][0].escalated)):
                steps[-1].append(event)
            else:
                steps.append([event])
        return steps

    def _routed_calls(self, step: list[Event], position: int) -> Iterator[ModelCall]:
        first = step[0]
        yield self._call("small", first, position)
        if first.escalated:
            yield self._call("large", first, position, written=len(step))

    def _speculative_calls(self, step: list[Event], position: int) -> Iterator[ModelCall]:
        first = step[0]
        accepted = sum(event.source == "draft" for event in step)
        if first.small_steps:
            yield self._call("small", first, position, written=first.small_steps)
            self._read_up_to["small"] = position + min(accepted, first.small_steps - 1)
        drafted = accepted + len(step[-1].rejected_token_ids or ())
        yield self._call("large", first, position, written=len(step), drafted=drafted)

    def _call(self, model: Role, event: Event, position: int, written: int = 1, drafted: int = 0) -> ModelCall:
        spent_ms = event.component_ms or {}
        unread = max(position - self._read_up_to[model], 0)
        self._read_up_to[model] = position + written - 1
        # Not validated: a file that opened before calls were recorded must not be refused over one.
        return ModelCall.model_construct(
            model=model,
            position=position,
            tokens_read=unread + drafted,
            tokens_written=written,
            tokens_drafted=drafted,
            ms=spent_ms.get(model, 0),
            network_ms=spent_ms.get("network", 0) if model == "large" else 0,
        )
