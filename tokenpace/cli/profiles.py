"""`tokenpace fit`, `tokenpace compare` and `tokenpace what-if`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tokenpace
from emulator.analysis.compare import cross_validate
from emulator.errors import InputError
from emulator.files.reading import read_text
from emulator.records.run import Run
from emulator.timing.presets import presets
from emulator.timing.profile import FORMAT, Profile
from emulator.timing.what_if import Scenario
from tokenpace.cli.terminal import OutOption, deliver, format_table, say, show_lines, warn, writable
from tokenpace.reports.comparison import comparison_notes, comparison_tables
from tokenpace.reports.many_runs import distinct_notes
from tokenpace.reports.profiles import describe_profile
from tokenpace.reports.what_if import what_if_report

SpeedOption = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="That model's speed: a preset, a profile or a trace.", show_default="as it ran"),
]


def fit(
    files: Annotated[list[Path], Argument(help="Traces, or anything that `import` reads.")],
    out: Annotated[Path, Option(help="Save the profile to this file.", callback=writable)],
    name: Annotated[str | None, Option(help="The profile's name.", show_default="the file's name")] = None,
) -> None:
    """Fit a profile to measured runs."""
    runs = [run for path in files for run in tokenpace.import_runs(path)]
    profile = tokenpace.fit(runs, name or out.stem)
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
    as_json: Annotated[bool, Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """State how far a profile's expected values are from measured runs."""
    runs = tokenpace.import_runs(trace)
    comparison = tokenpace.compare(runs, tokenpace.load_profile(profile)) if profile else cross_validate(runs)
    if as_json:
        print(comparison.model_dump_json())
    else:
        show_lines(["\n\n".join(map(format_table, comparison_tables(comparison))), "", *comparison_notes(comparison)])
    warn([*comparison.notes, *distinct_notes(runs)])


def what_if(
    trace: Annotated[Path, Argument(help="A trace whose first run is routed or speculative.")],
    small_profile: SpeedOption = None,
    large_profile: SpeedOption = None,
    round_trip_ms: Annotated[float, Option(help="To the large model and back.")] = 80,
    server_caches: Annotated[bool, Option(help="The large model reads only what is new in each call.")] = True,
    cache_block_tokens: Annotated[int, Option(help="16 for vLLM and our server, 1 for llama.cpp.")] = 1,
    input_price: Annotated[float, Option(help="For a million tokens.")] = 0,
    cached_price: Annotated[float, Option(help="For a million tokens.")] = 0,
    output_price: Annotated[float, Option(help="For a million tokens.")] = 0,
    out: OutOption = None,
) -> None:
    """Keep a run's decisions, and time them on other hardware beside each model alone."""
    if not (runs := tokenpace.import_runs(trace)):
        raise InputError(f"{trace.name} has no runs.")
    scenario = Scenario.checked(
        small=_speed_source(small_profile),
        large=_speed_source(large_profile),
        round_trip_ms=round_trip_ms,
        server_caches=server_caches,
        cache_block_tokens=cache_block_tokens,
        input_price=input_price,
        cached_price=cached_price,
        output_price=output_price,
    )
    report = what_if_report(runs[0], scenario)
    show_lines([format_table(report.table), "", *report.notes])
    deliver(report.runs, out, as_json=False)


def _speed_source(name: str | None) -> Profile | list[Run] | None:
    if name is None:
        return None
    is_file = name not in presets() and Path(name[:255]).is_file()
    if is_file and f'"{FORMAT}"' not in read_text(Path(name)):
        return tokenpace.import_runs(name)
    return tokenpace.load_profile(name)
