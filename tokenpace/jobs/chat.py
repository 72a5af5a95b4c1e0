"""The small model takes its turn in a chat, slowed to an emulated lane's timing."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.jobs.loading import load_engine
from tokenpace.jobs.watching import Watcher
from tokenpace.routing.settings import Generation, check_prompt

if TYPE_CHECKING:
    from tokenpace.routing.batching.stream import Stream


class ChatRequest(NamedTuple):
    texts: Sequence[str]
    """The user's and the assistant's in turn. The last is the one to answer."""
    generation: Generation
    reuses_prefix: bool


class Reply(NamedTuple):
    stream: "Stream"
    load_ms: float

    def slowed(self, slots: Sequence[Event], ended: bool) -> tuple[list[Event], float]:
        """The tokens so far in a lane's slots, never before they existed; and how late that made the worst."""
        real = list(self.stream.events)
        events: list[Event] = []
        late_ms = 0.0
        for slot in slots:
            update: dict[str, object] = {}
            t_ms = max(slot.t_ms, events[-1].t_ms if events else 0)
            if slot.channel == "answer":
                if not real or (len(real) < slot.tokens and not ended):
                    break
                taken, real = real[: slot.tokens], real[slot.tokens :]
                t_ms = max(t_ms, taken[-1].t_ms + self.load_ms)
                update = {"text": "".join(event.text for event in taken), "tokens": len(taken)}
            late_ms = max(late_ms, t_ms - slot.t_ms)
            events.append(slot.model_copy(update={**update, "t_ms": t_ms}))
        return events, late_ms


def chat(request: ChatRequest, on_start: Callable[[Reply], None], watcher: Watcher) -> Run:
    check_prompt(request.texts[-1])
    engine = load_engine(request.generation, watcher.on_progress)
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(request.texts)]
    # The oldest turns give way when the context is full.
    room = engine.models["small"].backend.context_tokens - request.generation.sampling.max_tokens
    while len(messages) > 1 and len(engine.encode(messages)) > room:
        del messages[:2]
    stream = engine.start(messages, reuses_prefix=request.reuses_prefix)
    on_start(Reply(stream, engine.load_ms))
    run = watcher.finish(stream)
    run.raise_if_failed()
    return run
