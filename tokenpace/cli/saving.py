"""Keeps `--out` from costing anyone a run or a report: not the earlier runs in that file, nor a killed process's."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tokenpace.cli.terminal import conclude, prints_trace, say
from tokenpace.emulator.analysis.groups import why_unfinished
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.writing import is_stream, unused_name_beside, write_errors
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import load_trace, save_trace
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.text.plurals import counted


class NotSavedError(InputError):
    pass


@contextmanager
def saved(runs: Sequence[Run], out: Path | None, turns: Sequence[Turn] = ()) -> Iterator[None]:
    """Saves at once. If that fails, the block still prints its report, and the error comes after."""
    failure = None
    try:
        if out and (runs or turns):
            previous = _keep_previous(runs, out)
            save_trace(runs, out, turns)
            if previous:
                say(f"These runs are not all that was asked for, so what {out} held before is kept as {previous}.")
    except InputError as error:
        failure = NotSavedError(str(error))
    try:
        yield
    finally:
        if failure:
            raise failure


def deliver(runs: Sequence[Run], out: Path | None, as_json: bool, turns: Sequence[Turn] = ()) -> None:
    """Gives the trace where it was asked for, and exits with 1 unless every run is complete."""
    with saved(runs, out, turns):
        prints_trace(runs, out, as_json, turns)
    conclude(runs)


@contextmanager
def journal(out: Path | None) -> Iterator[Callable[[Run], None]]:
    """Takes each run as it ends, into a trace beside `out`. That is removed once the block has saved them all."""
    if not out or is_stream(out):
        yield lambda run: None
        return
    from tokenpace.emulator.records.recorder import Recorder

    recorder = Recorder(unused_name_beside(out.resolve(), "unfinished"))
    first_path = recorder.path
    ended = kept = 0

    def append(run: Run) -> None:
        nonlocal ended, kept
        ended += 1
        if kept < ended - 1:
            return
        try:
            recorder.append(run)
            kept += 1
        except InputError as error:
            say(f"Warning: {error} The measurement goes on, and is saved only when it ends.")

    say(f"Until the measurement ends, its finished runs are in {recorder.path}.")
    try:
        yield append
    except BaseException as error:
        if not kept:
            recorder.discard()
        if not isinstance(error, NotSavedError):
            raise
        where = f"{first_path} holds {kept:,} of the {counted(ended, 'run')}." if kept else "No run could be kept."
        raise InputError(f"{error} {where}") from None
    recorder.discard()


def _keep_previous(runs: Sequence[Run], out: Path) -> Path | None:
    """Copies what is at `out` aside, if runs that were stopped or failed are about to replace better ones."""
    was_stopped = why_unfinished(runs) is not None
    if (_complete(runs) == len(runs) and not was_stopped) or is_stream(out) or not out.exists():
        return None
    try:
        held = _complete(load_trace(out))
        is_better = held > (0 if was_stopped else _complete(runs))
    except InputError:
        is_better = out.stat().st_size > 0
    if not is_better:
        return None
    previous = unused_name_beside(out.resolve(), "previous")
    with write_errors(previous):
        try:
            previous.hardlink_to(out.resolve())  # It takes no room, and the new trace replaces only the name.
        except OSError:
            shutil.copy2(out, previous)
    return previous


def _complete(runs: Sequence[Run]) -> int:
    return sum(run.status == "complete" for run in runs)
