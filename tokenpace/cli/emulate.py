"""`tokenpace emulate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tokenpace.cli.commands import given
from tokenpace.cli.saving import deliver
from tokenpace.cli.speed_options import (
    PROFILE_HELP,
    USUAL_SPEED,
    PercentileOption,
    PrefillOption,
    SpeedFlags,
    chosen_profile,
)
from tokenpace.cli.terminal import JsonOption, OutOption, format_table, say, show_event, show_figures, warn
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import read_text
from tokenpace.emulator.judging.verdict import judge
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.text.tokenizing import DEFAULT_TOKENIZER
from tokenpace.emulator.timing import emulation
from tokenpace.emulator.timing.overrides import at_percentile
from tokenpace.emulator.timing.pacing import paced
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.turns.silence import TYPICAL_VOICE
from tokenpace.reports.formatting import Table
from tokenpace.reports.one_run import text_figures, timing_figures
from tokenpace.reports.verdicts import verdict_sentences


def emulate(
    speed: SpeedFlags,
    text: Annotated[str | None, Option(help="The text to stream.", show_default="Macbeth's dagger speech")] = None,
    file: Annotated[Path | None, Option(help="Stream this file's text.")] = None,
    conversation: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="Play a whole conversation: support, search, coding, voice or a file."),
    ] = None,
    cached: Annotated[
        bool | None,
        Option(help="With a prefix cache, a conversation's calls read only what is new.", show_default="cached"),
    ] = None,
    silence_ms: Annotated[
        list[float] | None,
        Option(help="A voice assistant's whole wait, from the user's last word to its first sound. Repeat it to race."),
    ] = None,
    percentile: PercentileOption = None,
    prefill_tps: PrefillOption = None,
    prompt_tokens: Annotated[
        int | None,
        Option(
            help="The prompt's length, or the context before a conversation.",
            show_default="the profile's, or 512; 0 before a conversation",
        ),
    ] = None,
    ttft_offset_ms: Annotated[float | None, Option(help="Taken off the wait.")] = None,
    profile: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help=f"{PROFILE_HELP} Up to four race a conversation.", show_default=USUAL_SPEED),
    ] = None,
    concurrency: Annotated[int, Option(help="How many people use the server at once.")] = 1,
    max_concurrent: Annotated[
        int | None, Option(help="The server serves this many at once, and queues the rest.")
    ] = None,
    tokenizer: Annotated[str, Option(help="A Hub id, a folder or a file.")] = DEFAULT_TOKENIZER,
    seed: Annotated[int, Option(help="The same seed gives the same run.")] = 0,
    instant: Annotated[bool, Option("--instant", help="Give the schedule without waiting for it.")] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stream a text or a conversation at a chosen TTFT and pace. Needs no model."""
    speed = speed.changed(prefill_tps=prefill_tps, ttft_offset_ms=ttft_offset_ms, capacity=max_concurrent)
    if silence_ms and speed.ttft_ms is not None:
        raise InputError("--silence-ms sets the model's wait too, so give it without --ttft-ms.")
    if silence_ms:
        conversation = conversation or "voice"
        profile = profile or [TYPICAL_VOICE]
    profiles = [_named(chosen_profile(name, speed), name) for name in profile or [""]]
    if percentile is not None:
        profiles = [at_percentile(each, percentile) for each in profiles]
    conditions = given(tokenizer=tokenizer, seed=seed, concurrency=concurrency, prompt_tokens=prompt_tokens)
    if conversation is not None:
        from tokenpace.cli.conversation import show_conversation
        from tokenpace.jobs.conversation import ConversationRequest

        if text is not None or file:
            raise InputError("Give --conversation alone, without --text or --file.")
        conditions |= {"silences_ms": silence_ms or [], "cached": cached is not False}
        request = ConversationRequest.checked(source=conversation, profiles=profiles, **conditions)
        show_conversation(request, instant, out, as_json)
        return
    if cached:
        raise InputError("--cached needs --conversation, since a lone reply has no earlier call to reuse.")
    if len(profiles) > 1:
        warn(["Only a conversation is raced, so the last --profile is used."])
    if text is not None and file:
        raise InputError("Give --text or --file, not both.")
    if text is None:
        text = read_text(file) if file else emulation.sample_text()
    planned = emulation.emulate(text, profiles[-1], **conditions)
    warn(planned.notes)
    run = _play(planned, instant, quiet=as_json)
    if not as_json:
        show_figures(text_figures(run))
        columns = [timing_figures(each) for each in ([planned] if instant else [planned, run])]
        rows = [[figures[0].label, *(figure.value for figure in figures)] for figures in zip(*columns, strict=True)]
        say(format_table(Table("", ["", "Expected", "Actual"][: len(rows[0])], rows)))
        say(f"\n{verdict_sentences(judge(Trace([planned], [])))}")
    deliver([run], out, as_json)


def _named(profile: Profile, source: str) -> Profile:
    """One with no name of its own goes by its file's."""
    return profile.changed(name=Path(source).stem) if source and profile.name == Profile().name else profile


def _play(planned: Run, instant: bool, quiet: bool) -> Run:
    events: list[Event] = []
    try:
        for event in planned.events if instant else paced(planned.events):
            events.append(event)
            if not quiet:
                show_event(event)
    except KeyboardInterrupt:
        return planned.changed(events=events, text="", metrics={}, status="cancelled", finish_reason=None)
    return planned.changed(events=events)
