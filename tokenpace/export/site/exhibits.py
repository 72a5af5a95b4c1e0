"""What a static site shows: the owner's links and traces, or the samples."""

from collections.abc import Sequence
from pathlib import Path

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.estimates.estimate import estimate
from tokenpace.emulator.estimates.request import EstimateRequest
from tokenpace.emulator.importers.detect import import_trace
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.validation import Settings
from tokenpace.export.sources import Style, restyle
from tokenpace.export.speed import Speed, browser_speed
from tokenpace.scene.race import race
from tokenpace.scene.scene import Scene
from tokenpace.scene.views.comparison import against_profile, recorded_comparison
from tokenpace.setup.display import DisplayPolicy, MarkdownMode
from tokenpace.setup.hardware import USUAL_HARDWARE, with_estimate
from tokenpace.setup.links import query_of, read_link
from tokenpace.setup.recordings import recorded_measurement, recorded_note
from tokenpace.setup.samples import RACING_DEVICES, agent_race, budget_race, text_and_look, voice_race
from tokenpace.setup.setup import LANE_LETTERS, MAX_LANES, Label, LaneSetup, Setup, label_of, policy_of


class Adjustable(Settings):
    """What a lane plays and says once a visitor has moved its sliders."""

    title: str
    policy: str
    speed: Speed
    seed: int


class Exhibit(Settings):
    name: str
    scene: Scene
    adjustable: Sequence[Adjustable | None] = ()
    """By lane. A recording and a conversation have no sliders."""


def sample_exhibits(style: Style) -> list[Exhibit]:
    devices = tuple(map(_device_lane, RACING_DEVICES))
    parsers = (_markdown_lane("Plain parser", "arriving"), _markdown_lane("Careful parser", "closed"))
    setups = {
        "Fast or slow": budget_race(),
        "Laptop or GPU": budget_race().changed(lanes=devices),
        "An agent with tools": agent_race(),
        "A voice assistant": voice_race(),
        "Markdown flicker": Setup(lanes=parsers, **text_and_look("markdown", frame="chat")),
    }
    measured = recorded_measurement()
    server = against_profile(measured, None).scene
    server = server.changed(notes=[recorded_note(measured[0], "It is the median run."), *server.notes])
    return [
        *(_race_exhibit(setup.trace(), style).changed(name=name) for name, setup in setups.items()),
        recorded_exhibit(style),
        _twin_exhibit("A real server and its twin", server, style),
    ]


def recorded_exhibit(style: Style) -> Exhibit:
    return _twin_exhibit("A real run and its twin", recorded_comparison().scene, style)


def exhibit_of(source: Setup | str, style: Style) -> tuple[Exhibit, list[str]]:
    """With warnings for the owner."""
    if isinstance(source, Setup):
        return _race_exhibit(source.trace(), style), []
    if source.startswith(("http://", "https://")):
        setup, notes = read_link(query_of(source))
        if not setup:
            raise InputError(notes[0])
        return _race_exhibit(setup.trace(), style), notes
    path = Path(source)
    trace = import_trace(path)
    if not trace.turns and not trace.runs:
        raise InputError(f"{path.name} has no runs, so there is nothing to play.")
    notes = []
    if not trace.turns and _are_one_real_stream(trace.runs):
        try:
            return _twin_exhibit(path.stem, against_profile(trace.runs, None).scene, style), []
        except InputError as error:
            notes.append(f"{path.name} plays without a twin. {error}")
    if not trace.turns and len(trace.runs) > MAX_LANES:
        notes.append(f"Only the first {MAX_LANES} of the {len(trace.runs):,} runs of {path.name} are played.")
    return _race_exhibit(trace, style).changed(name=path.stem), notes


def _are_one_real_stream(runs: Sequence[Run]) -> bool:
    """Runs of different models or modes race one another, and one profile could not be the twin of them all."""
    return all(run.origin != "emulated" for run in runs) and len({(run.model, run.mode) for run in runs}) == 1


def _race_exhibit(trace: Trace, style: Style) -> Exhibit:
    restyle(trace, style)
    scene = race(*trace, autoplay=True)
    runs = [] if trace.turns else trace.runs
    adjustable = [_adjustable(letter, run) for letter, run in zip(LANE_LETTERS, runs, strict=False)]
    return Exhibit(name=" or ".join(lane.title for lane in scene.lanes), scene=scene, adjustable=adjustable)


def _adjustable(letter: str, run: Run) -> Adjustable | None:
    """A twin, or a reply that the throttle saw, has no profile of its own to change."""
    if run.origin != "emulated" or not run.events or "profile" not in run.settings:
        return None
    try:
        profile = Profile.checked(**run.settings["profile"])
    except InputError:  # Another tool's setting of that name.
        return None
    speed = browser_speed(profile, run.prompt_tokens, run.concurrency or 1)
    policy = policy_of(run)
    shown = "" if policy.kind == "raw" else f"shown {policy.describe().lower()}"
    title = label_of(run).name.strip() or f"Lane {letter}"
    return Adjustable(title=title, policy=shown, speed=speed, seed=run.settings.get("seed") or 0)


def _twin_exhibit(name: str, scene: Scene, style: Style) -> Exhibit:
    """Its text is shown as it arrived whatever the style, since the error that it states is of those times."""
    look = scene.look.changed(**style.look)
    return Exhibit(name=name, scene=scene.changed(look=look, reveal=False, unprompted=False))


def _device_lane(device: str) -> LaneSetup:
    lane = LaneSetup(label=Label(nickname=device))
    request = EstimateRequest.checked(**USUAL_HARDWARE | {"device": device}, prompt_tokens=lane.prompt_tokens)
    return with_estimate(lane, estimate(request, allow_hub=False))


def _markdown_lane(name: str, mode: MarkdownMode) -> LaneSetup:
    profile = Profile(ttft_ms=300, tokens_per_s=25)
    return LaneSetup(profile=profile, label=Label(name=name), policy=DisplayPolicy(markdown=mode))
