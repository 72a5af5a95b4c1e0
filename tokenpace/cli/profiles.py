"""`tokenpace fit` and `tokenpace compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tokenpace
from tokenpace.cli.terminal import format_table, say, warn, writable
from tokenpace.summaries import comparison_table, describe_profile


def fit(
    files: Annotated[list[Path], Argument(help="Traces to fit on.")],
    out: Annotated[Path, Option(help="Save the profile to this file.", callback=writable)],
    name: Annotated[str | None, Option(help="The profile's name.", show_default="the file's name")] = None,
) -> None:
    """Fit a profile to measured runs."""
    profile = tokenpace.fit([run for path in files for run in tokenpace.load_trace(path)], name or out.stem)
    tokenpace.save_profile(profile, out)
    say(f"{profile.source}: {describe_profile(profile)}")
    for note in profile.notes:
        say(f"Note: {note}")


def compare(
    trace: Annotated[Path, Argument(help="The measured runs.")],
    profile: Annotated[str, Option(metavar="NAME|FILE", help="A preset or a profile file.")],
    as_json: Annotated[bool, Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """State how far a profile's expected values are from measured runs."""
    comparison = tokenpace.compare(tokenpace.load_trace(trace), tokenpace.load_profile(profile))
    print(comparison.model_dump_json() if as_json else format_table(comparison_table(comparison)))
    warn(comparison.notes)
