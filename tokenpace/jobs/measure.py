"""Measure an endpoint or the local engine under a plan. `measure`, `bench`, `check` and the page all come here."""

import sys
from contextlib import suppress
from typing import Any, NamedTuple

from tokenpace.emulator.client.endpoint import Endpoint
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.measuring.driver import Measurement, OnRun, Target
from tokenpace.emulator.measuring.plan import Plan
from tokenpace.emulator.progress import OnProgress, ignore_progress
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.validation import Settings
from tokenpace.jobs.loading import load_engine
from tokenpace.reports.formatting import Table
from tokenpace.reports.many_runs import memory_table
from tokenpace.routing.contention import SHARED_NOTE, met_heavy_work
from tokenpace.routing.settings import Generation


class MeasureRequest(Settings):
    target: Endpoint | Generation
    plan: Plan
    tokenizer: str | None = None
    """It counts an endpoint's tokens if the server reports no usage."""
    reuses_prefix: bool = True
    """Whether the local engine may keep these prompts in its prefix cache."""


class MeasureReport(NamedTuple):
    runs: list[Run]
    memory: Table | None = None
    """How the local engine used its KV cache."""


def named_endpoint(model: str | None, **fields: Any) -> Endpoint:
    """An app's own chat route chooses its model itself. Any other endpoint needs the model's name."""
    endpoint = Endpoint.checked(model=(model or "").strip() or "default", **fields)
    is_an_app = str(endpoint.protocol) == "ui-stream" or endpoint.address.endswith("/api/chat")
    if not (model or "").strip() and not is_an_app:
        raise InputError("To measure a URL, give the model's name on that server (--model).")
    return endpoint


def body_options(template_options: dict[str, Any], ignore_eos: bool) -> dict[str, Any]:
    """Only those that were asked for, since some servers refuse a field that they do not know."""
    asked = {"chat_template_kwargs": template_options, "ignore_eos": ignore_eos}
    return {name: value for name, value in asked.items() if value}


def measure(
    request: MeasureRequest,
    on_progress: OnProgress = ignore_progress,
    *,
    stop: type[BaseException] | None = KeyboardInterrupt,
    on_run: OnRun = lambda run: None,
) -> MeasureReport:
    """The plan's runs, or those made until `stop` was raised. `on_run` is given each as it ends."""

    def carry_out(target: Target) -> list[Run]:
        measurement = Measurement(target, request.plan, on_run)
        with suppress(*filter(None, [stop])):
            measurement.run(on_progress)
        return measurement.runs

    if isinstance(request.target, Endpoint):
        from tokenpace.emulator.measuring.endpoint_target import EndpointTarget

        tokens_before = _tokens_read_here()
        runs = carry_out(EndpointTarget(request.target, request.tokenizer))
        engine_was_busy = _tokens_read_here() > tokens_before
        for run in runs:
            if engine_was_busy or met_heavy_work(run):
                run.notes.append(SHARED_NOTE)
        return MeasureReport(runs)

    engine = load_engine(request.target, on_progress)
    from tokenpace.routing.engine.target import EngineTarget

    runs = carry_out(EngineTarget(engine, request.reuses_prefix))
    return MeasureReport(runs, memory_table(engine.metrics()))


def _tokens_read_here() -> int:
    """By this process's engine. One that was never imported has read none."""
    engine = sys.modules.get("tokenpace.routing.engine.engine")
    return engine.shared_batcher.metrics().tokens_read if engine else 0
