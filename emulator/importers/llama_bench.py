"""llama-bench, as JSON, JSON Lines, CSV or Markdown. A prompt test and a generation test together make one run."""

import re
from collections import defaultdict
from typing import Any

from pydantic import BaseModel, Field

from emulator.errors import InputError
from emulator.files.tables import Sheet, find_header, read_sheet
from emulator.importers.result_file import AnyText, Number, ResultFile, at
from emulator.importers.runs import from_totals, imported
from emulator.records.event import Count
from emulator.records.run import Metrics, Run
from emulator.records.trace import check_run_count
from emulator.validation import validate

NAME = "llama-bench"
_COUNTS = ("n_prompt", "n_gen", "n_depth")
_RESULT_FIELDS = re.compile(r"n_prompt|n_gen|test|test_time|t_s|(avg|stddev|samples)_(ns|ts)")
_TEST_NAME = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: ?@ ?d(\d{1,9}))?")
_NOTE = "llama-bench times the model alone: tokenizing, sampling and the network are not in these figures."


class _Test(BaseModel):
    model: AnyText = at("model_type", "model", default="")
    n_prompt: Count = 0
    n_gen: Count = 0
    n_depth: Count = 0
    avg_ts: Number = Field(gt=0)


def recognises(file: ResultFile) -> bool:
    return file.has("avg_ts", "n_gen") or find_header(file.text, _is_header) is not None


def _is_header(keys: set[str]) -> bool:
    return keys >= {"avg_ts", "n_gen"} or keys >= {"test", "t_s"}


def read(file: ResultFile) -> list[Run]:
    sheet = read_sheet(file.text, "the table", _is_header)
    groups: defaultdict[str, list[_Test]] = defaultdict(list)
    for record in _records(sheet) if sheet else file.records:
        settings = repr([value for key, value in record.items() if not _RESULT_FIELDS.fullmatch(key)])
        groups[settings].append(validate(_Test, record))
    runs: list[Run] = []
    for group in groups.values():
        # A combined test (pp + tg) has one rate for both phases, which cannot be parted.
        prefills: list[_Test | None] = [test for test in group if test.n_prompt and not test.n_gen]
        decodes: list[_Test | None] = [test for test in group if test.n_gen and not test.n_prompt]
        check_run_count(len(runs) + len(prefills) * len(decodes))
        runs += [_run(group[0], pp, tg) for pp in (prefills or [None]) for tg in (decodes or [None]) if pp or tg]
    if not runs:
        raise InputError("Only combined tests are here, which do not tell TTFT from pace. Run with -p and -n.")
    return runs


def _records(sheet: Sheet) -> list[dict[str, Any]]:
    columns: dict[str, list[Any]] = {key: [cell.strip() for cell in cells] for key, cells in sheet.columns.items()}
    if "t_s" in columns:
        sheet.columns["avg_ts"] = [re.split(r"±|\+/?-", cell)[0] for cell in sheet.texts("t_s")]
        names = [_TEST_NAME.fullmatch(cell.strip().lower()) for cell in sheet.texts("test")]
        if not all(names):
            raise InputError("A test must be named like pp512, tg128 or tg128 @ d512.")
        for index, key in enumerate(_COUNTS, 1):
            sheet.columns[key] = [name[index] or "" for name in names if name]
    columns |= {key: [count or 0 for count in sheet.numbers(key, whole=True)] for key in _COUNTS}
    columns["avg_ts"] = sheet.numbers("avg_ts")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _run(shared: _Test, prefill: _Test | None, decode: _Test | None) -> Run:
    fields = {"model": shared.model or None, "cached_tokens": shared.n_depth or None, "notes": [_NOTE]}
    tokens = decode.n_gen if decode else 1
    tpot_ms = 1000 / decode.avg_ts if decode else 0
    if not prefill:
        metrics = Metrics(tpot_ms=tpot_ms, tokens_per_s=1000 / tpot_ms, output_tokens=tokens)
        return imported(metrics=metrics, prompt_tokens=shared.n_depth, **fields)
    ttft_ms = 1000 * prefill.n_prompt / prefill.avg_ts
    e2e_ms = ttft_ms + (tokens - 1) * tpot_ms
    return from_totals(ttft_ms, e2e_ms, tokens, prompt_tokens=shared.n_depth + prefill.n_prompt, **fields)
