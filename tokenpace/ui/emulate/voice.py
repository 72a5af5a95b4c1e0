"""The Voice panel's work: an upload or synthesis becomes clips, which the browser then keeps with its draft."""

from collections.abc import Iterator
from functools import partial

from tokenpace.emulator.validation import Settings
from tokenpace.ui.downloads import uploaded
from tokenpace.ui.emulate.relays import progress_answer
from tokenpace.ui.jobs import Job
from tokenpace.ui.page_calls import Answer
from tokenpace.ui.playground import Playground
from tokenpace.ui.public import limits
from tokenpace.voice.clips import SpokenMessage
from tokenpace.voice.own_audio import own_clips

_PUBLIC_CHARACTERS = 1500


class VoiceCall(Settings):
    id: str
    upload: tuple[SpokenMessage, str] | None = None
    to_synthesise: list[SpokenMessage] = []


def make_clips(playground: Playground, job: Job, call: VoiceCall) -> Iterator[Answer]:
    if playground.public:
        length = sum(len(message.text) for message in call.to_synthesise)
        limits.check_size(length, _PUBLIC_CHARACTERS, "characters of synthesis at once")
    files = {call.upload[0]: uploaded(call.upload[1])} if call.upload else {}
    clips, warnings = yield from job.work(partial(own_clips, files, call.to_synthesise), partial(progress_answer, job))
    yield {"clips": [clip.model_dump() for clip in clips], "status": " ".join(warnings)}
