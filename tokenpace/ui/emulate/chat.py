"""The chat prototype's replies, which come under the first lane's timing. The browser keeps the conversation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

from pydantic import Field

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.turns.script import Script, load_script
from tokenpace.emulator.validation import Text, validate
from tokenpace.jobs.chat import ChatRequest, Reply, chat
from tokenpace.routing.settings import Generation, Sampling
from tokenpace.scene.run_lanes import lane
from tokenpace.scene.scene import Lane, LaneStatus, Scene
from tokenpace.setup.setup import Setup
from tokenpace.ui.emulate.calls import DraftCall
from tokenpace.ui.generate.form import download_notice
from tokenpace.ui.jobs import Job
from tokenpace.ui.page_calls import Answer, PageCall
from tokenpace.ui.playground import Playground
from tokenpace.ui.public.limits import check_prompts

BLANK_LANE = Lane(name="chat", title="the assistant")

_REPLY_TOKENS = 256
_REMEMBERED_TURNS = 20
_LATE_MS = 250


class ChatCall(DraftCall):
    id: str
    prompt: Text
    history: list[tuple[Text, Text]] = Field(max_length=10_000)
    source: Literal["script", "model"]
    script: dict[str, Any] | None


def chat_download(playground: Playground, call: PageCall) -> Answer:
    return {"notice": download_notice(_generation(playground))}


def reply(playground: Playground, job: Job, turn: ChatCall) -> Iterator[Scene]:
    try:
        script = validate(Script, turn.script) if turn.script else load_script()
        # The model's reply is not known yet, so its times are the start of those of a text longer than it can be.
        text = script.reply(turn.prompt, len(turn.history)) if turn.source == "script" else " a" * _REPLY_TOKENS
        draft = turn.draft.changed(plays="text", text=text, lanes=turn.draft.lanes[:1])
        setup = turn.changed(draft=draft).setup(playground)
        if setup.lanes[0].run:
            raise InputError("The first lane replays a recorded run. Give it another source of speed to chat under.")
        events = setup.changed(seed=setup.seed + len(turn.history)).runs()[0].events
        if turn.source == "script":
            yield _scene(setup, turn, events, "complete")
        else:
            yield from _from_model(playground, job, setup, turn, events)
    except TokenpaceError as error:
        yield failure(turn, str(error))


def failure(turn: ChatCall, message: str) -> Scene:
    return Scene(id=turn.id, lanes=[BLANK_LANE.changed(status="failed")], error=message)


def _generation(playground: Playground) -> Generation:
    return Generation(mode="small", models=playground.models, sampling=Sampling(max_tokens=_REPLY_TOKENS))


def _from_model(
    playground: Playground, job: Job, setup: Setup, turn: ChatCall, slots: Sequence[Event]
) -> Iterator[Scene]:
    texts = [text for exchange in turn.history[-_REMEMBERED_TURNS:] for text in exchange] + [turn.prompt]
    if playground.public:
        check_prompts(texts)
    waiting = _scene(setup, turn, [], "running").changed(job=job.id)
    begun: list[Reply] = []

    def so_far(status: LaneStatus) -> Scene:
        events, late_ms = begun[0].slowed(slots, ended=status != "running")
        behind = [f"The model fell {late_ms / 1000:.1f} s behind the lane's pace."] if late_ms > _LATE_MS else []
        return _scene(setup, turn, events, status).changed(job=job.id, notes=behind)

    yield waiting  # The browser asks again if it hears nothing.
    run = yield from job.watch(
        partial(chat, ChatRequest(texts, _generation(playground), not playground.public), begun.append),
        lambda progress: so_far("running") if begun else waiting.changed(progress=progress),
    )
    ended = so_far(run.status)
    cut = [f"The reply was cut at {_REPLY_TOKENS} tokens."] if run.finish_reason == "length" else []
    yield ended.changed(notes=[*ended.notes, *cut])


def _scene(setup: Setup, turn: ChatCall, events: Sequence[Event], status: LaneStatus) -> Scene:
    # Chat replies are written in Markdown, so it is always on here.
    shown = lane(BLANK_LANE.name, BLANK_LANE.title, events, status, markdown=True, policy=setup.lanes[0].policy)
    return Scene(id=turn.id, lanes=[shown], look=setup.look)
