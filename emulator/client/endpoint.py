"""Where a server is, which API it speaks, and how to ask it for a stream."""

import os
from typing import Any, Self
from urllib.parse import urlsplit, urlunsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from emulator.client.apis import ADAPTERS, Api
from emulator.client.apis.base import Conversation
from emulator.validation import Settings, Text

KEY_VARIABLE = "TOKENPACE_API_KEY"
API_NAMES = {api: adapter.title for api, adapter in ADAPTERS.items()}

_APIS_BY_ROUTE = {route: api for api, adapter in ADAPTERS.items() for route in adapter.routes}
_APIS_BY_HOST = {adapter.host: api for api, adapter in ADAPTERS.items() if adapter.host}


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
        by_host = _APIS_BY_HOST.get(urlsplit(self.url).hostname or "", "chat")
        return self.api or _APIS_BY_ROUTE.get(self._given_route, by_host)

    @property
    def address(self) -> str:
        """The route, without the parts of a URL in which people put secrets."""
        parts = urlsplit(self.route())
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def route(self) -> str:
        parts = urlsplit(self.url)
        base = parts.path.rstrip("/").removesuffix(self._given_route)
        return urlunsplit(parts._replace(path=ADAPTERS[self.protocol].path(base, self._given_route), fragment=""))

    def headers(self) -> dict[str, str]:
        # A compressor would hold chunks back.
        return {"Accept-Encoding": "identity", "User-Agent": "tokenpace"} | ADAPTERS[self.protocol].headers(self._key)

    def body(self, messages: Conversation, max_tokens: int | None) -> dict[str, Any]:
        if "max_completion_tokens" in self.extra_body:
            max_tokens = None
        body: dict[str, Any] = {"model": self.model, "stream": True}
        body |= ADAPTERS[self.protocol].body(messages, max_tokens, self._given_route)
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
        return max((route for route in _APIS_BY_ROUTE if path.endswith(route)), key=len, default="")


def key_from_environment() -> str:
    return os.environ.get(KEY_VARIABLE, "")
