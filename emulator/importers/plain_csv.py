"""A plain table: a row for each event, or a row for each request. A time's column names its unit."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from emulator.errors import InputError
from emulator.files.tables import Sheet, column_key, find_header, read_sheet
from emulator.importers.result_file import ResultFile
from emulator.importers.runs import failed, from_totals, imported
from emulator.records.event import Event
from emulator.records.run import Run
from emulator.records.trace import MAX_RUNS, check_run_count

NAME = "CSV with t_ms, or with ttft_ms, e2e_ms and output_tokens"
_EVENT_TIME = ("t", "time", "timestamp", "elapsed", "arrival")
_TTFT = ("ttft", "time_to_first_token", "first_token")
_E2E = ("e2e", "e2el", "e2e_latency", "latency", "end_to_end_latency", "total", "total_time", "duration")
_TPOT = ("tpot", "time_per_output_token")
_RATE = ("tokens_per_s", "tokens_per_second", "tps", "tok_s", "tokens_s")
_OUTPUT = ("output_tokens", "completion_tokens", "number_output_tokens", "output_len", "tokens")
_PROMPT = ("prompt_tokens", "input_tokens", "number_input_tokens", "input_len")
_RUN = ("run", "run_id", "request", "request_id")
_MS_PER_UNIT = {"ms": 1, "milliseconds": 1, "s": 1000, "sec": 1000, "seconds": 1000, "us": 1e-3, "ns": 1e-6}
_SUCCESS = ("", "complete", "completed", "ok", "success", "successful", "200")
_UNIX_TIME_FROM_MS = 1e11


def recognises(file: ResultFile) -> bool:
    return find_header(file.text, lambda keys: bool(_time_columns(keys, _TTFT + _EVENT_TIME))) is not None


def read(file: ResultFile) -> list[Run]:
    if sheet := read_sheet(file.text, "the table", lambda keys: bool(_time_columns(keys, _TTFT)), MAX_RUNS):
        return _requests(sheet)
    sheet = read_sheet(file.text, "the table", lambda keys: bool(_time_columns(keys, _EVENT_TIME)))
    return _events(sheet) if sheet else []


def _time_columns(keys: Collection[str], names: Sequence[str]) -> dict[str, float | None]:
    """Each column that has one of the names, with the milliseconds in its unit if it gives one."""
    spellings = {f"{name}_{unit}": scale for name in names for unit, scale in _MS_PER_UNIT.items()}
    return {key: spellings.get(key) for key in keys if key in spellings or key in names}


def _times_ms(sheet: Sheet, names: Sequence[str]) -> list[float | None]:
    columns = _time_columns(sheet.columns, names)
    with_unit = {key: scale for key, scale in columns.items() if scale}
    if len(with_unit) > 1:
        raise InputError(f"The columns {' and '.join(with_unit)} could each be the time meant. Remove one.")
    if columns and not with_unit:
        key = next(iter(columns))
        raise InputError(f"The column {key} could be in seconds or milliseconds. Name it {key}_s or {key}_ms.")
    key, scale = next(iter(with_unit.items()), ("", 1))
    return [None if value is None else value * scale for value in sheet.numbers(key)]


def _counts(sheet: Sheet, names: Sequence[str]) -> list[int | None]:
    return [None if value is None else int(value) for value in sheet.numbers(*names, whole=True)]


def _requests(sheet: Sheet) -> list[Run]:
    check_run_count(len(sheet.lines))
    runs = []
    for line, ttft_ms, e2e_ms, tpot_ms, rate, tokens, prompt_tokens, concurrency, status, error, model in zip(
        sheet.lines,
        *(_times_ms(sheet, names) for names in (_TTFT, _E2E, _TPOT)),
        sheet.numbers(*_RATE),
        *(_counts(sheet, names) for names in (_OUTPUT, _PROMPT, ["concurrency"])),
        *([cell.strip() for cell in sheet.texts(key)] for key in ("status", "error", "model")),
        strict=True,
    ):
        fields: dict[str, Any] = {"prompt_tokens": prompt_tokens, "concurrency": concurrency, "model": model or None}
        status = column_key(status)
        if status in ("warmup", "warm_up"):
            continue
        if error or status not in _SUCCESS or ttft_ms is None:
            ending = status if status in ("cancelled", "incomplete") else "failed"
            runs.append(failed(error or status or "It has no TTFT.", status=ending, **fields))
            continue
        tpot_ms = 1000 / rate if rate and tpot_ms is None else tpot_ms
        if tokens is None or (e2e_ms is None and tpot_ms is None):
            raise InputError(f"Line {line} needs output_tokens, and one of e2e_ms, tpot_ms and tokens_per_s.")
        e2e_ms = ttft_ms + tpot_ms * max(tokens - 1, 0) if e2e_ms is None else e2e_ms
        runs.append(from_totals(ttft_ms, e2e_ms, tokens, **fields))
    return runs


def _events(sheet: Sheet) -> list[Run]:
    names = [name.strip() for name in sheet.texts(*_RUN)]
    check_run_count(len(set(names)))
    events: defaultdict[str, list[Event]] = defaultdict(list)
    for line, name, t_ms, tokens, text, channel in zip(
        sheet.lines,
        names,
        _times_ms(sheet, _EVENT_TIME),
        _counts(sheet, ["tokens"]),
        sheet.written_texts("text", "token", "content"),
        sheet.texts("channel"),
        strict=True,
    ):
        if t_ms is None:
            raise InputError(f"Line {line} has no time. Fill it in, or remove the line.")
        if t_ms > _UNIX_TIME_FROM_MS:
            raise InputError(f"Line {line} needs a time that counts from its request; a date does not give TTFT.")
        if events[name] and t_ms < events[name][-1].t_ms:
            raise InputError(f"Line {line} goes back in time. If a new request begins there, add a run column.")
        kind: Any = channel.strip().lower() or "answer"
        events[name].append(
            Event(t_ms=t_ms, text=text, tokens=1 if tokens is None else tokens, source="remote", channel=kind)
        )
    return [imported(events=each) for each in events.values()]
