"""The engine for other people's programs: `tokenpace.Engine`."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from emulator.errors import InputError
from emulator.records.run import Run
from routing.backends.interface import Backend, Floats
from routing.engine import engine
from routing.engine.policies import Alone
from routing.engine.request import Update
from routing.loading.checkpoint import open_checkpoint
from routing.loading.model import Model
from routing.loading.tokenizer import Messages, ModelTokenizer
from routing.settings import (
    SMALL_MODEL,
    Draft,
    Drafting,
    Generation,
    ModelPair,
    Precision,
    Routing,
    Sampling,
    implied_mode,
)
from routing.workbench import Prepared, Workbench


class Embedded(NamedTuple):
    """Token ids, with vectors that replace the embeddings at some positions."""

    token_ids: Sequence[int]
    embeddings: Mapping[int, Floats]


Prompt = str | Messages | Sequence[int] | Embedded


class Engine:
    """One model; with `large`, a routed pair; with `draft`, the larger of them, speculating.

    Any thread may call it, but a callback must not wait on another.
    """

    def __init__(
        self,
        model: str = SMALL_MODEL,
        *,
        large: str | None = None,
        precision: Precision | None = None,
        device: str = "cpu",
        context_tokens: int = 2048,
        max_kv_tokens: int | None = None,
        router: str = "mlp",
        share: float | None = None,
        threshold: float | None = None,
        draft: Draft | None = None,
        draft_length: int | None = None,
        draft_head: str | None = None,
        chat: bool = True,
        backend: Backend | None = None,
    ) -> None:
        """With a `backend` of your own, `model` supplies only the tokenizer."""
        models = ModelPair.checked(
            small=model,
            large=large or model,
            small_precision=precision,
            large_precision=precision,
            device=device,
            context_tokens=context_tokens,
            max_kv_tokens=max_kv_tokens,
        )
        routing = Routing.checked(router=router, share=share, threshold=threshold)
        drafting = Drafting.checked(draft=draft, length=draft_length, head=draft_head)
        mode = implied_mode(draft, draft_length, draft_head) or ("routed" if large else "small")
        generation = Generation(mode=mode, models=models, routing=routing, drafting=drafting, chat=chat)
        if backend is None:
            with closing((workbench := Workbench()).engine):
                self._prepared = workbench.prepare(generation)
        elif mode != "small":
            raise InputError("A backend of your own runs alone. Give it no large model and no drafter.")
        else:
            own = Model(model, "custom", ModelTokenizer(open_checkpoint(model)), backend, max_kv_tokens=max_kv_tokens)
            self._prepared = Prepared(generation, Alone(own), {}, (), 0)
        self._engine = engine.Engine()
        self._lock = threading.RLock()

    @property
    def busy(self) -> bool:
        return self._engine.busy

    def add_request(
        self, prompt: Prompt, sampling: Sampling | None = None, on_update: Callable[[Update], None] | None = None
    ) -> str:
        token_ids, embeddings = prompt if isinstance(prompt, Embedded) else (self._prepared.encode(prompt), {})
        options: dict[str, Any] = {"embeddings": embeddings, "reuses_prefix": True}
        with self._lock:
            return self._engine.add_request(
                token_ids, self._prepared.policy, sampling or Sampling(), on_update, **options
            )

    def step(self) -> list[Update]:
        with self._lock:
            return self._engine.step()

    def abort(self, request_id: str) -> list[Update]:
        with self._lock:
            return self._engine.abort(request_id)

    def metrics(self) -> engine.EngineMetrics:
        with self._lock:
            return self._engine.metrics()

    def generate(self, prompts: Sequence[Prompt], sampling: Sampling | None = None) -> list[Run]:
        """Run the prompts as one batch. Gives `n` runs for each, in order."""
        if isinstance(prompts, str):
            raise InputError("generate takes a list of prompts. Put the text in one.")
        samples = range((sampling or Sampling()).n)
        runs: dict[tuple[str, int], Run] = {}
        request_ids: list[str] = []

        def keep(update: Update) -> None:
            if update.run:
                runs[update.request_id, update.sample] = update.run

        try:
            for prompt in prompts:
                request_ids.append(self.add_request(prompt, sampling, keep))
            while len(runs) < len(request_ids) * len(samples):
                self.step()
        finally:
            for request_id in request_ids:
                self.abort(request_id)
        return [runs[request_id, sample] for request_id in request_ids for sample in samples]

    async def stream(self, prompt: Prompt, sampling: Sampling | None = None) -> AsyncIterator[Update]:
        """Streams that run at once are batched: whichever has nothing to yield takes the next step, on a thread."""
        updates: deque[Update] = deque()

        def step_unless_served() -> None:
            with self._lock:
                if not updates:
                    self._engine.step()

        adding = asyncio.ensure_future(asyncio.to_thread(self.add_request, prompt, sampling, updates.append))
        try:
            await asyncio.shield(adding)
            unfinished = (sampling or Sampling()).n
            while unfinished:
                while not updates:
                    await asyncio.to_thread(step_unless_served)
                unfinished -= bool(updates[0].run)
                yield updates.popleft()
        finally:
            await asyncio.to_thread(self.abort, await adding)
