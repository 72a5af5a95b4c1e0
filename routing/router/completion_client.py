"""Asks a server for the next few tokens of a text, in the dialect that serves it best."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import httpx2

from emulator.client.endpoint import Endpoint
from emulator.client.exchange import client_options
from emulator.client.failures import describe_error, describe_response
from emulator.errors import TokenpaceError
from emulator.importers.fields import Record, number, part
from routing.settings import Sampling

Dialect = Literal["openai", "llama.cpp", "ollama"]


class RefusedError(TokenpaceError):
    """The server understood the request and will not take it in this form."""


class Completion(NamedTuple):
    text: str
    token_ids: list[int] | None
    ended: bool
    prompt_tokens: float | None
    server_ms: float | None
    """The server's own time, if it tells."""
    total_ms: float


class CompletionClient:
    """Thread-safe. Its connections are kept alive between calls."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint = endpoint.changed(api="completions")
        self._client = httpx2.Client(**client_options(endpoint))
        self._root = endpoint.address.removesuffix("/completions").removesuffix("/v1")
        self.dialect: Dialect = "openai"
        if "default_generation_settings" in self._describes("/props"):
            self.dialect = "llama.cpp"  # Its /v1 route leaves out tokens that are part of a character.
        elif "version" in self._describes("/api/version"):
            self.dialect = "ollama"  # Its /v1 route would wrap the text in the chat template.

    def first_model(self) -> str | None:
        with suppress(LookupError, TypeError):
            return str(self._describes("/v1/models")["data"][0]["id"])
        return None

    def complete(self, prompt: str | Sequence[int], tokens: int, sampling: Sampling, seed: int) -> Completion:
        url, body = self._request(prompt, tokens, sampling, seed)
        started = time.perf_counter()
        try:
            response = self._client.post(url, json=body)
        except httpx2.HTTPError as error:
            raise TokenpaceError(self.endpoint.without_secrets(describe_error(self.endpoint, error))) from None
        total_ms = (time.perf_counter() - started) * 1000
        if not response.is_success:
            kind = RefusedError if response.status_code in (400, 422) else TokenpaceError
            raise kind(describe_response(self.endpoint, response, response.content))
        try:
            return self._read(response.json(), response.headers, total_ms)
        except (ValueError, LookupError, TypeError, AttributeError):
            said = self.endpoint.without_secrets(response.text)
            raise TokenpaceError(f"{self.endpoint.address} did not answer with a completion: {said!r:.200}") from None

    def _describes(self, route: str) -> Record:
        with suppress(httpx2.HTTPError, ValueError):
            return part({"reply": self._client.get(self._root + route).json()}, "reply")
        return {}

    def _request(
        self, prompt: str | Sequence[int], tokens: int, sampling: Sampling, seed: int
    ) -> tuple[str, dict[str, Any]]:
        # Every sampling field is sent, since a server fills in the rest from its model's own defaults.
        shared = {"temperature": sampling.temperature, "top_p": sampling.top_p, "min_p": 0, "seed": seed}
        body = {"model": self.endpoint.model, "prompt": prompt, "stream": False}
        if self.dialect == "openai":
            own = {"top_k": sampling.top_k or -1, "repetition_penalty": sampling.repetition_penalty}
            return self.endpoint.route(), body | shared | own | {"max_tokens": tokens, "return_token_ids": True}
        shared |= {"top_k": sampling.top_k, "repeat_penalty": sampling.repetition_penalty, "repeat_last_n": 2048}
        if self.dialect == "ollama":
            return f"{self._root}/api/generate", body | {"raw": True, "options": shared | {"num_predict": tokens}}
        return f"{self._root}/completion", body | shared | {
            "n_predict": tokens,
            "return_tokens": True,
            "cache_prompt": True,
        }

    def _read(self, reply: Record, headers: httpx2.Headers, total_ms: float) -> Completion:
        if self.dialect == "ollama":
            text, token_ids, ended = reply["response"], None, reply.get("done_reason") == "stop"
            prompt_tokens, server_ms = number(reply, "prompt_eval_count"), number(reply, "total_duration", 1e-6)
        elif self.dialect == "llama.cpp":
            text, token_ids, ended = reply["content"], reply["tokens"], reply.get("stop_type") == "eos"
            prompt_tokens = number(reply, "tokens_evaluated")
            server_ms = sum(number(part(reply, "timings"), key) or 0 for key in ("prompt_ms", "predicted_ms"))
        else:
            choice = reply["choices"][0]
            text, token_ids, ended = choice["text"], choice.get("token_ids"), choice.get("finish_reason") == "stop"
            prompt_tokens = number(part(reply, "usage"), "prompt_tokens")
            server_ms = float(told) if (told := headers.get("openai-processing-ms")) else None
        token_ids = None if token_ids is None else [int(token_id) for token_id in token_ids]
        return Completion(text.encode().decode(), token_ids, ended, prompt_tokens, server_ms, total_ms)
