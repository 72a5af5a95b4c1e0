"""The `tokenpace` command. A command's module is imported only when that command is asked for."""

import gc
import os
import sys
from collections import UserDict
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from tokenpace.emulator.errors import InputError, TokenpaceError

_COMMANDS = {
    "ui": "ui:ui",
    "emulate": "emulate:emulate",
    "judge": "judge:judge",
    "estimate": "estimate:estimate",
    "generate": "generate:generate",
    "prepare": "generate:prepare",
    "measure": "measure:measure",
    "bench": "measure:bench",
    "check": "check:check",
    "serve": "serve:serve",
    "throttle": "throttle:throttle",
    "fit": "profiles:fit",
    "compare": "profiles:compare",
    "what-if": "what_if:what_if",
    "export": "export:export",
    "votes": "study:votes",
    "study": "study:app",
    "presets": "presets:presets",
    "import": "importing:import_",
    "router": "training:router_app",
    "head": "training:head_app",
    "cache": "cache:app",
}
"""For each name, the module of this package and the function or group in it."""


class _LazyCommands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        from tokenpace.cli.commands import finish_commands

        command = resolve_name(f"{__name__}.{self.data[name]}")
        holder = typer.Typer()
        if isinstance(command, typer.Typer):
            holder.add_typer(command, name=name)
        else:
            holder.command(name)(command)
        finish_commands(holder)
        return get_group(holder).commands[name]


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _LazyCommands(_COMMANDS)


app = typer.Typer(
    cls=_LazyGroup,
    help="Feel a language model's latency: emulate it, generate it for real, and compare the two.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print(f"tokenpace {version('tokenpace')}")
        except PackageNotFoundError:
            print("tokenpace, from a checkout that is not installed")
        sys.exit(0)


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    # This runs when the command has been imported, and before it starts.
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def main(arguments: list[str] | None = None) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    # Typer imports pydantic to parse any option, which would double the time that this answer takes.
    _show_version((sys.argv[1:] if arguments is None else arguments) == ["--version"])
    if arguments is None:
        gc.disable()  # Imports leave no garbage, and looking for some takes a fifth of their time.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package.
    try:
        app(arguments, prog_name="tokenpace")
    except TokenpaceError as error:
        from tokenpace.cli.terminal import say

        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("Error: The machine ran out of memory. Close other programs, or give less input.", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
