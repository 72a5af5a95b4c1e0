"""Real tokens from the local engine, as fast as it writes them."""

import asyncio
from collections.abc import AsyncGenerator

from emulator.records.event import Delta
from routing.engine.engine import Engine
from routing.engine.request import Update
from routing.settings import MAX_PROMPT_CHARACTERS, Sampling
from tokenpace.server.exchange import ACCEPTED, ApiError, Ask, ending
from tokenpace.server.ledger import Call

_PASSED_ON = ("temperature", "top_k", "top_p", "repetition_penalty", "seed", "stop_token_ids", "ignore_eos")


class Generated:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        is_large_models_text = engine.generation.mode in ("large", "speculative")
        self.model_names = [engine.models["large" if is_large_models_text else "small"].name]

    async def deltas(self, ask: Ask, call: Call) -> AsyncGenerator[Delta]:
        updates: asyncio.Queue[Update] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def pass_on(update: Update) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(updates.put_nowait, update)

        token_ids = await asyncio.to_thread(self._encode, ask)
        # As in llama.cpp's server, a request can opt out of the prefix cache.
        reuses_prefix = ask.body.get("cache_prompt") is not False
        stream = self._engine.start(token_ids, self._sampling(ask), on_update=pass_on, reuses_prefix=reuses_prefix)
        call.usage.prompt_tokens = len(token_ids)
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
            stream.cancel()

    def _encode(self, ask: Ask) -> list[int]:
        if isinstance(ask.prompt, list):
            return ask.prompt
        if sum(len(message["content"]) for message in ask.conversation) > MAX_PROMPT_CHARACTERS:
            raise ApiError(400, f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")
        if ask.prompt is not None:
            return self._engine.tokenizer.encode(ask.prompt)
        generation = self._engine.generation.changed(template_options=ask.body.get("chat_template_kwargs") or {})
        return self._engine.tokenizer.encode_chat(ask.messages, generation.template_options)

    def _sampling(self, ask: Ask) -> Sampling:
        given = {name: ask.body[name] for name in _PASSED_ON if ask.body.get(name) not in (None, -1)}
        memory = min(model.memory.tokens for model in self._engine.models.values())
        return Sampling.checked(max_tokens=ask.max_tokens or min(1024, memory // 2), stop=ask.stop, n=ask.n, **given)
