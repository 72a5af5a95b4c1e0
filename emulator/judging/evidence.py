"""The published findings that a verdict rests on, and the limits that they set for each use."""

from functools import cache
from typing import Literal, NamedTuple, get_args

from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.files.reading import parse_json, read_text
from tokenpace.emulator.validation import Settings

Use = Literal["chat", "voice", "agent"]
Grade = Literal["good", "noticeable", "poor"]
GRADES: tuple[Grade, ...] = get_args(Grade)


class Evidence(Settings):
    uses: tuple[Use, ...]
    sets: str | None = None
    """The field of `Thresholds` that takes `value`. A row with none only qualifies the others."""
    value: float = 0
    finding: str
    setting: str
    source: str


class Thresholds(NamedTuple):
    noticeable_ms: float
    poor_ms: float
    tokens_per_s: float
    """How fast the person reads or listens."""
    skimming_tokens_per_s: float = 0
    steps: float = 1
    """How many lone replies a person waits through."""

    def grade(self, waited_ms: float) -> Grade:
        if waited_ms <= self.noticeable_ms:
            return "good"
        return "noticeable" if waited_ms < self.poor_ms else "poor"


@cache
def evidence(use: Use) -> list[Evidence]:
    rows = parse_json(read_text(asset_path("judging", "evidence.json")), "evidence.json")
    return [Evidence(**row) for row in rows if use in row["uses"]]


def thresholds(use: Use) -> Thresholds:
    return Thresholds(**{row.sets: row.value for row in evidence(use) if row.sets})
