"""A script maps prompts to replies, so that a demo or a study goes the same way each time."""

import re
from pathlib import Path

from pydantic import Field

from emulator.files.assets import asset_path
from emulator.files.reading import parse_json, read_text
from emulator.files.sheet import label_key
from emulator.files.versions import check_format
from emulator.validation import Settings, Text, validate

FORMAT = "tokenpace.script"
VERSION = 1


class Line(Settings):
    when: Text = Field(min_length=1)
    reply: Text = Field(min_length=1)


class Script(Settings):
    format: str = FORMAT
    version: int = VERSION
    replies: tuple[Line, ...] = ()
    otherwise: tuple[Text, ...] = Field(default=("The script has no reply to that.",), min_length=1)

    def reply(self, prompt: str, turn: int = 0) -> str:
        """The line whose `when` is the prompt, else the first whose `when` is in it, else `otherwise` in turn."""
        said = label_key(prompt)
        exact = [line for line in self.replies if label_key(line.when) == said]
        partial = [line for line in self.replies if _begins_a_word(label_key(line.when), said)]
        return next((line.reply for line in exact + partial), self.otherwise[turn % len(self.otherwise)])


def _begins_a_word(phrase: str, text: str) -> bool:
    """So "hi" is not found in "this". Scripts without spaces match anywhere."""
    return re.search(f"(?<![a-z]){re.escape(phrase)}", text) is not None


def load_script(path: Path | None = None) -> Script:
    path = path or asset_path("texts", "chat_script.json")
    return validate(Script, check_format(parse_json(read_text(path), path.name), FORMAT, VERSION, path.name), path.name)
