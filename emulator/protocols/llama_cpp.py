"""llama.cpp's own completions. Unlike its OpenAI routes, they give the tokens that are only part of a character."""

from tokenpace.emulator.protocols.base import ApiProtocol, ReplyChunk, ReplyReader
from tokenpace.emulator.protocols.fields import RequestBody, Tokens, sampling_json
from tokenpace.emulator.protocols.ollama import LLAMA_SAMPLING_NAMES
from tokenpace.emulator.protocols.openai_choices import LlamaTimings
from tokenpace.emulator.protocols.request import ChatRequest, Json
from tokenpace.emulator.protocols.writer import ReplyWriter, WriteStep
from tokenpace.emulator.records.event import Delta


class _LlamaCppBody(RequestBody):
    prompt: str | list[int]
    n_predict: int = -1
    return_tokens: bool = False
    cache_prompt: bool = True
    json_schema: Json | None = None


class _LlamaCppChunk(ReplyChunk):
    content: str = ""
    tokens: tuple[int, ...] = ()
    stop: bool = False
    stop_type: str = ""
    tokens_evaluated: Tokens = None
    tokens_predicted: Tokens = None
    timings: LlamaTimings | None = None


class LlamaCppReader(ReplyReader):
    chunk_type = _LlamaCppChunk

    def _read(self, chunk: _LlamaCppChunk) -> list[Delta]:
        self.token_ids += chunk.tokens
        if chunk.timings:
            chunk.timings.note_in(self)
        self.prompt_tokens = chunk.tokens_evaluated or self.prompt_tokens
        self.output_tokens = chunk.tokens_predicted or self.output_tokens
        if chunk.stop or chunk.stop_type:
            self.ended = True
            self.finish_reason = "stop" if chunk.stop_type in ("eos", "word") else "length"
        return [Delta("answer", chunk.content)]


class LlamaCppWriter(ReplyWriter):
    def _events(self, step: WriteStep) -> str:
        if not step.part or step.part.channel != "answer":
            return ""
        token_ids = step.delta.token_ids if self.request.returns_token_ids else None
        return self.event({"index": 0, "content": step.delta.text, "tokens": token_ids or [], "stop": False})

    def closing(self) -> str:
        return self.event(self.whole() | {"content": "", "tokens": []})

    def whole(self) -> Json:
        [choice], usage = self.choices, self.usage
        stop_type = "limit" if choice.finish_reason == "length" else "word" if choice.stop_string else "eos"
        timings = {
            "cache_n": usage.cached_tokens,
            "prompt_n": usage.prompt_tokens - usage.cached_tokens,
            "prompt_ms": usage.ttft_ms,
            "predicted_n": usage.output_tokens,
            "predicted_ms": usage.e2e_ms - usage.ttft_ms,
        }
        return {
            "index": 0,
            "model": self.request.model,
            "content": choice.text("answer"),
            "tokens": choice.token_ids if self.request.returns_token_ids else [],
            "stop": True,
            "stop_type": stop_type,
            "stopping_word": choice.stop_string or "",
            "tokens_evaluated": usage.prompt_tokens,
            "tokens_predicted": usage.output_tokens,
            "timings": timings,
        }


class LlamaCppApi(ApiProtocol):
    title = "llama.cpp completion"
    routes = ("/completion",)
    served = {"(?P<route>/completion)": "reply"}
    body_type = _LlamaCppBody
    reader = LlamaCppReader
    writer = LlamaCppWriter

    def path(self, base: str, given_route: str, model: str, route: str) -> str:
        return base.removesuffix("/v1") + route

    def _write_request(self, request: ChatRequest) -> Json:
        return {
            "model": request.model,
            "stream": request.stream,
            "prompt": request.as_prompts[0],
            "n_predict": request.max_tokens or -1,
            "ignore_eos": request.ignore_eos or None,
            "stop": list(request.stop) or None,
            "return_tokens": request.returns_token_ids or None,
            "json_schema": request.output_schema,
            "cache_prompt": True,
            **sampling_json(request, LLAMA_SAMPLING_NAMES),
        }

    def _read_request(self, body: _LlamaCppBody, route: str) -> ChatRequest:
        return body.request(
            LLAMA_SAMPLING_NAMES,
            prompts=[body.prompt],
            max_tokens=body.n_predict if body.n_predict > 0 else None,
            returns_token_ids=body.return_tokens,
            output_schema=body.json_schema,
        )

    def recognises(self, document: Json) -> bool:
        return isinstance(document.get("content"), str) and ("stop" in document or "stop_type" in document)
