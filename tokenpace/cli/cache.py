"""`tokenpace cache`"""

from typing import Annotated

from typer import Argument, Context, Option, Typer

from emulator.errors import InputError
from emulator.files.cache import cache_path
from emulator.progress import format_bytes
from routing.loading.storage import stored
from tokenpace.cli.terminal import format_table, say
from tokenpace.reports.formatting import Table

app = Typer(help="List or clear the models and other files that are kept on this machine.")


@app.callback(invoke_without_command=True)
def list_by_default(context: Context) -> None:
    if not context.invoked_subcommand:
        list_()


@app.command("list")
def list_() -> None:
    """List what is kept, with its size."""
    sizes = {item: item.size_bytes for item in stored()}
    rows = [[item.name, item.kind, format_bytes(size)] for item, size in sizes.items()]
    title = f"{format_bytes(sum(sizes.values()))} in {cache_path()}, and in Hugging Face's cache for downloads"
    print(format_table(Table(title, ["Name", "Kind", "Size"], rows)) if rows else f"Nothing is kept in {cache_path()}.")


@app.command()
def clear(
    name: Annotated[str, Argument(help="Only what has this in its name, such as 1.7B.", show_default="all")] = "",
    downloads: Annotated[bool, Option("--downloads", help="Downloads too, which other programs may share.")] = False,
) -> None:
    """Remove converted models and working files. They are made again when needed. What you trained stays."""
    kinds = {"converted", "working"} | ({"download"} if downloads else set())
    chosen = [item for item in stored() if item.kind in kinds and name.lower() in item.name.lower()]
    if name and not chosen:
        raise InputError(
            f"Nothing that may be cleared has {name!r:.60} in its name. `tokenpace cache` lists the names."
        )
    freed = 0
    for item in chosen:
        freed += item.size_bytes
        item.remove()
        say(f"Removed {item.name}")
    say(f"Freed {format_bytes(freed)}.")
