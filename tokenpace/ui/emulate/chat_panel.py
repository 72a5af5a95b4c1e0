"""The chat prototype: a participant types, and replies come under lane A's profile and policy."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import gradio as gr
from pydantic import Field

from emulator.errors import InputError, TokenpaceError
from emulator.records.event import Event
from emulator.text.script import Script, load_script
from emulator.text.tokenizing import Piece
from emulator.timing.emulation import sample_thoughts
from emulator.timing.schedule import schedule
from emulator.validation import Settings, Text
from routing.engine.engine import Engine
from routing.settings import Generation, Sampling, check_prompt
from tokenpace.studio.scene import LaneStatus, Scene
from tokenpace.studio.scenes import lane
from tokenpace.studio.setup import Setup
from tokenpace.ui.emulate.setup_form import SetupForm
from tokenpace.ui.generate.form import download_notice
from tokenpace.ui.jobs import LONG_WORK, Job, job_for, stop_jobs
from tokenpace.ui.public.limits import check_prompts
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Values, errors_as_toasts, hint, player

_REPLY_TOKENS = 256
_REMEMBERED_TURNS = 20
_LATE_MS = 250


class _Turn(Settings):
    id: str
    prompt: Text
    history: list[tuple[Text, Text]] = Field(max_length=10_000)


class ChatPanel:
    def __init__(self, site: Site, form: SetupForm, tab: gr.Tab) -> None:
        self._form = form
        self._site = site
        self._generation = Generation(mode="small", models=site.models, sampling=Sampling(max_tokens=_REPLY_TOKENS))
        chat = player(None, chat=True)
        self._script = gr.State(load_script())
        self._source = gr.Radio(
            [("A script", "script"), ("The small model", "model")], value="script", label="Replies from"
        )
        status = hint("Replies follow lane A. The sample script knows hello, recipe, plan and code.")
        with gr.Row():
            restart = gr.Button("New conversation", size="md")
            upload = gr.UploadButton("Load a script", size="md")

        gr.on([tab.select, restart.click], self._begin, form.inputs, chat, **QUIET)
        chat.submit(self._reply, form.inputs | {self._script, self._source}, chat, **LONG_WORK)
        upload.upload(_read_script, upload, [self._script, status], **QUIET)
        self._source.input(self._describe_source, self._source, status, **QUIET)

    def _describe_source(self, source: str) -> str:
        return "Replies follow lane A. " + (download_notice(self._generation) if source == "model" else "")

    def _begin(self, values: Values, request: gr.Request) -> str:
        stop_jobs(request, "chat")
        with errors_as_toasts():
            look = self._form.read(values, lanes=1).look
        frame = "chat" if look.frame == "plain" else look.frame
        return Scene(
            id="new-conversation", lanes=[lane("chat", "the assistant")], look=look.changed(frame=frame, prompt="")
        ).packed()

    def _reply(self, values: Values, sent: gr.EventData, request: gr.Request) -> Iterator[str]:
        with errors_as_toasts():
            turn = _Turn.checked(id=sent.id, prompt=sent.prompt, history=sent.history)
        with job_for(request, "chat", self._site.public) as job:
            try:
                setup = self._form.read(values, lanes=1)
                if setup.lanes[0].run:
                    raise InputError("Lane A replays a recorded run. Give it a profile to chat under.")
                setup = setup.changed(seed=setup.seed + len(turn.history))
                if values[self._source] == "model":
                    yield from map(Scene.packed, self._from_model(job, setup, turn))
                else:
                    text = values[self._script].reply(turn.prompt, len(turn.history))
                    self._site.check_setup(setup := setup.changed(text=text))
                    yield _reply_scene(setup, turn, setup.runs()[0].events, "complete").packed()
            except TokenpaceError as error:
                yield _reply_scene(Setup(), turn, [], "failed").changed(error=str(error)).packed()

    def _from_model(self, job: Job, setup: Setup, turn: _Turn) -> Iterator[Scene]:
        check_prompt(turn.prompt)
        texts = [text for exchange in turn.history for text in exchange] + [turn.prompt]
        if self._site.public:
            check_prompts(texts)
        engine = yield from job.work(
            lambda on_progress: Engine.shared(self._generation, on_progress),
            lambda progress: _reply_scene(setup, turn, [], "running").changed(progress=progress),
        )
        messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
        # The oldest turns give way when the context is full.
        room = engine.models["small"].backend.context_tokens - _REPLY_TOKENS
        messages = messages[-1 - 2 * _REMEMBERED_TURNS :]
        while len(messages) > 1 and len(engine.encode(messages)) > room:
            del messages[:2]
        stream = engine.start(messages, reuses_prefix=not self._site.public)

        # The reply's length is not known yet, so its times are the start of the longest reply's schedule.
        first = setup.lanes[0]
        slots = schedule(
            first.profile,
            [Piece("")] * _REPLY_TOKENS,
            setup.seed,
            prompt_tokens=first.prompt_tokens,
            thoughts=sample_thoughts(),
        )

        def so_far(status: LaneStatus) -> Scene:
            events, late_ms = _slowed(list(stream.events), slots, engine.load_ms, status != "running")
            behind = [f"The model fell {late_ms / 1000:.1f} s behind the profile."] if late_ms > _LATE_MS else []
            return _reply_scene(setup, turn, events, status).changed(job=job.id, notes=behind)

        run = yield from job.follow(stream, lambda: so_far("running"))
        run.raise_if_failed()
        yield so_far(run.status)


def _slowed(real: list[Event], slots: Sequence[Event], head_start_ms: float, ended: bool) -> tuple[list[Event], float]:
    """The real tokens in the profile's slots, never before they existed; and how late that made the worst."""
    events: list[Event] = []
    late_ms = 0.0
    for slot in slots:
        update: dict[str, object] = {}
        t_ms = max(slot.t_ms, events[-1].t_ms if events else 0)
        if slot.channel == "answer":
            if not real or (len(real) < slot.tokens and not ended):
                break
            taken, real = real[: slot.tokens], real[slot.tokens :]
            t_ms = max(t_ms, taken[-1].t_ms + head_start_ms)
            update = {"text": "".join(event.text for event in taken), "tokens": len(taken)}
        late_ms = max(late_ms, t_ms - slot.t_ms)
        events.append(slot.model_copy(update={**update, "t_ms": t_ms}))
    return events, late_ms


def _reply_scene(setup: Setup, turn: _Turn, events: Sequence[Event], status: LaneStatus) -> Scene:
    # Chat replies are written in Markdown, so it is always on here.
    reply = lane("chat", "the assistant", events, status, policy=setup.lanes[0].policy, markdown=True)
    return Scene(id=turn.id, lanes=[reply])


def _read_script(path: str) -> tuple[Script, str]:
    with errors_as_toasts():
        script = load_script(Path(path))
    return script, f"Replies follow lane A. {Path(path).name} has {len(script.replies)} scripted replies."
