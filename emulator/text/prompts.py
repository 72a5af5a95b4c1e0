"""Prompt files: one prompt a line, or JSON Lines with a "prompt" field."""

from pathlib import Path

from emulator.errors import InputError
from emulator.files.assets import asset_path
from emulator.files.reading import parse_json, read_text
from emulator.validation import checked_unicode

DEFAULT_PROMPT = "Why is the sky blue? Answer in three sentences."
SAMPLE_SETS = ("english", "chinese")


def sample_prompts(name: str) -> list[str] | None:
    return read_prompts(asset_path("prompts", f"{name}.txt")) if name in SAMPLE_SETS else None


def calibration_prompts() -> list[str]:
    return read_prompts(asset_path("prompts", "calibration.jsonl"))


def read_prompts(path: Path) -> list[str]:
    lines = {number: line.strip() for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    if not lines:
        raise InputError(f"{path.name} holds no prompts. Write one on each line.")
    if path.suffix.lower() != ".jsonl" and not all(line.startswith("{") for line in lines.values()):
        return list(lines.values())
    return [_prompt_of(line, f"Line {number} of {path.name}") for number, line in lines.items()]


def _prompt_of(line: str, where: str) -> str:
    record = parse_json(line, where)
    fields = {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
    prompt = fields.get("prompt")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f'{where} needs a "prompt" field with text.')
    return checked_unicode(prompt)
