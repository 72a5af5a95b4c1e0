"""Brings a stored run up to date as it is loaded. This is the only place where one field is inferred from others."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, get_args

from pydantic import ValidationError, WrapValidator
from tokenpace.emulator.records.call import Mode, ModelCall, Role
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.measured import Load, Metric, Summary
from tokenpace.emulator.records.run import ModelUsed, Origin, Run

_EMULATED_PREFIX = "Emulated: "
_KIND_FIELDS = ("origin", "mode", "calls")
_LATER_FIELDS = (
    "models", "profile_name", "prompt_id", "variant", "load", "planned_runs", "summary", "stands_for", "ended_ms",
)  # fmt: skip
_SUMMARY_NOTE = re.compile(r"A summary: one run stands for the medians of ([\d,]{1,11}) requests, and ([\d,]{1,11}) ")


def _upgraded(document: Any, validate: Callable[[Any], Run]) -> Run:
    if not isinstance(document, dict):
        return validate(document)
    states_kind = document.get("origin") in get_args(Origin)
    if not states_kind:
        document = _set_aside(document, _KIND_FIELDS)
    try:
        run = validate(document)
    except ValidationError as error:
        run = validate(_without_foreign_values(document, error))
    if not states_kind:
        _infer_kind(run)
    _read_labels(run)
    return run


StoredRun = Annotated[Run, WrapValidator(_upgraded)]
"""A run as a file, a link or a database holds it, from any release."""


def _set_aside(document: dict[str, Any], names: tuple[object, ...]) -> dict[str, Any]:
    """Another tool may have added a field under a name that is now ours. Its value is kept, as `other_<name>`."""
    return {f"other_{name}" if name in names else name: value for name, value in document.items()}


def _without_foreign_values(document: dict[str, Any], error: ValidationError) -> dict[str, Any]:
    places = [problem["loc"] for problem in error.errors() if problem["loc"]]
    fields = tuple(place[0] for place in places if place[0] in _LATER_FIELDS)
    settings = tuple(place[1] for place in places if place[0] == "settings" and len(place) > 1)
    if settings:
        document = document | {"settings": _set_aside(document["settings"], settings)}
    return _set_aside(document, fields)


def _read_labels(run: Run) -> None:
    """Release 0.2 kept these fields in labels, notes and the settings."""
    settings: Any = run.settings
    if run.load is None and "level" in settings:
        run.load = _load_named(str(settings.pop("level")))
    if run.summary is None:
        run.summary = _summary_in_notes(run)
    if run.prompt_id is None and "prompt_id" in settings:
        run.prompt_id = str(settings.pop("prompt_id"))
    if run.model and run.origin == "emulated" and run.profile_name is None:
        run.profile_name = run.model.removeprefix(_EMULATED_PREFIX)
    if run.model and run.origin == "local" and run.mode and not run.models:
        names = run.model.split(" + ")
        precisions = dict(enumerate(run.precision.split(" + ") if run.precision else ()))
        roles = ("small",) if run.mode == "small" else get_args(Role)[-len(names) :]
        run.models = [
            ModelUsed(role=role, name=name, precision=precisions.get(place))
            for place, (role, name) in enumerate(zip(roles, names, strict=False))
        ]


def _load_named(name: str) -> Load:
    if match := re.fullmatch(r"([1-9]\d{0,8}) at once", name):
        return Load(concurrency=int(match[1]))
    if (match := re.fullmatch(r"(\d{1,8}\.?\d*) a second", name)) and float(match[1]):
        return Load(rate_per_s=float(match[1]))
    return Load(label=name)


def _summary_in_notes(run: Run) -> Summary | None:
    if not (match := next(filter(None, map(_SUMMARY_NOTE.match, run.notes)), None)):
        return None
    complete, failed = (min(int("0" + count.replace(",", "")), 10**9) for count in match.groups())
    medians = {name: getattr(run.metrics, f"{name}_ms") for name in get_args(Metric)}
    percentiles_ms = {name: {50.0: ms} for name, ms in medians.items() if ms is not None}
    return Summary(complete=complete or None, failed=failed, percentiles_ms=percentiles_ms)


def _infer_kind(run: Run) -> None:
    """Release 0.1 did not state a run's origin, mode or calls."""
    run.origin = _origin(run)
    run.mode = run.mode or _mode(run)
    if run.mode and not run.calls:
        run.calls = list(_CallReader(run).calls(run.mode))


def _origin(run: Run) -> Origin:
    sources = {event.source for event in run.events}
    if (run.model or "").startswith(_EMULATED_PREFIX) or sources == {"emulated"}:
        return "emulated"
    if sources & {"small", "large", "draft"} or "mode" in run.settings:
        return "local"
    return "remote" if "endpoint" in run.settings else "imported"


def _mode(run: Run) -> Mode | None:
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

    def __init__(self, run: Run) -> None:
        self._events = run.token_events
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
