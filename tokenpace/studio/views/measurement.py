"""Many measured runs as a scene: one of them plays, above a timeline and the figures of all."""

from collections.abc import Sequence

from emulator.analysis.load import Limits, levels
from emulator.records.run import Run
from tokenpace.reports.formatting import Table
from tokenpace.reports.many_runs import distinct_notes, failure_reasons, load_table, percentile_table
from tokenpace.studio.scene import LoadPoint, Report, Scene, Timeline
from tokenpace.studio.views.comparison import recorded_lane

_MOST_BARS = 2000


def measurement_scene(
    runs: Sequence[Run], shown: int, limits: Limits, tables: Sequence[Table] = (), name: str = "measure"
) -> Scene:
    played = recorded_lane(name, runs[shown])
    title = f"Request {shown + 1:,} of {len(runs):,}: {played.title}"
    complete = any(run.status == "complete" for run in runs)
    dated = all(run.started_at_ms is not None for run in runs)
    loads = [load_table(runs, limits)] if complete and dated else []
    reasons = failure_reasons(runs)
    notes = distinct_notes(runs) + (reasons if complete else [])
    points = [
        LoadPoint(name=level.name, total=level.output_tokens_per_s, each=level.user_tokens_per_s)
        for level in levels(runs, limits)
        if level.output_tokens_per_s and level.user_tokens_per_s
    ]
    return Scene(
        lanes=[played.changed(title=title)],
        autoplay=True,
        reveal=True,
        error=None if complete else " ".join(reasons),
        timeline=_timeline(runs[:_MOST_BARS], shown, dated) if complete and len(runs) > 1 else None,
        tradeoff=points if len(points) > 1 else None,
        report=Report(tables=[percentile_table(runs), *loads, *tables] if complete else [], notes=notes),
    )


def _timeline(runs: Sequence[Run], shown: int, dated: bool) -> Timeline:
    """Runs that do not say when they began all start at 0."""
    starts = [run.started_at_ms or 0 if dated else 0 for run in runs]
    first = min(starts)
    return Timeline(
        start=[round(start - first, 1) for start in starts],
        ttft=[round(run.metrics.ttft_ms or 0, 1) for run in runs],
        e2e=[round(run.metrics.e2e_ms or 0, 1) for run in runs],
        complete=[run.status == "complete" for run in runs],
        shown=shown,
    )
