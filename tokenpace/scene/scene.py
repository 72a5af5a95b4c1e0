"""What the player is given to show. All the text in a scene is shown as text, never as HTML."""

import json
import uuid
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from tokenpace.emulator.progress import Progress
from tokenpace.emulator.records.event import Channel
from tokenpace.emulator.records.run import Status
from tokenpace.emulator.validation import Settings
from tokenpace.reports.formatting import Figure, Table
from tokenpace.reports.waterfall import Waterfall
from tokenpace.scene.markdown import MarkdownStep
from tokenpace.scene.marks import Mark
from tokenpace.setup.display import DisplayPolicy, Look
from tokenpace.voice.speech import Utterance

LaneStatus = Status | Literal["running"]
Chart = Literal["curves", "gaps"]


class EventColumns(Settings):
    """A model call's events, as columns. A twin's times may run ahead of the text that is known."""

    t: list[float] = []
    text: list[str] = []
    tokens: list[int] = []
    channels: dict[int, Channel] = {}
    marks: dict[int, Mark] = {}
    markdown: list[MarkdownStep] | None = None

    def visible(self, look: Look) -> Self:
        """A tool call is never shown, and thinking only beside a timer, until the answer begins."""
        answered_at = next(
            (at for at, text in enumerate(self.text) if text and at not in self.channels), len(self.text)
        )
        thoughts_end = answered_at if look.waiting == "timer" else 0
        hidden = {at for at, channel in self.channels.items() if channel == "tool" or at >= thoughts_end}
        text = ["" if at in hidden else piece for at, piece in enumerate(self.text)]
        marks = {at: mark for at, mark in self.marks.items() if at not in self.channels and self.markdown is None}
        return self.model_copy(update={"text": text, "marks": marks})


class ShownCall(EventColumns):
    span: int
    """Its index among the turn's spans."""
    heard_ms: float | None = None
    """When its first audio reaches the user, if it is spoken."""


class ShownStep(Settings):
    """Words that the user is shown while a tool or another step runs."""

    words: str
    start_ms: float
    end_ms: float


class LaneTurn(Settings):
    """Only `start_ms` is on the scene's clock. Every other time counts from it."""

    prompt: str = ""
    start_ms: float = 0
    lead_ms: float = 0
    """The prompt is shown this long before the turn starts."""
    total_ms: float
    length_ms: float
    """Until the lane has nothing more to show or say."""
    first_output_ms: float | None = None
    answer_ms: float | None = None
    spoken: bool = False
    speech: list[Utterance] = []
    calls: list[ShownCall] = []
    steps: list[ShownStep] = []
    waterfall: Waterfall | None = None
    scale_ms: float = 1
    """What the waterfall's width stands for, which is the same in every lane."""

    def visible(self, look: Look) -> Self:
        """With no figures, the bars still tell the lane's badge what kind of step is running."""
        waterfall = self.waterfall if look.figures or not self.waterfall else self.waterfall.without_words()
        return self.model_copy(update={"calls": [call.visible(look) for call in self.calls], "waterfall": waterfall})


class Lane(EventColumns):
    """One reply, or else a conversation of turns."""

    name: str
    title: str
    subtitle: str = ""
    prompt: str | None = None
    """In place of the look's question, and shown in every frame."""
    caption: str = ""
    """Small print under the lane. The player adds the legend of its marks."""
    status: LaneStatus = "complete"
    ending: str = ""
    """Shown at its end, in place of the word for its status."""
    policy: DisplayPolicy = DisplayPolicy()
    turns: list[LaneTurn] = []

    def visible(self, look: Look) -> Self:
        small_print = {} if look.figures else {"subtitle": "", "caption": ""}
        turns = [turn.visible(look) for turn in self.turns]
        return super().visible(look).model_copy(update={"turns": turns, **small_print})


class Live(Settings):
    """The clock of a run that is under way."""

    elapsed_ms: float
    delay_ms: float


class PlotBand(Settings):
    """How early and how late one lane may reach each count of tokens."""

    lane: int
    tokens: list[int]
    early_ms: list[float]
    late_ms: list[float]
    label: str = "Likely range"


class Line(Settings):
    name: str
    x: Sequence[float]
    y: Sequence[float]


class Plot(Settings):
    title: str
    lines: list[Line]
    x_title: str
    y_title: str
    marker: float | None = None
    marker_label: str = ""


class TimePart(Settings):
    """One part of a bar of where the time went."""

    name: str
    ms: float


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
    """A sentence in sight, and the rest under "Figures"."""

    summary: str = ""
    charts: Sequence[Chart] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    open: bool = False
    after_playing: bool = False
    """Held back until the lanes end, so that it does not give the race away."""


class Scene(Settings):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """A scene with the id of the last one is that scene grown, and plays on."""
    lanes: Sequence[Lane] = ()
    look: Look = Look()
    audio: dict[str, str] = {}
    """What the lanes' speech plays, as Ogg Opus in base64."""

    autoplay: bool = False
    unprompted: bool = False
    """No one asked it to play, so with reduced motion it waits behind Play."""
    ended: bool = False
    """It opens at its end."""
    live: Live | None = None
    job: str | None = None
    """The work on the server that feeds it. Stop ends it, and so does closing the page."""
    reveal: bool = False
    """It scrolls into sight."""
    present: bool = False
    blind: bool = False
    title: str = ""
    """A heading above the lanes."""
    closing: str | None = None
    """A line under the lanes once they end. With None, the presenter view ends on the result."""

    error: str | None = None
    progress: Progress | None = None
    notes: Sequence[str] = ()
    keeps_last: bool = False
    """If the player has had a result, that is shown again, with this scene's error and notes."""

    charts: Sequence[Chart] = ()
    bands: Sequence[PlotBand] = ()
    timeline: Timeline | None = None
    tradeoff: list[LoadPoint] | None = None
    plots: Sequence[Plot] = ()
    time_parts: Sequence[TimePart] = ()
    report: Report = Report()
    show_paint: bool = False
    show_feel: bool = False

    @model_serializer(mode="wrap")
    def _only_what_can_be_shown(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Whoever is given a page can read its source, so text that the look hides never leaves."""
        look = self.look
        asks = look.frame != "plain" and any(lane.prompt is None and not lane.turns for lane in self.lanes)
        visible = {
            "lanes": [lane.visible(look) for lane in self.lanes],
            "look": look.model_copy(update={"prompt": look.prompt if asks else "", "voice_clips": ()}),
            "report": self.report if look.figures else Report(),
        }
        return serialize(self.model_copy(update=visible))

    def packed(self) -> str:
        return packed(self.model_dump())


def packed(data: Any) -> str:
    """One line of JSON with no "<" in it, so that no text can end the script element of an exported page."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
