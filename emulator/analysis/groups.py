"""Runs in the groups whose figures may be taken together, and how many requests they stand for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tokenpace.emulator.records.measured import Load
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.subject import by_subject


class RunGroup(NamedTuple):
    """The requests to one model on one machine at one load, or one summary of such requests."""

    subject: str
    """Empty if the other groups have the same."""
    load: Load | None
    runs: list[Run]
    name: str = ""
    """Empty if there is no other group."""


class RequestCounts(NamedTuple):
    complete: int
    failed: int
    stopped: int
    known: bool
    """False if a summary does not say how many requests it stands for, or how many failed."""

    @property
    def ended(self) -> int:
        return self.complete + self.failed

    @property
    def failed_pct(self) -> float:
        return 100 * self.failed / max(self.ended, 1)


def groups_of(runs: Sequence[Run]) -> list[RunGroup]:
    groups = []
    for subject, own in by_subject(runs).items():
        alike: defaultdict[tuple[Load | None, int | None], list[Run]] = defaultdict(list)
        for place, run in enumerate(own):
            alike[run.load, place if run.summary else None].append(run)
        groups += [RunGroup(subject, load, each) for (load, _), each in alike.items()]
    if len(groups) < 2:
        return groups
    names_loads = len({group.load for group in groups}) > 1
    names = [
        ", ".join(filter(None, [group.subject, group.load.name if group.load and names_loads else ""]))
        for group in groups
    ]
    unique = len(set(names)) == len(names) and all(names)
    return [
        group._replace(name=name if unique else f"Result {number} {name}".strip())
        for number, (group, name) in enumerate(zip(groups, names, strict=True), 1)
    ]


def count_requests(runs: Sequence[Run]) -> RequestCounts:
    """A summary counts as the requests that it sums up, and a sampled run as those that it was drawn from."""
    complete = failed = stopped = 0.0
    known = True
    for run in runs:
        if summary := run.summary:
            known = known and None not in (summary.complete, summary.failed)
            is_complete = run.status == "complete"
            complete += is_complete if summary.complete is None else summary.complete
            failed += summary.failed or not is_complete
        elif run.status == "complete":
            complete += run.stands_for or 1
        elif run.status == "cancelled":
            stopped += run.stands_for or 1
        else:
            failed += run.stands_for or 1
    return RequestCounts(round(complete), round(failed), round(stopped), known)


def why_unfinished(runs: Sequence[Run]) -> str | None:
    """A sentence, if the runs are of a measurement that did not reach its end."""
    # Our own measurement has one plan for all its loads. Another tool's file has one for each result.
    own = [run for run in runs if run.origin != "imported"]
    imported = groups_of([run for run in runs if run.origin == "imported"])
    for measurement in (own, *(group.runs for group in imported)):
        planned = max((run.planned_runs or 0 for run in measurement), default=0)
        if (ended := count_requests(measurement).ended) < planned:
            return f"The measurement was stopped after {ended:,} of its {planned:,} requests."
    # Release 0.2 did not keep the plan, but in a measurement only Stop cancels a request.
    if any(run.load and run.status == "cancelled" for run in own):
        return f"The measurement was stopped after {count_requests(own).ended:,} of its requests."
    return None
