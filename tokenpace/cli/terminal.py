"""What commands print: results on standard output; progress, warnings and figures on standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from emulator.files.writing import check_writable
from emulator.progress import OnProgress, Progress
from emulator.records.event import Event
from emulator.records.run import Run
from emulator.records.trace import save_trace, trace_json
from tokenpace.reports.formatting import Figure, Table
from tokenpace.reports.many_runs import failure_reasons

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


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
    print(_inert(message), file=sys.stderr, flush=True)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Warning: {note}")


def show_lines(lines: Iterable[str]) -> None:
    print(_inert("\n".join(lines)))


def show_event(event: Event) -> None:
    if event.channel != "answer":
        return
    text = event.text
    if sys.stdout.isatty():
        colour = "yellow" if event.escalated else "green" if event.source == "draft" else None
        text = typer.style(_inert(text), fg=colour, underline=event.escalated) if colour else _inert(text)
    sys.stdout.write(text)
    sys.stdout.flush()


def show_figures(figures: Iterable[Figure]) -> None:
    say("\n" + " · ".join(f"{figure.label} {figure.value}" for figure in figures))


def format_table(table: Table) -> str:
    lines = [table.head, *table.rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(table.head))]
    aligned = ("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)
    return _inert("\n".join([table.title, *aligned]))


def deliver(runs: Sequence[Run], out: Path | None, as_json: bool, expected: int = 0, judge: bool = True) -> None:
    """Give the trace where it was asked for. With `judge`, exit with 1 unless all the runs expected are complete."""
    if as_json:
        print(trace_json(runs))
    if out:
        save_trace(runs, out)
    reasons = failure_reasons(runs)
    if len(runs) < expected:
        reasons.append(f"Stopped after {len(runs):,} of {expected:,} requests.")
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
