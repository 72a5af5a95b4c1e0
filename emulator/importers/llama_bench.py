"""llama-bench, as JSON, CSV or the tables that people post. A prompt test and a generation test make one run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import ConfigDict, Field
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.sheet import Sheet, column_key, label_key
from tokenpace.emulator.files.tables import Layout
from tokenpace.emulator.importers import llama_benchy
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile
from tokenpace.emulator.importers.runs import from_totals
from tokenpace.emulator.records.event import Count
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count

NAME = "llama-bench"
_NOTE = "llama-bench times the model alone: tokenizing, sampling and the network are not in these figures."
_RATE = r"(?:t|tok|tokens?)_per_s(?:ec|econd)?|tps|avg_ts"
# These match column keys, so "pp512 @ d4096" is "pp512_d4096" by then, and ik_llama.cpp's "tg64@pp512" is "tg64_pp512".
_TEST_NAME = re.compile(
    r"(?=(?:pp|tg)_?\d)(?:pp_?(?P<prompt>\d{1,9}))?(?:_?tg_?(?P<output>\d{1,9})(?:_pp_?(?P<after>\d{1,9}))?)?"
    rf"(?:_d_?(?P<depth>\d{{1,9}}))?(?:_(?:{_RATE}))?"
)
_RATE_COLUMN = re.compile(rf"(?:.+_)?(?:{_RATE})(?:_.+)?")
_DERIVED_COLUMN = re.compile(r"(^|_)(std|speed_?up|ratio|diff|delta|δ|change|gain|improve|samples)|_ns$|^test|notes?$")
_ROW = re.compile(r"\| *(?:pp|tg) ?\d+ *\|")
_DEVICE_LINE = re.compile(r"(?:Device \d+:|ggml_vulkan: \d+ =) ([^,|\n]{0,80}[^,|\s])")
_MODEL_KEYS = ("model_type", "model")
_MACHINE_KEYS = ("gpu_info", "cpu_info", "gpu", "cpu", "chip", "device", "machine", "hardware", "host", "system")
_MAIN_KEYS = {"backend", "backends", "threads", "n_threads", "ngl", "n_gpu_layers", "fa", "flash_attn"}
_COUNT_COLUMNS = ("n_prompt", "n_gen", "n_depth")


class _BenchTest(NamedTuple):
    prompt_tokens: int
    output_tokens: int
    depth: int
    after_prompt: int = 0
    """The prompt that was read, untimed, before a generation test."""


class _BenchResult(NamedTuple):
    test: _BenchTest
    tokens_per_s: float
    settings: dict[str, str]


class _BenchRecord(ResultFields):
    model_config = ConfigDict(extra="allow")
    n_prompt: Count = 0
    n_gen: Count = 0
    n_depth: Count = 0
    test: AnyText = ""
    avg_ts: Number = Field(gt=0)
    __pydantic_extra__: dict[str, AnyText]

    def result(self) -> _BenchResult:
        test = _test_named(self.test) or _BenchTest(self.n_prompt, self.n_gen, self.n_depth)
        settings = {key: value for key, value in self.__pydantic_extra__.items() if _is_setting(key)}
        return _BenchResult(test, self.avg_ts, settings)


def _test_named(name: str) -> _BenchTest | None:
    match = _TEST_NAME.fullmatch(column_key(name))
    return _BenchTest(*(int(match[part] or 0) for part in ("prompt", "output", "depth", "after"))) if match else None


def _is_rate(key: str) -> bool:
    return bool(_RATE_COLUMN.fullmatch(key)) and not _DERIVED_COLUMN.search(key)


def _is_setting(key: str) -> bool:
    is_result = _is_rate(key) or _DERIVED_COLUMN.search(key) or _test_named(key) or key in _COUNT_COLUMNS
    return bool(key) and not is_result


def _is_header(keys: set[str]) -> bool:
    """Its own tables have a row for each test. A scoreboard has a column for each."""
    if llama_benchy.is_header(keys):
        return False
    if keys & {"test", "n_gen"}:
        return any(map(_is_rate, keys))
    return {key[:2] for key in keys if _is_one_phase(key)} == {"pp", "tg"}


def _is_one_phase(key: str) -> bool:
    test = _test_named(key)
    return test is not None and bool(test.prompt_tokens) != bool(test.output_tokens)


_TABLE = Layout(_is_header, r"t/s|tok\w*/s|tps|avg.ts|tg ?\d")


def recognises(file: ResultFile) -> bool:
    return file.has("avg_ts", "n_gen") or _TABLE.is_in(file.text) or _has_rows_alone(file.text)


def _has_rows_alone(text: str) -> bool:
    return _ROW.search(text) is not None and not re.search("ttf[tr]|t_pp", text, re.IGNORECASE)


def read(file: ResultFile) -> list[Run]:
    if file.has("avg_ts", "n_gen"):
        runs = _runs([record.result() for record in file.records_as(_BenchRecord, "avg_ts")], file)
    elif _TABLE.is_in(file.text):
        runs = file.runs_of_tables(_TABLE, lambda sheet: _runs(list(_table_results(sheet, file)), file))
    else:
        raise InputError('These rows look like llama-bench\'s, but no header names their "test" and "t/s" columns.')
    if len(devices := set(_DEVICE_LINE.findall(file.text))) == 1:
        for run in runs:
            run.machine = run.machine or next(iter(devices))
    return runs


def _table_results(sheet: Sheet, file: ResultFile) -> Iterator[_BenchResult]:
    """A table that compares builds has several columns of rates, and each is a measurement of its own."""
    sheet = replace(sheet, keys=_numbered_repeats(sheet.keys))
    named = sheet.where("test", _test_named) if "test" in sheet.keys else sheet
    if not named.rows:
        raise InputError("A test must be named like pp512, tg128, tg128 @ d4096 or tg128@pp512.")
    by_column = "test" not in sheet.keys and "n_gen" not in sheet.keys
    rate_keys = list(filter(_is_one_phase if by_column else _is_rate, sheet.keys))
    settings = _settings_by_line(named)
    unused = set(sheet.lines)
    for key in rate_keys:
        rows = named.with_number(key)
        for line, test, rate in zip(rows.lines, _tests(rows, key), rows.numbers(key), strict=True):
            if rate:
                unused.discard(line)
                column = {"column": key} if len(rate_keys) > 1 and not by_column else {}
                yield _BenchResult(test, rate, settings[line] | column)
    file.note_lines_left_out(unused, "no test's name or no rate")


def _numbered_repeats(keys: Sequence[str]) -> list[str]:
    """A before and an after are sometimes both headed t/s."""
    return [f"{key}_{position}" if key in keys[:position] and key else key for position, key in enumerate(keys)]


def _settings_by_line(sheet: Sheet) -> dict[int, dict[str, str]]:
    """A row whose first setting is blank goes on from the row above. Any other blank is a setting that is off."""
    keys = [key for key in sheet.keys if _is_setting(key)]
    columns = {key: sheet.texts(key) for key in keys}
    first_labels = sheet.labels(*keys[:1])
    settings: dict[int, dict[str, str]] = {}
    above: dict[str, str] = {}
    for index, line in enumerate(sheet.lines):
        row = {key: cells[index].strip() for key, cells in columns.items()}
        if keys and not row[keys[0]]:
            row = {key: cell or above.get(key, "") for key, cell in row.items()}
        elif keys:
            row[keys[0]] = first_labels[index]
        settings[line] = above = row
    return settings


def _tests(sheet: Sheet, rate_key: str) -> list[_BenchTest]:
    if "n_gen" in sheet.keys and "test" not in sheet.keys:
        counts = zip(*(sheet.numbers(key, whole=True) for key in _COUNT_COLUMNS), strict=True)
        return [_BenchTest(*(int(count or 0) for count in row)) for row in counts]
    return [test for name in sheet.texts("test") if (test := _test_named(name or rate_key))]


def _runs(results: Sequence[_BenchResult], file: ResultFile) -> list[Run]:
    # A test that comes again with the same settings belongs to another measurement, as of another build.
    seen: Counter[tuple[str, _BenchTest]] = Counter()
    groups: defaultdict[tuple[str, int, int], list[_BenchResult]] = defaultdict(list)
    for result in results:
        if result.test.prompt_tokens and result.test.output_tokens:
            file.notes.append("Combined tests, such as pp512+tg128, are left out: one rate cannot give TTFT and pace.")
            continue
        settings = label_key(str(result.settings))
        seen[settings, result.test] += 1
        groups[settings, result.test.depth, seen[settings, result.test]].append(result)
    if results and not groups:
        raise InputError("Only combined tests are here, which do not tell TTFT from pace. Run with -p and -n.")
    keys = {key for result in results for key in result.settings}
    varied = {key for key in keys if len({result.settings.get(key) for result in results}) > 1}
    labels = [_labels(group[0].settings, varied, number) for (_, _, number), group in groups.items()]
    return [run.changed(**each) for each, group in zip(labels, groups.values(), strict=True) for run in _paired(group)]


def _labels(settings: dict[str, str], varied: set[str], number: int) -> dict[str, str | None]:
    """What sets a measurement apart from the others of its file, and from those of most other files."""
    named = (varied | _MAIN_KEYS) - {*_MODEL_KEYS, *_MACHINE_KEYS, "size", "params", "model_size", "model_n_params"}
    variant = [f"{key} {value}" for key, value in settings.items() if key in named and value]
    return {
        "model": next(filter(None, map(settings.get, _MODEL_KEYS)), None),
        "machine": ", ".join(filter(None, map(settings.get, _MACHINE_KEYS))) or None,
        "variant": ", ".join([*variant, f"measurement {number}"] if number > 1 else variant) or None,
    }


def _paired(group: Sequence[_BenchResult]) -> Iterator[Run]:
    prefills = [result for result in group if result.test.prompt_tokens]
    decodes = [result for result in group if result.test.output_tokens]
    check_run_count(len(prefills) * len(decodes))
    paired = set()
    for prefill in prefills:
        partners = [each for each in decodes if each.test.after_prompt in (0, prefill.test.prompt_tokens)]
        paired |= {partner.test for partner in partners}
        yield from [_run(prefill, partner) for partner in partners] or [_run(prefill, None)]
    yield from (_run(None, decode) for decode in decodes if decode.test not in paired)


def _run(prefill: _BenchResult | None, decode: _BenchResult | None) -> Run:
    first = prefill or decode
    assert first
    test = first.test
    return from_totals(
        1000 * test.prompt_tokens / prefill.tokens_per_s if prefill else None,
        None,
        decode.test.output_tokens if decode else 1,
        tpot_ms=1000 / decode.tokens_per_s if decode else None,
        prompt_tokens=test.depth + test.prompt_tokens + test.after_prompt,
        cached_tokens=test.depth or None,
        notes=[_NOTE],
    )
