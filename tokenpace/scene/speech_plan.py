"""A voice says each sentence once the model has written it, and once it has said the one before."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise

from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.text.words import count_words, sentence_ends
from tokenpace.reports.formatting import seconds
from tokenpace.scene.markdown import plain_text
from tokenpace.scene.scene import Lane, LaneTurn, Scene, ShownCall
from tokenpace.setup.display import Look
from tokenpace.voice.clips import SENTENCE_PAUSE_MS, Phrase, SpokenMessage, VoiceClip, shipped_audio, shipped_clips
from tokenpace.voice.speech import Cue, Utterance

MURMUR_WORDS_PER_MINUTE = 183
"""The pace of reading aloud, as in the preset of that name."""
CREDIT = (
    "The voices are synthetic: Piper's en_US-ljspeech-medium and en_US-john-medium, trained by Bryce Beattie on "
    "public-domain recordings from LJ Speech and LibriVox."
)
NOTHING_SPOKEN = (
    "Nothing here is spoken. Play a conversation that has Synthesis steps, such as the sample “voice”, "
    "or play any conversation under a voice preset, such as voice-typical."
)
_LEAD_IN_MS = 300
"""Silence before a turn's first sound, since a sound must be sent to the speaker some time before it is heard."""
_UNKNOWN_WORDS = "(The user speaks.)"
_AUDIBLE_GAP_MS = 50


def voiced(turn: LaneTurn, record: Turn, look: Look) -> LaneTurn:
    """The turn with its speech, if it is spoken. A user whose speech was recognised is heard even with no words."""
    if not turn.spoken:
        return turn
    clips = {clip.message: clip for clip in (*shipped_clips(), *look.voice_clips)}
    speech = []
    lead_ms = _LEAD_IN_MS
    if turn.prompt or any(span.kind == "stt" for span in record.spans):
        message = SpokenMessage("user", turn.prompt or _UNKNOWN_WORDS)
        speech.append(_question(message, clips.get(message)))
        lead_ms -= round(speech[0].cues[0].at_ms)
    free_ms = 0.0
    for call in sorted(turn.calls, key=lambda call: call.heard_ms or 0):
        message = SpokenMessage("assistant", "".join(text for _, text in _answer(call)))
        if call.heard_ms is not None and message.text.strip():
            speech.append(_reply(message, clips.get(message), call, max(call.heard_ms, free_ms)))
            free_ms = speech[-1].cues[-1].end_ms + SENTENCE_PAUSE_MS
    return turn.changed(speech=speech, lead_ms=lead_ms, length_ms=max(turn.length_ms, free_ms))


def with_audio(scene: Scene) -> Scene:
    """The scene with the audio that its lanes play, and with notes on what is heard."""
    utterances = [each for lane in scene.lanes for each in utterances_of(lane)]
    if not utterances:
        return scene
    known = [clip.audio for clip in (*shipped_clips(), *scene.look.voice_clips)]
    known += [shipped_audio(f"murmur-{each.speaker}.ogg") for each in utterances if not each.source]
    used = {each.audio for each in utterances}
    audio = {key: data for data in dict.fromkeys(known) if (key := _key(data)) in used}
    notes = [note for lane in scene.lanes for note in _lane_notes(lane)]
    if any(each.text == _UNKNOWN_WORDS for each in utterances):
        notes.append("The trace does not say when the user stopped speaking, so the silence counts from its start.")
    if murmured := {each.text for each in utterances if not each.source} - {_UNKNOWN_WORDS}:
        which = "One message has" if len(murmured) == 1 else f"{len(murmured):,} messages have"
        notes.append(f"{which} no audio, so a murmur at {MURMUR_WORDS_PER_MINUTE} words a minute stands in.")
    report = scene.report
    if any(not each.source or each.source.startswith("Piper") for each in utterances):
        report = report.changed(notes=[*report.notes, CREDIT])
    return scene.changed(audio=audio, notes=[*notes, *scene.notes], report=report)


def as_heard(record: Turn, turn: LaneTurn) -> Turn:
    """An answer that waits for the message before it to be said begins only then."""
    if record.answer is None or record.answer_ms is None or not turn.speech:
        return record
    spans = list(record.spans)
    heard_ms = max(record.answer_ms, turn.speech[-1].cues[0].at_ms)
    spans[record.answer] = spans[record.answer].model_copy(update={"output_ms": heard_ms})
    return record.model_copy(update={"spans": spans, "total_ms": max(record.total_ms, heard_ms)})


def utterances_of(lane: Lane) -> list[Utterance]:
    return [each for turn in lane.turns for each in turn.speech]


