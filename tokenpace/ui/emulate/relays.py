"""Long work that a panel of the Emulate tab asks for, with progress and Stop. `assets/page/relay.js` carries it."""

from collections.abc import Callable, Iterator
from typing import Any, get_type_hints

import gradio as gr

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.progress import Progress
from tokenpace.emulator.validation import validate
from tokenpace.scene.scene import packed
from tokenpace.ui.jobs import LONG_WORK, Job, Stopped, job_for, unless_replaced
from tokenpace.ui.page_calls import Answer
from tokenpace.ui.playground import Playground
from tokenpace.ui.scripts import unseen
from tokenpace.ui.widgets import errors_as_toasts


def add_job_relay(playground: Playground, name: str, work: Callable[[Playground, Job, Any], Iterator[Answer]]) -> None:
    """The browser's data is checked against the type of `work`'s parameter `call`, whose id each answer carries."""
    call_type = get_type_hints(work)["call"]

    def answers(job: Job, call: Any) -> Iterator[Answer]:
        try:
            yield from work(playground, job, call)
        except Stopped as stopped:
            yield {"status": str(stopped)}
        except TokenpaceError as error:
            yield {"error": str(error)}

    def respond(sent: gr.EventData, request: gr.Request) -> Iterator[str]:
        with errors_as_toasts():
            call = validate(call_type, sent.content)
        try:
            with job_for(request, name, playground.public) as job:
                for answer in unless_replaced(job, answers(job, call)):
                    yield packed({"id": call.id} | answer)
        except gr.Error as refusal:
            yield packed({"id": call.id, "error": refusal.message})

    relay = unseen("relay", name=name)
    relay.submit(respond, None, relay, **LONG_WORK)


def progress_answer(job: Job, progress: Progress) -> Answer:
    return {"job": job.id, "status": f"{progress.stage}… {progress.fraction or 0:.0%}"}
