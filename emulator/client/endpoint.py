"""Where a server is, which API it speaks, and how to ask it for a stream."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self
from urllib.parse import urlsplit, urlunsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from emulator.validation import Settings, Text

Api = Literal["chat", "completions", "ollama", "anthropic"]

KEY_VARIABLE = "TOKENPACE_API_KEY"
API_NAMES: dict[Api, str] = {
    "chat": "OpenAI chat",
    "completions": "OpenAI completions",
    "ollama": "Ollama",
    "anthropic": "Anthropic Messages",
}

# Longer ones first, since one route ends in another.
_APIS_BY_ROUTE: dict[str, Api] = {
    "/chat/completions": "chat",
    "/completions": "completions",
    "/api/chat": "ollama",
    "/api/generate": "ollama",
    "/api": "ollama",
    "/messages": "anthropic",
}


class Endpoint(Settings):
    url: Text = Field(max_length=2000, title="The URL")
    """A base with or without /v1, or a whole route."""
    model: Text = Field(min_length=1, max_length=1000, title="The model's name")
    api: Api | None = Field(default=None, title="The API")
    """None: as the URL shows, else OpenAI chat."""
    key: SecretStr = SecretStr("")
    connect_timeout_s: float = Field(default=10, gt=0, le=3600, title="The connect timeout")
    silence_timeout_s: float = Field(default=60, gt=0, le=3600, title="The silence timeout")
    extra_body: dict[str, Any] = Field(default_factory=dict, title="Extra request fields")
    """Merged into every request. A null removes a field of ours."""

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        url = url.strip()
        url = url if "://" in url else f"http://{url}"
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("The URL must be like http://127.0.0.1:8080/v1 or https://example.com/v1.")
        return url

    @model_validator(mode="after")
    def _key_fits_in_a_header(self) -> Self:
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError("The key has a line break or a character beyond ASCII. Copy it again.")
        return self

    @property
    def protocol(self) -> Api:
        parts = urlsplit(self.url)
        by_host: Api = "anthropic" if parts.hostname == "api.anthropic.com" else "chat"
        return self.api or _APIS_BY_ROUTE.get(self._given_route, by_host)

    @property
    def address(self) -> str:
        """The route, without the parts of a URL in which people put secrets."""
        parts = urlsplit(self.route())
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def route(self) -> str:
        parts = urlsplit(self.url)
        base = parts.path.rstrip("/").removesuffix(self._given_route)
        if self.protocol == "ollama":
            path = base.removesuffix("/v1") + ("/api/generate" if self._given_route == "/api/generate" else "/api/chat")
        else:
            # A whole route, or a base that has a version of its own, is taken as it is.
            versioned = self._given_route or any(part[:1] == "v" and part[1:2].isdigit() for part in base.split("/"))
            route = next(route for route, api in _APIS_BY_ROUTE.items() if api == self.protocol)
            path = base + ("" if versioned else "/v1") + route
        return urlunsplit(parts._replace(path=path, fragment=""))

    def headers(self) -> dict[str, str]:
        # A compressor would hold chunks back.
        headers = {"Accept-Encoding": "identity", "User-Agent": "tokenpace"}
        if self.protocol == "anthropic":
            return headers | {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._key} if self._key else {})
        return headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {})

    def body(self, messages: Sequence[Mapping[str, Any]], max_tokens: int | None) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.model, "stream": True}
        if self.protocol == "completions" or self._given_route == "/api/generate":
            body["prompt"] = "\n\n".join(message["content"] for message in messages)
        elif self.protocol == "anthropic":
            body["system"] = "\n\n".join(each["content"] for each in messages if each["role"] == "system") or None
            body["messages"] = [message for message in messages if message["role"] != "system"]
        else:
            body["messages"] = list(messages)
        if self.protocol == "ollama":
            body["options"] = {"num_predict": max_tokens or -1}
        elif self.protocol == "anthropic":
            body["max_tokens"] = max_tokens or 1024
        else:
            renamed = "max_completion_tokens" in self.extra_body
            body |= {"max_tokens": None if renamed else max_tokens, "stream_options": {"include_usage": True}}
        for name, value in self.extra_body.items():
            body[name] = body[name] | value if isinstance(body.get(name), dict) and isinstance(value, dict) else value
        return {name: value for name, value in body.items() if value is not None}

    def without_secrets(self, text: str) -> str:
        """Servers quote a wrong key, or the whole URL, in their errors."""
        parts = urlsplit(self.url)
        values = [value for pair in parts.query.split("&") if len(value := pair.partition("=")[2]) >= 8]
        for secret in filter(None, (self._key, parts.password, *values)):
            text = text.replace(secret, "[key]")
        return text

    @property
    def _key(self) -> str:
        return self.key.get_secret_value().strip()

    @property
    def _given_route(self) -> str:
        path = urlsplit(self.url).path.rstrip("/")
        found = next((route for route in _APIS_BY_ROUTE if path.endswith(route)), "")
        return "" if found == "/api" and self.api != "ollama" else found


def key_from_environment() -> str:
    return os.environ.get(KEY_VARIABLE, "")
