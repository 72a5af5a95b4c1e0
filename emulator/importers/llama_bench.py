"""llama-bench, as JSON, JSON Lines, CSV or Markdown. A prompt test and a generation test together make one run."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from emulator.errors import InputError
from emulator.files.tables import Sheet, read_sheet
from emulator.importers.fields import Record, count, needed, text_of
from emulator.records.run import Metrics, Run
from emulator.records.trace import check_run_count

_COUNTS = ("n_prompt", "n_gen", "n_depth")
_RESULT_FIELDS = re.compile(r"n_prompt|n_gen|n_depth|test|test_time|t_s|(avg|stddev|samples)_(ns|ts)")
_TEST_NAME = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: ?@ ?d(\d{1,9}))?")
_NOTE = "llama-bench times the model alone: tokenizing, sampling and the network are not in these figures."


class _Test(NamedTuple):
    prompt_tokens: int
    output_tokens: int
    depth: int
    tokens_per_s: float


_ABSENT: Sequence[_Test | None] = [None]


def recognises(record: Record) -> bool:
    return "avg_ts" in record and "n_gen" in record


def read(records: Sequence[Record]) -> list[Run]:
    tests: defaultdict[tuple[str, str, int], list[_Test]] = defaultdict(list)
    for record in records:
        prompt_tokens, output_tokens, depth = (count(record, key) or 0 for key in _COUNTS)
        test = _Test(prompt_tokens, output_tokens, depth, needed(record, "avg_ts"))
        if not test.tokens_per_s:
            raise InputError("A test has a rate of 0 tokens per second.")
        settings = repr([value for key, value in record.items() if not _RESULT_FIELDS.fullmatch(key)])
        tests[text_of(record, "model_type") or text_of(record, "model"), settings, test.depth].append(test)
    runs: list[Run] = []
    for (model, _, _), group in tests.items():
        # A combined test (pp + tg) has one rate for both phases, which cannot be parted.
        prefills = [test for test in group if test.prompt_tokens and not test.output_tokens]
        decodes = [test for test in group if test.output_tokens and not test.prompt_tokens]
        check_run_count(len(runs) + len(prefills) * len(decodes))
        runs += [_run(model, pp, tg) for pp in (prefills or _ABSENT) for tg in (decodes or _ABSENT) if pp or tg]
    if not runs:
        raise InputError("Only combined tests are here, which do not tell TTFT from pace. Run with -p and -n.")
    return runs


def read_text(text: str, name: str) -> list[Run] | None:
    sheet = read_sheet(text, name, lambda keys: keys >= {"avg_ts", "n_gen"} or keys >= {"test", "t_s"})
    return read(_records(sheet)) if sheet else None


def _records(sheet: Sheet) -> list[Record]:
    columns: dict[str, Sequence[object]] = {
        key: [cell.strip() for cell in cells] for key, cells in sheet.columns.items()
    }
    if "t_s" in columns:
        sheet.columns["avg_ts"] = [re.split(r"±|\+/?-", cell)[0] for cell in sheet.texts("t_s")]
        names = [_TEST_NAME.fullmatch(cell.strip().lower()) for cell in sheet.texts("test")]
        if not all(names):
            raise InputError("A test must be named like pp512, tg128 or tg128 @ d512.")
        sheet.columns.update(
            {key: [name[index] or "" for name in names if name] for index, key in enumerate(_COUNTS, 1)}
        )
    columns |= {key: sheet.numbers(key, whole=key in _COUNTS) for key in (*_COUNTS, "avg_ts")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _run(model: str, prefill: _Test | None, decode: _Test | None) -> Run:
    tokens, depth = (decode.output_tokens, decode.depth) if decode else (1, prefill.depth if prefill else 0)
    tpot_ms = 1000 / decode.tokens_per_s if decode else 0
    if prefill:
        ttft_ms = 1000 * prefill.prompt_tokens / prefill.tokens_per_s
        metrics = Metrics.from_totals(ttft_ms, ttft_ms + (tokens - 1) * tpot_ms, tokens, ttft_ms)
    else:
        metrics = Metrics(tpot_ms=tpot_ms, tokens_per_s=1000 / tpot_ms, output_tokens=tokens)
    return Run(
        origin="imported",
        started_at_ms=None,
        metrics=metrics,
        model=model or None,
        prompt_tokens=depth + (prefill.prompt_tokens if prefill else 0),
        cached_tokens=depth or None,
        notes=[_NOTE],
    )
