"""Prompt files: one prompt a line, JSON or JSON Lines, or a table with a "prompt" column."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.files.reading import parse_json, read_text
from tokenpace.emulator.files.sheet import column_key, left_out_note
from tokenpace.emulator.files.tables import Layout, read_sheet

DEFAULT_PROMPT = "Why is the sky blue? Answer in three sentences."
SAMPLE_SETS = ("english", "chinese")

Records = dict[str, dict[str, Any]]
"""Each prompt with the fields beside it, by its place in the file."""

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PROMPTS_LOOKED_AT = 3
_TABLE_SUFFIXES = (".csv", ".tsv")
# A plain prompt may begin with a bracket too, as "[INST]" does.
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*["{].*["}]\s*\]\s*|[\[{] *\n\s*["{].*)', re.DOTALL)
_PROMPT_NAMES = ("prompt", "prompts", "question", "questions", "instruction", "query")
_TABLE = Layout(lambda keys: keys.intersection(_PROMPT_NAMES))
_log = logging.getLogger("tokenpace")


def sample_prompts(name: str) -> list[str] | None:
    return read_prompts(asset_path("prompts", f"{name}.txt")) if name in SAMPLE_SETS else None


def calibration_prompts() -> list[str]:
    return read_prompts(asset_path("prompts", "calibration.jsonl"))


def read_prompts(path: Path) -> list[str]:
    return [record["prompt"] for record in read_prompt_records(path).values()]


def holds_prompts(path: Path) -> bool:
    """Whether a JSON file or a table is one of prompts. Any plain text could be, so it is not asked."""
    if path.suffix.lower() not in (*_JSON_SUFFIXES, *_TABLE_SUFFIXES):
        return False
    try:
        return all(any(map(str.isalpha, prompt)) for prompt in read_prompts(path)[:_PROMPTS_LOOKED_AT])
    except InputError:
        return False


def read_prompt_records(path: Path, numbers: Sequence[str] = ()) -> Records:
    """`numbers` names the columns of a table that are wanted beside the prompt."""
    text = read_text(path)
    lines = {f"Line {number} of {path.name}": line.strip() for number, line in enumerate(text.split("\n"), 1)}
    lines = {where: line for where, line in lines.items() if line}
    suffix = path.suffix.lower()
    records: Records = {}
    if lines and _is_json_lines(list(lines.values()), suffix):
        for where, line in lines.items():
            records |= _json_records(parse_json(line, where), where)
    elif lines and (suffix in _JSON_SUFFIXES or _JSON_DOCUMENT.fullmatch(text)):
        records = _json_records(parse_json(text, path.name), path.name)
    elif lines and (suffix in _TABLE_SUFFIXES or _has_header(next(iter(lines.values())))):
        records = _table_records(text, path.name, numbers)
    else:
        records = {where: {"prompt": line} for where, line in lines.items()}
    if not records:
        raise InputError(f"{path.name} holds no prompts. Write one on each line.")
    return records


def _is_json_lines(lines: list[str], suffix: str) -> bool:
    if suffix in _JSON_SUFFIXES:
        return lines[0].startswith(("{", '"')) and lines[0].endswith(("}", '"'))
    return all(line.startswith("{") for line in lines)


def _json_records(value: Any, where: str) -> Records:
    """A prompt, a list of them, or an object with either."""
    fields = {column_key(key): each for key, each in value.items()} if isinstance(value, dict) else {"prompt": value}
    prompt = next((fields[name] for name in _PROMPT_NAMES if name in fields), None)
    if isinstance(prompt, list):
        records: Records = {}
        for number, each in enumerate(prompt, 1):
            records |= _json_records(each, f"Item {number} of {where.replace('Line ', 'line ', 1)}")
        return records
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f'{where} needs a "prompt" field with text.')
    return {where: fields | {"prompt": prompt}}


def _has_header(line: str) -> bool:
    """A prompt may have the word between commas too, but its other parts are longer than a column's name."""
    return _TABLE.is_in(line) and all(len(cell.split()) <= 2 for cell in re.split(r"[,;\t|]", line))


def _table_records(text: str, name: str, numbers: Sequence[str]) -> Records:
    sheet = read_sheet(text, name, _TABLE.is_header)
    if sheet is None:
        # In a sentence, a space follows a comma. Between columns it does not.
        if re.match(r'\s*(?:"[^"]*"[,;\t]|[^"\s][^\n,;\t]*(?:[,;]\S|\t))', text):
            raise InputError(f"{name} has several columns, and none is named prompt. Name the one with the prompts.")
        sheet = read_sheet(f"prompt\n{text}", name, _TABLE.is_header, first_line=0)
    assert sheet
    columns = {key: sheet.numbers(key) for key in numbers}
    prompts = [prompt.strip() for prompt in sheet.written_texts(*_PROMPT_NAMES)]
    if blank := [line for line, prompt in zip(sheet.lines, prompts, strict=True) if not prompt]:
        _log.warning("Warning: %s: %s", name, left_out_note(blank, "with no prompt"))
    return {
        f"Line {line} of {name}": {"prompt": prompt} | {key: cells[index] for key, cells in columns.items()}
        for index, (line, prompt) in enumerate(zip(sheet.lines, prompts, strict=True))
        if prompt
    }
