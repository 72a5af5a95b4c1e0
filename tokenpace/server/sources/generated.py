"""Real tokens from the local engine, as fast as it writes them."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial

from emulator.records.event import Delta
from routing.engine.engine import Engine
from routing.engine.request import Request, Update
from routing.settings import MAX_PROMPT_CHARACTERS, Sampling
from routing.workbench import Prepared, Workbench
from tokenpace.server.exchange import ACCEPTED, ApiError, Ask, ending
from tokenpace.server.ledger import Call

_PASSED_ON = ("temperature", "top_k", "top_p", "repetition_penalty", "seed", "stop_token_ids", "ignore_eos")


class Generated:
    def __init__(self, workbench: Workbench, prepared: Prepared) -> None:
        self._engine, self._prepared = workbench.engine, prepared
        models = prepared.policy.models
        self.model_names = [
            models["large"].name if prepared.generation.mode == "speculative" else next(iter(models.values())).name
        ]

    async def deltas(self, ask: Ask, call: Call) -> AsyncGenerator[Delta]:
        updates: asyncio.Queue[Update] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def pass_on(update: Update) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(updates.put_nowait, update)

        token_ids = await asyncio.to_thread(self._encode, ask)
        # As in llama.cpp's server, a request can opt out of the prefix cache.
        reuses_prefix = ask.body.get("cache_prompt") is not False
        request = Request(token_ids, self._prepared.policy, self._sampling(ask), pass_on, reuses_prefix=reuses_prefix)
        call.usage.prompt_tokens = len(token_ids)
        self._engine.call(partial(Engine.enqueue, request=request))
        try:
            yield ACCEPTED
            unfinished = ask.n
            while unfinished:
                update = await updates.get()
                for event in update.events:
                    yield Delta("answer", event.text, event.tokens, choice=update.sample, token_ids=event.token_ids)
                if run := update.run:
                    run.raise_if_failed()
                    unfinished -= 1
                    if update.sample == 0:
                        call.usage.cached_tokens = run.cached_tokens or 0
                    yield ending(update.sample, run.finish_reason or "stop")
        finally:
            self._engine.call(partial(Engine.abort, request_id=request.id))

    def _encode(self, ask: Ask) -> list[int]:
        if isinstance(ask.prompt, list):
            return ask.prompt
        if sum(len(message["content"]) for message in ask.conversation) > MAX_PROMPT_CHARACTERS:
            raise ApiError(400, f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")
        generation = self._prepared.generation
        options = ask.body.get("chat_template_kwargs") or generation.template_options
        prepared = replace(self._prepared, generation=generation.changed(chat=False, template_options=options))
        return prepared.encode(ask.messages if ask.prompt is None else ask.prompt)

    def _sampling(self, ask: Ask) -> Sampling:
        given = {name: ask.body[name] for name in _PASSED_ON if ask.body.get(name) not in (None, -1)}
        memory = min(model.memory.tokens for model in self._prepared.policy.models.values())
        return Sampling.checked(max_tokens=ask.max_tokens or min(1024, memory // 2), stop=ask.stop, n=ask.n, **given)
