"""Real tokens from the local engine, as fast as it writes them."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack

from tokenpace.emulator.protocols import Api
from tokenpace.emulator.protocols.prompt_logprobs import PromptScoring, write_places
from tokenpace.emulator.protocols.request import ChatRequest
from tokenpace.emulator.protocols.writer import TokenUsage, finish_delta
from tokenpace.emulator.records.event import Delta
from tokenpace.emulator.validation import validate
from tokenpace.routing.batching.prompt_logprobs import PromptLogprobs
from tokenpace.routing.batching.request import Update
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.modes.small import Alone
from tokenpace.routing.settings import MAX_PROMPT_CHARACTERS, Sampling
from tokenpace.server.errors import ApiError
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.sources.base import ReplySource, ServedReply, Timed, likely_tokens

_PASSED_ON = ("temperature", "top_k", "top_p", "repetition_penalty", "seed")
_Updates = asyncio.Queue[tuple[int, Update]]
"""Each with the number of its choice."""


class ModelSource(ReplySource):
    def __init__(self, engine: Engine, exact_length: bool = False) -> None:
        self._exact_length = exact_length
        self._engine = engine
        is_large_models_text = engine.generation.mode in ("large", "speculative")
        self.model_names = [engine.models["large" if is_large_models_text else "small"].name]

    async def count_tokens(self, request: ChatRequest) -> int:
        return sum(map(len, await asyncio.to_thread(self._encode, request)))

    async def reply(self, request: ChatRequest, api: Api, record: RequestRecord, held: AsyncExitStack) -> ServedReply:
        updates: _Updates = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def passing_on(first_choice: int) -> Callable[[Update], None]:
            def pass_on(update: Update) -> None:
                if not loop.is_closed():
                    loop.call_soon_threadsafe(updates.put_nowait, (first_choice + update.sample, update))

            return pass_on

        prompts = await asyncio.to_thread(self._encode, request)
        # As in llama.cpp's server, a request can opt out of the prefix cache.
        reuses_prefix = request.body.get("cache_prompt") is not False
        sampling = self._sampling(request)
        usage = TokenUsage(sum(map(len, prompts)))
        scored = self._prompt_logprobs(request, api, prompts)

        def note_logprobs() -> None:
            usage.prompt_logprobs = [write_places(each.places, self._token_text) for each in scored]

        for index, token_ids in enumerate(prompts):
            stream = self._engine.start(
                token_ids,
                sampling,
                on_update=passing_on(index * request.n),
                reuses_prefix=reuses_prefix,
                awaits_sequel=bool(request.prompts),  # As when another engine routes to this one.
                prompt_logprobs=scored[index] if scored else None,
            )
            held.callback(stream.cancel)
        batches = _batches(updates, request.choices, usage, note_logprobs)
        return ServedReply(batches, usage, likely_tokens(request) * request.choices, live=True)

    def _prompt_logprobs(self, request: ChatRequest, api: Api, prompts: list[list[int]]) -> list[PromptLogprobs]:
        """One for each prompt, for the engine to fill in, if the request asks for them."""
        if request.body.get("prompt_logprobs") is None:
            return []
        asked = validate(PromptScoring, request.body)
        if request.stream or api != "completions":
            raise ApiError(400, "prompt_logprobs comes only with a completion that is not streamed.")
        if not isinstance(self._engine.policy, Alone):
            raise ApiError(400, "prompt_logprobs needs one plain model. Start the server with only --model.")
        vocabulary, top = self._engine.tokenizer.size, asked.prompt_logprobs or 0
        return [PromptLogprobs(len(each), vocabulary, top, asked.logprob_start_len) for each in prompts]

    def _token_text(self, token_id: int) -> str:
        return self._engine.tokenizer.decode([token_id], keep_special=True)

    def _encode(self, request: ChatRequest) -> list[list[int]]:
        tokenizer = self._engine.tokenizer
        texts = [prompt for prompt in request.prompts if isinstance(prompt, str)]
        if sum(map(len, texts)) + sum(len(message.text) for message in request.messages) > MAX_PROMPT_CHARACTERS:
            raise ApiError(400, f"The prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters.")
        if request.prompts:
            return [tokenizer.encode(prompt) if isinstance(prompt, str) else prompt for prompt in request.prompts]
        generation = self._engine.generation.changed(template_options=request.body.get("chat_template_kwargs") or {})
        messages = [{"role": message.role, "content": message.text} for message in request.messages]
        return [tokenizer.encode_chat(messages, generation.template_options)]

    def _sampling(self, request: ChatRequest) -> Sampling:
        given = {name: request.sampling[name] for name in _PASSED_ON if request.sampling.get(name, -1) != -1}
        memory = min(model.memory.tokens for model in self._engine.models.values())
        max_tokens = request.max_tokens or min(1024, memory // 2)
        if 0 < request.min_tokens < max_tokens and not request.ignore_eos:
            raise ApiError(400, "With a real model, min_tokens must equal max_tokens.")
        return Sampling.checked(
            max_tokens=max_tokens,
            stop=request.stop,
            n=request.n,
            stop_token_ids=request.body.get("stop_token_ids") or (),
            ignore_eos=bool(request.ignore_eos or request.min_tokens or (self._exact_length and request.max_tokens)),
            **given,
        )


async def _batches(
    updates: _Updates, choices: int, usage: TokenUsage, on_end: Callable[[], None]
) -> AsyncGenerator[list[Timed]]:
    """Everything is due at time 0, and so goes out as soon as it is written."""
    unfinished = choices
    while unfinished:
        choice, update = await updates.get()
        if update.events:
            yield [
                (0, Delta("answer", event.text, event.tokens, choice=choice, token_ids=event.token_ids))
                for event in update.events
            ]
        if run := update.run:
            run.raise_if_failed()
            unfinished -= 1
            if not unfinished:
                on_end()
            if update.sample == 0:
                usage.cached_tokens += run.cached_tokens or 0
            yield [(0, finish_delta(choice, run.finish_reason or "stop"))]
