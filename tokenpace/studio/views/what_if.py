"""A what-if as a race."""

from emulator.records.run import Run
from emulator.timing.what_if import Scenario, break_even_ms, what_if
from tokenpace.reports.one_run import describe_run
from tokenpace.reports.what_if import what_if_report
from tokenpace.studio.scene import Line, Plot, Report, Scene
from tokenpace.studio.scenes import lane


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
