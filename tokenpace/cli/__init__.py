"""The `tokenpace` command. Commands import their heavy parts only when they run."""

import os
import sys
from typing import Annotated

import typer

from emulator.errors import InputError, TokenpaceError
from tokenpace.cli import (
    cache,
    check,
    emulate,
    estimate,
    generate,
    head,
    importing,
    measure,
    profiles,
    router,
    serve,
    studio,
    ui,
    what_if,
)
from tokenpace.cli.terminal import guard_outputs, say

app = typer.Typer(
    help="Feel a language model's latency: emulate it, generate it for real, and compare the two.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    ui.ui,
    emulate.emulate,
    estimate.estimate,
    generate.generate,
    generate.prepare,
    measure.measure,
    measure.bench,
    check.check,
    serve.serve,
    profiles.fit,
    profiles.compare,
    what_if.what_if,
    studio.export,
    studio.votes,
    studio.presets,
):
    app.command()(command)
app.command("import")(importing.import_)
app.add_typer(router.app, name="router")
app.add_typer(head.app, name="head")
app.add_typer(cache.app, name="cache")
guard_outputs(app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print(f"tokenpace {version('tokenpace')}")
        except PackageNotFoundError:
            print("tokenpace, from a checkout that is not installed")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        app(arguments, prog_name="tokenpace")
    except TokenpaceError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
