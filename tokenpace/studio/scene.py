"""What the player is given to show. All the text in a scene is shown as text, never as HTML."""

import json
import uuid
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from emulator.progress import Progress
from emulator.records.event import Channel
from emulator.records.run import Status
from emulator.validation import Settings
from tokenpace.reports.formatting import Figure, Table
from tokenpace.studio.display import DisplayPolicy, Look
from tokenpace.studio.markdown import Step
from tokenpace.studio.marks import Mark

LaneStatus = Status | Literal["running"]


class Lane(Settings):
    """One stream, with its events as columns. A twin's times may run ahead of the text that is known."""

    name: str
    title: str
    subtitle: str = ""
    status: LaneStatus = "complete"
    t: list[float] = []
    text: list[str] = []
    tokens: list[int] = []
    channels: dict[int, Channel] = {}
    marks: dict[int, Mark] = {}
    policy: DisplayPolicy = DisplayPolicy()
    markdown: list[Step] | None = None


class Live(Settings):
    """The clock of a run that is under way."""

    elapsed_ms: float
    delay_ms: float


class Band(Settings):
    """How early and how late one lane may reach each count of tokens."""

    lane: int
    tokens: list[int]
    early_ms: list[float]
    late_ms: list[float]


class Line(Settings):
    name: str
    x: Sequence[float]
    y: Sequence[float]


class Plot(Settings):
    title: str
    lines: list[Line]
    x_unit: str
    y_unit: str
    marker: float | None = None


class Timeline(Settings):
    """A bar for each request, as columns."""

    start: list[float]
    ttft: list[float]
    e2e: list[float]
    complete: list[bool]
    shown: int


class LoadPoint(Settings):
    """Tokens a second at one load: for all users together, and for each."""

    name: str
    total: float
    each: float


class Report(Settings):
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    after_playing: bool = False
    """Held back until the lanes end, so that it does not give the race away."""


class Scene(Settings):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """A scene with the id of the last one is that scene grown, and plays on."""
    lanes: Sequence[Lane] = ()
    look: Look = Look()

    autoplay: bool = False
    ended: bool = False
    """It opens at its end."""
    live: Live | None = None
    job: str | None = None
    """The work on the server that feeds it, which stops if the page is closed."""
    reveal: bool = False
    """It scrolls into sight."""
    present: bool = False
    blind: bool = False

    error: str | None = None
    progress: Progress | None = None
    notes: Sequence[str] = ()

    charts: Sequence[Literal["curves", "gaps"]] = ()
    band: Band | None = None
    timeline: Timeline | None = None
    tradeoff: list[LoadPoint] | None = None
    plots: Sequence[Plot] = ()
    report: Report = Report()
    show_paint: bool = False
    show_feel: bool = False

    def packed(self) -> str:
        """JSON with no "<" in it, so that no text can end the script element of an exported page."""
        return json.dumps(self.model_dump(), separators=(",", ":")).replace("<", "\\u003c")
