"""Turn runs or a conversation into one file to take away."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.progress import OnProgress, ignore_progress
from tokenpace.emulator.records.trace import Trace, with_their_runs
from tokenpace.emulator.validation import Settings
from tokenpace.export.clip import Clip, VideoSettings
from tokenpace.export.cutting import shortened
from tokenpace.export.export import plays, write_file
from tokenpace.export.sources import Style, restyle
from tokenpace.reports.waterfall import one_line
from tokenpace.scene.race import race
from tokenpace.scene.speech_plan import NOTHING_SPOKEN, messages_of
from tokenpace.scene.turn_race import one_turn
from tokenpace.setup.setup import MAX_LANES, look_of
from tokenpace.voice.clips import SpokenMessage
from tokenpace.voice.own_audio import own_clips


class ExportRequest(Settings):
    path: Path
    """Its suffix names the format."""
    turn: int | None = None
    style: Style = Style()
    audio: list[str] = []
    """Each is the number of a spoken message and a file, as in "2=answer.wav"."""
    synthesise: bool = False
    clip: Clip = Clip()
    video: VideoSettings = VideoSettings()


class ExportReport(NamedTuple):
    speech: list[str]
    """Each spoken message with the source of its audio, and then how the silences compare."""
    warnings: list[str]


def export_trace(trace: Trace, request: ExportRequest, on_progress: OnProgress = ignore_progress) -> ExportReport:
    if request.turn is not None:
        if not trace.turns:
            raise InputError("--turn chooses among a conversation's turns, and this trace has only runs.")
        trace = with_their_runs(trace.runs, one_turn(trace.turns, request.turn))
    restyle(trace, request.style)
    warnings = []
    if plays(request.path) and not trace.turns and len(trace.runs) > MAX_LANES:
        warnings.append(f"Only the first {MAX_LANES} of the {len(trace.runs):,} runs are played.")
    if request.audio or request.synthesise:
        warnings += _add_audio(trace, request, on_progress)
    if not plays(request.path):
        return ExportReport([], warnings + write_file(trace, request.path))
    clip = request.clip
    if clip.playing_ms and (cut := shortened(trace, clip.playing_ms)):
        trace = cut.trace
        warnings.append(cut.note)
    warnings += write_file(trace, request.path, clip, request.video, on_progress)
    return ExportReport(_speech(trace) if trace.turns else [], warnings)


def _add_audio(trace: Trace, request: ExportRequest, on_progress: OnProgress) -> list[str]:
    sources = messages_of(race(*trace))
    if not sources:
        raise InputError(NOTHING_SPOKEN)
    by_number = {str(number): message for number, message in enumerate(sources, 1)}
    files = {}
    for entry in request.audio:
        number, _, name = entry.partition("=")
        if number not in by_number or not name:
            listed = "\n".join(_numbered(sources))
            raise InputError(f"--audio takes a message's number and a file, as in 2=answer.wav. They are:\n{listed}")
        files[by_number[number]] = Path(name).expanduser()
    missing = [message for message, source in sources.items() if not source and message not in files]
    clips, warnings = own_clips(files, missing if request.synthesise else [], on_progress)
    kept = [clip for clip in look_of(trace.turns[0]).voice_clips if clip.message not in files]
    restyle(trace, Style(look={"voice_clips": [*kept, *clips]}))
    return warnings


def _speech(trace: Trace) -> list[str]:
    scene = race(*trace)
    sources = messages_of(scene)
    return [*_numbered(sources), scene.report.summary, *scene.notes] if sources else []


def _numbered(sources: Mapping[SpokenMessage, str | None]) -> list[str]:
    return [
        f"{number:>2} {speaker.title()}: {one_line(text, 50)} [{source or 'a murmur'}]"
        for number, ((speaker, text), source) in enumerate(sources.items(), 1)
    ]
