"""`tokenpace estimate`"""

import json
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tokenpace.cli.commands import given, panel
from tokenpace.cli.terminal import format_table, say, show_lines, show_parts, warn, writable
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.estimates.request import EstimateRequest
from tokenpace.emulator.estimates.search import Budget, Order
from tokenpace.emulator.judging.evidence import Use
from tokenpace.emulator.timing.profile import save_profile
from tokenpace.jobs.estimate import EstimateQuestion, EstimateReport, OwnResult, answer
from tokenpace.reports import estimates as words
from tokenpace.reports import searches
from tokenpace.reports.formatting import Table
from tokenpace.reports.verdicts import verdict_sentences

Catalogue = Literal["devices", "models", "quants"]

_model = panel("Model")
_device = panel("Device")
_own = panel("Your own result")
_budget = panel("Which devices or models meet a budget")


def estimate(
    model: Annotated[list[str] | None, _model("A name, an Ollama tag, a GGUF's name or a Hub id.")] = None,
    params_b: Annotated[float | None, _model("Or its parameters, in billions.")] = None,
    active_params_b: Annotated[float | None, _model("Those that a token uses, if it has experts.")] = None,
    quant: Annotated[list[str] | None, _model("Such as Q4_K_M or BF16.", show_default="the usual")] = None,
    weights_gb: Annotated[float | None, _model("The weights' size, if you know it.")] = None,
    device: Annotated[list[str] | None, _device('"auto" for this one, "4090", "m2 air 8GB"...')] = None,
    vendor: Annotated[str | None, _device("Or its kind: nvidia, amd, apple, intel or cpu.")] = None,
    bandwidth_gb_s: Annotated[float | None, _device("Of its memory.")] = None,
    tflops: Annotated[float | None, _device("FP16, without tensor cores: 82.6 for an RTX 4090.")] = None,
    memory_gb: Annotated[float | None, _device("Of one card, or of the machine.")] = None,
    device_count: Annotated[int | None, _device("How many such cards.")] = None,
    runtime: Annotated[list[str] | None, Option(help="Or ollama, mlx or vllm.", show_default="llama.cpp")] = None,
    prompt_tokens: Annotated[int, Option(help="The prompt's length.")] = 512,
    depth_tokens: Annotated[int, Option(help="Context that is already cached.")] = 0,
    use: Annotated[Use, Option(help="What the verdict is for.")] = "chat",
    result: Annotated[Path | None, _own("What llama-bench, Ollama or MLX printed on it.")] = None,
    result_model: Annotated[str | None, _own("Its model, if the file does not say.")] = None,
    result_quant: Annotated[str | None, _own("Its quantisation, if the file does not say.")] = None,
    max_ttft_ms: Annotated[float | None, _budget("The longest wait for the first token.")] = None,
    min_tps: Annotated[float | None, _budget("The fewest tokens a second.")] = None,
    max_cards: Annotated[int | None, _budget("Also try 2, 4 or 8 cards, up to this.")] = None,
    sort: Annotated[Order | None, _budget("The order of the list.")] = None,
    catalogue: Annotated[Catalogue | None, Option("--list", help="Print a catalogue, and stop.")] = None,
    out: Annotated[Path | None, Option(help="Save the profile to this file.", callback=writable)] = None,
    as_json: Annotated[bool, Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """Estimate how fast a model runs on a device, which models a device runs, or which devices meet a budget.

    Give --model, --device, --quant or --runtime more than once to see each.
    """
    if catalogue:
        _show_catalogue(catalogue, as_json)
        return
    if (result_model or result_quant) and not result:
        raise InputError("--result-model and --result-quant describe a file. Give it with --result.")
    if result and len(device or ()) > 1:
        raise InputError("A result is from one device. With --result, give only that one.")
    shared = EstimateRequest.checked(
        params_b=params_b,
        active_params_b=active_params_b,
        weights_gb=weights_gb,
        device_count=device_count,
        vendor=vendor,
        bandwidth_gb_s=bandwidth_gb_s,
        tflops=tflops,
        memory_gb=memory_gb,
        prompt_tokens=prompt_tokens,
        depth_tokens=depth_tokens,
    )
    limits = given(max_ttft_ms=max_ttft_ms, min_tps=min_tps, max_cards=max_cards)
    question = EstimateQuestion.checked(
        request=shared,
        budget=Budget.checked(**limits) if limits else None,
        order=sort,
        use=use,
        result=result and OwnResult(path=result, model=result_model, quant=result_quant),
    )
    named = given(model=model or None, device=device or None, quant=quant or None, runtime=runtime or None)
    requests = [shared.changed(**dict(zip(named, names, strict=True))) for names in product(*named.values())]
    reports = [answer(question.changed(request=request)) for request in requests]
    if out:
        if len(reports) > 1 or reports[0].sought != "speed":
            raise InputError("--out saves the profile of one model on one device. Give one of each, and no budget.")
        save_profile(reports[0].rows[0].estimate.profile(), out)
    if as_json:
        _show_json(reports)
    else:
        show_parts(*map(_lines, reports))


def _lines(report: EstimateReport) -> list[str]:
    budget = report.question.budget
    if report.sought == "devices":
        return [*report.notes, _table(searches.devices_table(report.rows, budget))]
    if report.sought == "models":
        table = searches.models_table(report.rows, report.request, budget)
        return [*report.notes, _table(table), *searches.how_to_play(report.rows)]
    [(found, verdict)] = report.rows
    judged = [verdict_sentences(verdict)] if verdict else []
    figures = [f"{figure.label:<16} {figure.value}" for figure in words.estimate_figures(found)]
    basis = f"{words.estimate_basis(found)} Ranges are 10 to 90%."
    return [*report.notes, words.estimate_sentence(found), *judged, "", *figures, "", basis, *found.notes]


def _table(table: Table) -> str:
    return format_table(table) if table.rows else table.title


def _show_json(reports: list[EstimateReport]) -> None:
    rows = [row for report in reports for row in report.rows]
    documents = [words.estimate_document(*row) for row in rows]
    sought = reports[0].sought
    if sought == "speed" and len(reports) == 1:
        print(json.dumps(documents[0]))
    else:
        print(json.dumps({"devices" if sought == "devices" else "estimates": documents}))
    for note in dict.fromkeys(note for report in reports for note in report.notes):
        say(note)
    warn(found.notes[0] for found, _ in rows if not found.fits)


def _show_catalogue(catalogue: Catalogue, as_json: bool) -> None:
    table = {"devices": words.device_table, "models": words.model_table, "quants": words.quant_table}[catalogue]()
    if as_json:
        print(json.dumps({catalogue: [dict(zip(table.head, row, strict=True)) for row in table.rows]}))
    else:
        show_lines([format_table(table)])
