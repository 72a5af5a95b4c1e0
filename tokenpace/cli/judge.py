"""`tokenpace judge`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tokenpace.cli.commands import given
from tokenpace.cli.speed_options import PROFILE_HELP, SpeedFlags, chosen_profile
from tokenpace.cli.terminal import format_table, show_lines
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.judging.evidence import Use
from tokenpace.emulator.judging.verdict import Verdict, judge_profile
from tokenpace.emulator.timing.profile import MAX_PROMPT_TOKENS
from tokenpace.jobs.judge import judge_file
from tokenpace.reports import verdicts as words

_STUDY = "To ask your own users, open the playground (tokenpace ui) and choose Test it on people."


def judge(
    speed: SpeedFlags,
    file: Annotated[Path | None, Argument(help="A trace, a profile, or another tool's results.")] = None,
    profile: Annotated[str | None, Option(metavar="NAME|FILE", help=PROFILE_HELP)] = None,
    prompt_tokens: Annotated[
        int | None, Option(min=0, max=MAX_PROMPT_TOKENS, help="The prompt's length.", show_default="the profile's")
    ] = None,
    use: Annotated[Use | None, Option(help="What it is for.", show_default="chat, or voice for speech")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the verdict as JSON.")] = False,
) -> None:
    """Say whether a speed is good enough for a use, and what to fix first."""
    if file and given(profile=profile, prompt_tokens=prompt_tokens, **dict(speed)):
        raise InputError("Give a file or a speed, not both: a file is judged at the speed that it records.")
    if file:
        verdicts = judge_file(file, use)
    elif profile or (speed.ttft_ms is not None and speed.tps is not None):
        verdicts = {"": judge_profile(chosen_profile(profile, speed), use, prompt_tokens)}
    else:
        raise InputError("Give a file, a --profile, or both --ttft-ms and --tps, such as --ttft-ms 1800 --tps 25.")
    show_lines(_as_json(verdicts) if as_json else _as_text(verdicts))


def _as_json(verdicts: dict[str, Verdict]) -> list[str]:
    documents = [{**words.verdict_document(verdict), "of": name} for name, verdict in verdicts.items()]
    return [json.dumps({**documents[0], "others": documents[1:]}, indent=2)]


def _as_text(verdicts: dict[str, Verdict]) -> list[str]:
    lines = [f"{name}: " * bool(name) + words.verdict_sentences(verdict) for name, verdict in verdicts.items()]
    name, worst = next(iter(verdicts.items()))
    if worst.fixes:
        table = words.fix_table(worst)
        lines += ["", format_table(table._replace(title=table.title + f" ({name})" * bool(name)))]
    thin = words.thin_evidence(worst)
    if notes := [*words.assumptions(worst), *[f"{thin} {_STUDY}"] * bool(thin)]:
        lines += ["", *notes]
    return [*lines, "", "Sources", *(f"- {line}" for line in words.source_lines(worst.use))]
