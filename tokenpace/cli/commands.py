"""What every command gets: sets of flags that several share, and a guard on `--out`."""

import inspect
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial, wraps
from pathlib import Path
from types import FrameType
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer.core import TyperCommand

from tokenpace.cli.terminal import is_saving
from tokenpace.emulator.errors import InputError

# These options hold words, which may happen to be the name of a file.
_NOT_FILES = ("out", "prompt", "text", "name", "model", "large_model", "stop", "title")


class Flags(NamedTuple):
    """A parameter that is `Annotated` with this stands for the options of `build`, and gets what that makes of them."""

    build: Callable[..., object]
    hidden: bool = False

    def parameters(self) -> list[inspect.Parameter]:
        options = list(inspect.signature(self.build).parameters.values())
        return list(map(_hidden, options)) if self.hidden else options


def panel(title: str) -> Callable[..., Any]:
    """Makes options that the help lists under this title. Each takes its help first."""
    return partial(_option_in, title)


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def finish_commands(app: typer.Typer) -> None:
    """Call it once all the commands are registered."""
    for command in app.registered_commands:
        if command.callback and command.cls is not _Command:
            command.cls = _Command
            command.callback = _with_flags_spread(command.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            finish_commands(group.typer_instance)


def _option_in(title: str, text: str | None = None, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=title, **details)


def _hidden(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, shared = get_args(parameter.annotation)
    option = copy(shared)
    option.hidden = True
    return parameter.replace(annotation=Annotated[kind, option])


def _with_flags_spread(command: Callable[..., None]) -> Callable[..., None]:
    sets: dict[str, Flags] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if flags := next((each for each in get_args(parameter.annotation) if isinstance(each, Flags)), None):
            sets[name] = flags
        parameters += flags.parameters() if flags else [parameter]

    @wraps(command)
    def run(**options: Any) -> None:
        built = {
            name: flags.build(**{each.name: options.pop(each.name) for each in flags.parameters()})
            for name, flags in sets.items()
        }
        command(**built, **options)

    named = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in named}
    return run


class _Command(TyperCommand):
    """With `--out`, a command may not overwrite its inputs, and outlasts a closed pipe or terminal to save."""

    def invoke(self, ctx: Any) -> Any:
        if not (out := ctx.params.get("out")):
            return super().invoke(ctx)
        for name, value in ctx.params.items():
            if name not in _NOT_FILES:
                _refuse_overwriting(Path(out), value if isinstance(value, list | tuple) else [value])
        token = is_saving.set(True)
        try:
            with _ending_as_on_ctrl_c():
                return super().invoke(ctx)
        finally:
            is_saving.reset(token)


def _refuse_overwriting(out: Path, inputs: Iterable[object]) -> None:
    for value in inputs:
        # An input may follow a label, as in --audio 2=answer.wav.
        if isinstance(value, str | Path) and (_same_file(out, value) or _same_file(out, str(value).partition("=")[2])):
            raise InputError(f"--out would overwrite {value}, which this command reads. Give another name.")


def _same_file(path: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return path.is_file() and path.samefile(other)
    return False


@contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """For SIGTERM and SIGHUP, unless `nohup` or a caller has already said what they do."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [number for number in numbers if in_main_thread and signal.getsignal(number) == signal.SIG_DFL]

    def interrupt(_: int, frame: FrameType | None) -> None:
        # A closing terminal sends its signal twice, and the second must not break the saving.
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)

    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
