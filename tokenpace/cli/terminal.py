"""What commands print: results on standard output; progress, warnings and figures on standard error."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

import typer

from tokenpace.emulator.files.writing import check_writable, is_standard_output
from tokenpace.emulator.progress import OnProgress, Progress, format_bytes
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import trace_json
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.text.plurals import counted
from tokenpace.reports.formatting import Figure, Table, duration

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
is_saving = ContextVar("is_saving", default=False)
"""The command has an `--out`, so a closed pipe must not end it."""


def writable(path: Path | None) -> Path | None:
    if path:
        check_writable(path)
    return path


OutOption = Annotated[Path | None, typer.Option("--out", help="Save the trace to this file.", callback=writable)]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only the trace.")]


def _inert(text: str) -> str:
    """Text from a model or a file must not drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str) -> None:
    with suppress(OSError):
        print(_inert(message), file=sys.stderr, flush=True)


def _show(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError:
        if not is_saving.get():
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Warning: {note}")


def show_lines(lines: Iterable[str]) -> None:
    _show(_inert("\n".join(lines)) + "\n")


def show_event(event: Event) -> None:
    if event.channel != "answer":
        return
    text = event.text
    if sys.stdout.isatty():
        colour = "yellow" if event.escalated else "green" if event.source == "draft" else None
        text = typer.style(_inert(text), fg=colour, underline=event.escalated) if colour else _inert(text)
    _show(text)


def show_figures(figures: Iterable[Figure]) -> None:
    say("\n" + " · ".join(f"{figure.label} {figure.value}" for figure in figures))


def say_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        say("\n" + format_table(table))


def show_parts(*parts: Table | str | Iterable[str]) -> None:
    """Tables, paragraphs and lists of lines, with a blank line between those that are not empty."""
    texts = [
        format_table(part) if isinstance(part, Table) else part if isinstance(part, str) else "\n".join(part)
        for part in parts
    ]
    show_lines(["\n\n".join(filter(None, texts))])


def format_table(table: Table) -> str:
    lines = [table.head, *table.rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(table.head))]
    aligned = ("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)
    return _inert("\n".join([table.title, *aligned]))


def prints_trace(runs: Sequence[Run], out: Path | None, as_json: bool = False, turns: Sequence[Turn] = ()) -> bool:
    """Whether standard output is the trace's, and so takes no report. With `as_json`, this prints it there."""
    if out and is_standard_output(out):
        return True
    if as_json:
        _show(trace_json(runs, turns) + "\n")
    return as_json


def conclude(runs: Sequence[Run], expected: int = 0, judge: bool = True) -> None:
    """Say what went wrong. With `judge`, exit with 1 unless all the runs expected are complete."""
    if len(runs) >= expected and all(run.status == "complete" for run in runs):
        return
    from tokenpace.reports.many_runs import failure_reasons

    reasons = failure_reasons(runs)
    if len(runs) < expected:
        reasons.append(f"Stopped after {len(runs):,} of {counted(expected, 'request')}.")
    for reason in reasons:
        say(reason)
    if reasons and judge:
        raise typer.Exit(1)


@contextmanager
def progress_display() -> Iterator[OnProgress]:
    """A bar on a terminal; elsewhere, a line for each stage and each tenth."""
    if not sys.stderr.isatty():
        shown: set[str] = set()

        def print_line(progress: Progress) -> None:
            line = progress.stage + (f": {int(progress.fraction * 10) * 10}%" if progress.fraction else "")
            if line not in shown:
                shown.add(line)
                say(line)

        yield print_line
        return

    from rich import console, markup
    from rich import progress as bars

    with bars.Progress(console=console.Console(stderr=True), transient=True) as display:
        tasks: dict[str, bars.TaskID] = {}

        def draw(progress: Progress) -> None:
            if progress.stage not in tasks:
                for earlier in tasks.values():
                    display.remove_task(earlier)
                tasks.clear()
                total = None if progress.fraction is None else 1
                tasks[progress.stage] = display.add_task(markup.escape(_inert(progress.stage)), total=total)
            display.update(tasks[progress.stage], completed=progress.fraction)

        yield draw


def loading_display(download_sizes: dict[str, int]) -> AbstractContextManager[OnProgress]:
    for name, size in download_sizes.items():
        say(f"{name} is a download of {format_bytes(size)}, needed once.")
    return progress_display()


def say_load_time(load_ms: float) -> None:
    if load_ms >= 50:
        say(f"Ready in {duration(load_ms)}, which is not part of TTFT.")
