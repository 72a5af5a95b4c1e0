"""A what-if as a table, and as a race."""

from typing import NamedTuple

from emulator.records.run import Run
from emulator.timing.what_if import Scenario, break_even_ms, what_if
from tokenpace.reports.formatting import Table, duration
from tokenpace.reports.one_run import describe_run
from tokenpace.studio.scene import Line, Plot, Report, Scene
from tokenpace.studio.scenes import lane


class WhatIfReport(NamedTuple):
    runs: list[Run]
    table: Table
    notes: list[str]


def what_if_report(run: Run, scenario: Scenario) -> WhatIfReport:
    outcomes = what_if(run, scenario)
    rows = [
        [
            name,
            duration(each.run.metrics.ttft_ms),
            duration(each.run.metrics.e2e_ms),
            f"{each.calls:,}",
            f"{each.bytes_sent / 1000:,.1f} kB",
            f"{1000 * each.cost:,.4f}",
        ]
        for name, each in outcomes.items()
    ]
    table = Table("What if", ["Mode", "TTFT", "E2E", "Calls", "Sent, about", "Cost of 1,000 replies"], rows)
    limit_ms = break_even_ms(run, scenario)
    _, both, _ = outcomes.values()
    method = "Speculation" if run.mode == "speculative" else "Routing"
    if limit_ms is not None:
        verdict = f"{method} is sooner than the large model alone up to a round trip of {duration(limit_ms)}."
    elif both.calls > 1:
        verdict = f"{method} is no sooner than the large model alone, even with no network between them."
    else:
        verdict = f"{method} makes one call at most here, so distance costs it no more than the large model alone."
    notes = [verdict, "Every lane plays the run's own text. A model alone might have written another."]
    return WhatIfReport([each.run.changed(model=f"Emulated: {name}") for name, each in outcomes.items()], table, notes)


def what_if_scene(run: Run, scenario: Scenario) -> Scene:
    report = what_if_report(run, scenario)
    limit_ms = break_even_ms(run, scenario)
    trips_ms = [0, max(2 * (limit_ms or 0), 1.5 * scenario.round_trip_ms, 50)]
    ends = [what_if(run, scenario.changed(round_trip_ms=trip_ms)) for trip_ms in trips_ms]
    lines = [
        Line(name=name, x=trips_ms, y=[(end[name].run.metrics.e2e_ms or 0) / 1000 for end in ends]) for name in ends[0]
    ]
    plot = Plot(title="E2E against the round trip", lines=lines, x_unit=" ms", y_unit=" s", marker=limit_ms)
    lanes = [
        lane(f"what-if-{number}", name, each.events, subtitle=describe_run(each))
        for number, (name, each) in enumerate(zip(ends[0], report.runs, strict=True), 1)
    ]
    shown = Report(tables=[report.table], notes=report.notes)
    return Scene(lanes=lanes, autoplay=True, charts=["curves"], plots=[plot], report=shown)