def speech_end_ms(scene: Scene) -> float:
    ends_ms = (turn.start_ms + turn.length_ms for lane in scene.lanes for turn in lane.turns if turn.speech)
    return max(ends_ms, default=0)


def messages_of(scene: Scene) -> dict[SpokenMessage, str | None]:
    """Each message that is spoken, in order, with the source of its audio."""
    utterances = (each for lane in scene.lanes for each in utterances_of(lane))
    return {SpokenMessage(each.speaker, each.text): each.source for each in utterances}


def _question(message: SpokenMessage, clip: VoiceClip | None) -> Utterance:
    parts = clip.parts if clip else _murmured_parts(message.text)
    length_ms = max(0, parts[-1].end_ms - parts[0].start_ms)
    caption = plain_text(message.text)
    cue = Cue(text=caption, at_ms=-length_ms, length_ms=length_ms, offset_ms=parts[0].start_ms)
    return _utterance(message, clip, [cue])


def _reply(message: SpokenMessage, clip: VoiceClip | None, call: ShownCall, start_ms: float) -> Utterance:
    """Every sentence is taken to need as long as the first did, from being written to being heard."""
    answer = _answer(call)
    lengths = list(accumulate(len(text) for _, text in answer))
    ends = sentence_ends(message.text)

    def written_ms(text_start: int) -> float:
        """When the model has finished the sentence that begins there."""
        text_end = ends[min(bisect_left(ends, text_start + 1), len(ends) - 1)]
        return answer[bisect_left(lengths, text_end)][0]

    lag_ms = max(0, (call.heard_ms or 0) - written_ms(0))
    parts = clip.parts if clip else _murmured_parts(message.text)
    cues = [_cue(plain_text(message.text, 0, parts[0].text_end), parts[0], start_ms, 0)]
    for earlier, part in pairwise(parts):
        unhurried_ms = cues[-1].end_ms + max(0, part.start_ms - earlier.end_ms)
        at_ms = max(unhurried_ms, written_ms(earlier.text_end) + lag_ms)
        cues.append(_cue(plain_text(message.text, earlier.text_end, part.text_end), part, at_ms, at_ms - unhurried_ms))
    return _utterance(message, clip, cues)


def _cue(text: str, part: Phrase, at_ms: float, gap_ms: float) -> Cue:
    length_ms = max(0, part.end_ms - part.start_ms)
    return Cue(text=text, at_ms=at_ms, length_ms=length_ms, offset_ms=part.start_ms, gap_ms=gap_ms)


def _answer(call: ShownCall) -> list[tuple[float, str]]:
    return [event for index, event in enumerate(zip(call.t, call.text, strict=False)) if index not in call.channels]


def _murmured_parts(text: str) -> list[Phrase]:
    parts = []
    start_ms = 0.0
    for start, end in pairwise([0, *sentence_ends(text)]):
        end_ms = start_ms + max(1, count_words(text[start:end])) * 60_000 / MURMUR_WORDS_PER_MINUTE
        parts.append(Phrase(text_end=end, start_ms=start_ms, end_ms=end_ms))
        start_ms = end_ms + SENTENCE_PAUSE_MS
    return parts


def _utterance(message: SpokenMessage, clip: VoiceClip | None, cues: list[Cue]) -> Utterance:
    audio = clip.audio if clip else shipped_audio(f"murmur-{message.speaker}.ogg")
    return Utterance(**message._asdict(), audio=_key(audio), source=clip.source if clip else None, cues=cues)


def _key(audio: str) -> str:
    return hashlib.sha256(audio.encode()).hexdigest()[:16]


def _lane_notes(lane: Lane) -> Iterator[str]:
    gaps_ms = [cue.gap_ms for each in utterances_of(lane) for cue in each.cues if cue.gap_ms >= _AUDIBLE_GAP_MS]
    if gaps_ms:
        how_often = {1: "once", 2: "twice"}.get(len(gaps_ms), f"{len(gaps_ms):,} times")
        yield (
            f"{lane.title}: the model writes more slowly than the voice speaks, so the voice stops {how_often} "
            f"in mid-message, for {seconds(sum(gaps_ms))} in all."
        )
    for number, turn in enumerate(lane.turns, 1):
        if turn.speech and turn.answer_ms is not None:
            late_ms = turn.speech[-1].cues[0].at_ms - turn.answer_ms
            if late_ms >= 1:
                yield (
                    f"{lane.title}: in turn {number}, the answer is heard {seconds(late_ms)} after it is ready, "
                    "since the message before it is still being said."
                )
