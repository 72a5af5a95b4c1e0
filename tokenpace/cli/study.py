"""`tokenpace study` and `tokenpace votes`"""

from pathlib import Path
from typing import Annotated
from urllib.parse import urljoin, urlsplit

from typer import Argument, Option, Typer

from tokenpace.cli.terminal import say, show_lines, warn, writable
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.writing import write_atomically
from tokenpace.setup.links import setup_from_link
from tokenpace.setup.setup import Setup
from tokenpace.store.database import database_path
from tokenpace.store.schemas import STUDIES
from tokenpace.study.results import results
from tokenpace.study.studies import DEFAULT_ROUNDS, Studies
from tokenpace.study.votes import read_votes, tally, votes_csv

app = Typer(help="Make a blind study with a vote-only link, and read its votes.", no_args_is_help=True)


@app.command()
def new(
    link: Annotated[str, Argument(help="A link from the Emulate tab. Its first two lanes are tested.")],
    other: Annotated[
        str | None, Argument(help="A second link. Its first lane then plays against the first link's.")
    ] = None,
    rounds: Annotated[int, Option(help="How many times each viewer watches and votes.")] = DEFAULT_ROUNDS,
    at: Annotated[
        str | None,
        Option(metavar="URL", help="Where viewers reach this machine's playground.", show_default="as in the link"),
    ] = None,
) -> None:
    """Make a study on this machine, and print its two links. `tokenpace ui` serves them."""
    address = urlsplit(at or link)
    if address.scheme not in ("http", "https") or not address.netloc:
        raise InputError(f"{at or link!r:.60} is not an address such as http://127.0.0.1:7860/.")
    base = f"{address.scheme}://{address.netloc}{address.path.rstrip('/')}/"
    studies = Studies(database_path(STUDIES))
    links = studies.make(_pair_of(link, other) if other else setup_from_link(link), rounds)
    show_lines([f"Vote link: {urljoin(base, links.vote)}", f"Owner's link: {urljoin(base, links.owner)}"])
    say(f"Keep the owner's link: nothing else opens the votes. They collect in {studies.path}.")


@app.command("results")
def results_(
    link: Annotated[str, Argument(help="The owner's link of a study that is kept on this machine.")],
    out: Annotated[Path | None, Option(help="Also save the votes as a CSV file.", callback=writable)] = None,
) -> None:
    """Print what a study's votes add up to."""
    *_, kind, key = ["", *urlsplit(link).path.rstrip("/").split("/")]
    if kind == "study":
        raise InputError("That is the vote link, which cannot read the votes. Give the owner's link.")
    studies = Studies(database_path(STUDIES))
    study = studies.for_owner(key)
    found = results(studies, study)
    show_lines([*(f"{figure.label}: {figure.value}" for figure in found.figures), found.verdict, *found.sides])
    warn(found.warnings)
    if out:
        write_atomically(out, votes_csv(studies.votes(study)))
        say(f"Saved {out}")


def _pair_of(link: str, other: str) -> Setup:
    first = setup_from_link(link)
    second = setup_from_link(other)
    if second.changed(lanes=first.lanes) not in (first, Setup(lanes=first.lanes)):
        warn(["Only the second link's speed is used. Both lanes play the first link's text, with its look."])
    return first.changed(lanes=[first.lanes[0], second.lanes[0]])


def votes(files: Annotated[list[Path], Argument(help="The viewers' CSV files.")]) -> None:
    """Merge the votes of a blind A/B test into one result."""
    result = tally([vote for path in files for vote in read_votes(path)])
    show_lines([*(f"{figure.label}: {figure.value}" for figure in result.figures()), *result.notes()])
