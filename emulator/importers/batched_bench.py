"""llama-batched-bench, and ik_llama.cpp's llama-sweep-bench, as a table or JSON Lines. Times are in seconds."""

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.sheet import Sheet
from tokenpace.emulator.files.tables import Layout
from tokenpace.emulator.importers.result_file import Number, ResultFields, ResultFile
from tokenpace.emulator.importers.runs import from_totals
from tokenpace.emulator.importers.summaries import asked_load
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.validation import validate

NAME = "llama-batched-bench, llama-sweep-bench"
_NOTE = "This benchmark times the model alone: tokenizing, sampling and the network are not in these figures."
_TABLE = Layout(lambda keys: keys >= {"pp", "tg", "n_kv", "t_pp_s", "t_tg_s"}, "t.pp")
_COUNT_COLUMNS = {"pp": "pp", "tg": "tg", "pl": "b", "n_kv": "n_kv"}


class _BatchedTest(ResultFields):
    pp: int
    tg: int
    pl: int | None = None
    """How many requests run together. A sweep has no such field."""
    n_kv: int
    """In a sweep, the context that was already cached. In a batch, only the room that it needed."""
    t_pp: Number
    t_tg: Number

    def run(self) -> Run:
        depth = self.n_kv if self.pl is None else 0
        return from_totals(
            1000 * self.t_pp if self.pp else None,
            None,
            self.tg or 1,
            tpot_ms=1000 * self.t_tg / self.tg if self.tg else None,
            prompt_tokens=depth + self.pp,
            cached_tokens=depth or None,
            concurrency=self.pl,
            load=asked_load(None, self.pl),
            notes=[_NOTE],
        )


def recognises(file: ResultFile) -> bool:
    return file.has("t_pp", "t_tg") or _TABLE.is_in(file.text)


def read(file: ResultFile) -> list[Run]:
    if "is_tg_separate = 1" in file.text:
        raise InputError("With -tgs the requests take turns, so T_TG is no request's own time. Run without -tgs.")
    if file.has("t_pp", "t_tg"):
        return [test.run() for test in file.records_as(_BatchedTest, "t_pp")]
    return file.runs_of_tables(_TABLE, lambda sheet: _table_runs(sheet, file))


def _table_runs(whole_sheet: Sheet, file: ResultFile) -> list[Run]:
    sheet = whole_sheet.with_number("pp").with_number("t_pp_s").with_number("t_tg_s")
    file.note_lines_left_out(set(whole_sheet.lines) - set(sheet.lines), "no times")
    columns = {field: sheet.numbers(key, whole=True) for field, key in _COUNT_COLUMNS.items()}
    columns |= {field: sheet.numbers(f"{field}_s") for field in ("t_pp", "t_tg")}
    rows = zip(*columns.values(), strict=True)
    return [validate(_BatchedTest, dict(zip(columns, row, strict=True))).run() for row in rows]
