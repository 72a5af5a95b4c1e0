"""`tokenpace fit` and `tokenpace compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tokenpace
from tokenpace.cli.terminal import say, show_parts, warn, writable
from tokenpace.emulator.records.subject import only_subject
from tokenpace.jobs.compare import compare_saved
from tokenpace.jobs.fit import FitRequest, fit_profile
from tokenpace.reports.comparison import comparison_notes, comparison_tables
from tokenpace.reports.many_runs import distinct_notes
from tokenpace.reports.profiles import describe_profile

OnlyOption = Annotated[
    str | None, Option(metavar="NUMBER|NAME", help="Which model or machine, where the runs are of several.")
]


def fit(
    files: Annotated[list[Path], Argument(help="Traces, or anything that `import` reads.")],
    out: Annotated[Path, Option(help="Save the profile to this file.", callback=writable)],
    name: Annotated[str | None, Option(help="The profile's name.", show_default="the file's name")] = None,
    only: OnlyOption = None,
) -> None:
    """Fit a profile to measured runs."""
    sources = {str(path): tokenpace.import_runs(path) for path in files}
    profile, runs = fit_profile(FitRequest(sources, name or out.stem, only))
    tokenpace.save_profile(profile, out)
    say(f"{profile.source}: {describe_profile(profile)}")
    for note in profile.notes:
        say(f"Note: {note}")
    warn(distinct_notes(runs))


def compare(
    trace: Annotated[Path, Argument(help="The measured runs: a trace, or anything that `import` reads.")],
    profile: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A preset or a profile file.", show_default="a held-out fit")
    ] = None,
    only: OnlyOption = None,
    as_json: Annotated[bool, Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """State how far a profile's expected values are from measured runs."""
    runs = tokenpace.import_runs(trace)
    runs = only_subject(runs, only) if only and runs else runs
    comparison = compare_saved(runs, tokenpace.load_profile(profile) if profile else None).comparison
    assert comparison
    if as_json:
        print(comparison.model_dump_json())
    else:
        show_parts(*comparison_tables(comparison), comparison_notes(comparison))
    warn([*comparison.notes, *distinct_notes(runs)])
