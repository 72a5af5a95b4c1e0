"""A what-if as a table, and as a race."""

from typing import NamedTuple

from emulator.records.run import Run
from emulator.timing.what_if import Scenario, break_even_ms, what_if
from tokenpace.reports.formatting import Table, duration
from tokenpace.reports.one_run import describe_run
from tokenpace.studio.scenes import Scene, lane, scene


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
    limit_ms, (_, both, _) = break_even_ms(run, scenario), outcomes.values()
    method = "Speculation" if "Speculative" in outcomes else "Routing"
    if limit_ms is not None:
        verdict = f"{method} is sooner than the large model alone up to a round trip of {duration(limit_ms)}."
    elif both.calls > 1:
        verdict = f"{method} is no sooner than the large model alone, even with no network between them."
    else:
        verdict = f"{method} makes one call at most here, so distance costs it no more than the large model alone."
    notes = [verdict, "Every lane plays the run's own text. A model alone might have written another."]
    return WhatIfReport([each.run.changed(model=f"Emulated: {name}") for name, each in outcomes.items()], table, notes)


def what_if_scene(run: Run, scenario: Scenario) -> Scene:
    report, limit_ms = what_if_report(run, scenario), break_even_ms(run, scenario)
    trips_ms = [0, max(2 * (limit_ms or 0), 1.5 * scenario.round_trip_ms, 50)]
    ends = [what_if(run, scenario.changed(round_trip_ms=trip_ms)) for trip_ms in trips_ms]
    lines = [
        {"name": name, "x": trips_ms, "y": [(end[name].run.metrics.e2e_ms or 0) / 1000 for end in ends]}
        for name in ends[0]
    ]
    plot = {"title": "E2E against the round trip", "lines": lines, "x_unit": " ms", "y_unit": " s", "marker": limit_ms}
    lanes = [
        lane(f"what-if-{number}", name, each.events, subtitle=describe_run(each))
        for number, (name, each) in enumerate(zip(ends[0], report.runs, strict=True), 1)
    ]
    shown = {"tables": [report.table._asdict()], "notes": report.notes}
    return scene(lanes, autoplay=True, charts=["curves"], plots=[plot], report=shown)
