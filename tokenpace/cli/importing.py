"""`tokenpace import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tokenpace.cli.saving import saved
from tokenpace.cli.terminal import JsonOption, OutOption, conclude, prints_trace, progress_display, show_parts, warn
from tokenpace.emulator.judging.evidence import Use
from tokenpace.jobs.importing import ImportRequest, import_file

TurnOption = Annotated[int | None, Option(help="The turn to draw.", show_default="all of up to four, else the longest")]


def import_(
    file: Annotated[Path, Argument(help="Another tool's results. The format is detected.")],
    turn: TurnOption = None,
    use: Annotated[Use | None, Option(help="What the verdict is for.", show_default="chat, or voice if spoken")] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read another tool's results as a trace: vllm bench, llama-bench, OpenTelemetry, Langfuse, a CSV and more."""
    with progress_display() as on_progress:
        report = import_file(ImportRequest.checked(file=file, turn=turn, use=use), on_progress)
    runs, turns = report.trace
    with saved(runs, out, turns):
        if not prints_trace(runs, out, as_json, turns):
            findings = report.findings()
            show_parts(*findings.tables, findings.waterfalls, findings.sentences)
        warn(report.notes)
    conclude(runs, judge=False)
