"""Speech for English messages, from Piper's voices run on ONNX Runtime."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import av
import numpy as np

from tokenpace.emulator.files import hub
from tokenpace.emulator.progress import OnProgress, Progress, format_bytes, ignore_progress
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.text.words import sentence_ends
from tokenpace.routing.backends.onnx_session import open_session
from tokenpace.voice.audio import RATE, Samples, audio_frame, clip_of, sample_at, speech_stretches
from tokenpace.voice.clips import MAX_CLIP_S, SENTENCE_PAUSE_MS, Phrase, Speaker, SpokenMessage, VoiceClip
from tokenpace.voice.phonemes import phonemes

_REPOSITORY = "rhasspy/piper-voices"
# Both were trained on public-domain recordings alone. Most of Piper's other voices derive from data that is not free.
_VOICES: dict[Speaker, str] = {"assistant": "ljspeech", "user": "john"}
_MAX_CHARACTERS = 700
"""What these voices can be sure to say within the limit of a clip."""


class Voice:
    def __init__(self, speaker: Speaker, on_progress: OnProgress = ignore_progress) -> None:
        self.name = f"en_US-{_VOICES[speaker]}-medium"
        filename = f"en/en_US/{_VOICES[speaker]}/medium/{self.name}.onnx"
        self._config = json.loads(_fetched(f"{filename}.json", on_progress).read_text("utf-8"))
        self._session = open_session(_fetched(filename, on_progress), provider=None)

    def say(self, sounds: str) -> Samples:
        """One sentence, given as phonemes, with no silence around it."""
        known = self._config["phoneme_id_map"]
        # The model reads a start mark, the phonemes with a blank after each, and an end mark.
        symbols = "".join(f"{symbol}_" for symbol in f"^{sounds}" if symbol in known) + "$"
        ids = np.array([[known[symbol][0] for symbol in symbols]], np.int64)
        scales = [self._config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
        inputs = {"input": ids, "input_lengths": np.array([ids.size], np.int64), "scales": np.array(scales, np.float32)}
        spoken = self._session.run(None, inputs)[0].reshape(-1)
        resampler = av.AudioResampler("flt", "mono", RATE)
        frames = resampler.resample(audio_frame(spoken, self._config["audio"]["sample_rate"]))
        samples = np.concatenate([frame.to_ndarray().reshape(-1) for frame in frames]).astype(np.float32)
        stretches = speech_stretches(samples)
        return samples[sample_at(stretches[0][0]) : sample_at(stretches[-1][1])] if stretches else samples

    def record(self, message: SpokenMessage) -> tuple[VoiceClip | None, list[str]]:
        """None if it cannot be said within the limit. With it come the words that had to be guessed."""
        pause = np.zeros(sample_at(SENTENCE_PAUSE_MS), np.float32)
        chunks: list[Samples] = []
        parts = []
        guessed = []
        for start, end in pairwise([0, *sentence_ends(message.text)]):
            sounds, unknown = phonemes(message.text[start:end])
            guessed += unknown
            start_ms = 1000 * sum(map(len, chunks)) / RATE
            chunks += [self.say(sounds), pause]
            end_ms = start_ms + 1000 * len(chunks[-2]) / RATE
            if end_ms > MAX_CLIP_S * 1000:
                return None, []
            parts.append(Phrase(text_end=end, start_ms=round(start_ms, 1), end_ms=round(end_ms, 1)))
        return clip_of(message, np.concatenate(chunks[:-1]), parts, f"Piper's {self.name}"), guessed


def synthesise(messages: Sequence[SpokenMessage], on_progress: OnProgress) -> tuple[list[VoiceClip], list[str]]:
    """A clip of each message that can be said, and any warnings."""
    voices: dict[Speaker, Voice] = {}
    clips = []
    warnings = []
    guessed = []
    for index, message in enumerate(messages):
        letters = [character for character in message.text if character.isalpha()]
        if sum(map(str.isascii, letters)) < 0.9 * len(letters) or not phonemes(message.text[:100])[0]:
            warnings.append(f"The voices speak only English, so “{message.text:.30}” needs a recording of yours.")
            continue
        if message.speaker not in voices:
            voices[message.speaker] = Voice(message.speaker, on_progress)
        on_progress(Progress(f"Speaking {counted(len(messages), 'message')}", index / len(messages)))
        is_short = len(message.text) <= _MAX_CHARACTERS
        clip, unknown = voices[message.speaker].record(message) if is_short else (None, [])
        if clip:
            clips.append(clip)
        else:
            limit = f"{_MAX_CHARACTERS} characters or {MAX_CLIP_S} s"
            warnings.append(f"“{message.text:.30}…” is over {limit}, so it was not synthesised. Split it.")
        guessed += unknown
    if guessed:
        warnings.append(f"The dictionary lacks {', '.join(list(dict.fromkeys(guessed))[:10])}, so the voice guesses.")
    return clips, warnings


def _fetched(filename: str, on_progress: OnProgress) -> Path:
    if path := hub.cached_file(_REPOSITORY, filename):
        return path
    size = hub.file_size(_REPOSITORY, filename)
    stage = f"Downloading a voice ({format_bytes(size)})"
    on_progress(Progress(stage, 0))
    return hub.download(_REPOSITORY, filename, on_bytes=lambda done: on_progress(Progress(stage, done / max(size, 1))))
