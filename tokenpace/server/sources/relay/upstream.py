"""Calls the upstream, and records its runs. Nothing that it gives holds the upstream's key."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import httpx2
from starlette.responses import Response

from tokenpace.emulator.client.endpoint import Endpoint
from tokenpace.emulator.client.exchange import Exchange, ServerEvent, open_client
from tokenpace.emulator.client.failures import describe_error, describe_response
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.protocols.request import ChatRequest, Json
from tokenpace.emulator.records.recorder import Recorder
from tokenpace.server.errors import ApiError
from tokenpace.server.sources.base import likely_tokens
from tokenpace.server.sources.relay.feed import EventFeed, FedEvent, estimated_tokens
from tokenpace.server.sources.relay.headers import response_headers
from tokenpace.server.sources.relay.recorded import recorded_run

_WHOLE_REPLY_TIMEOUT_S = 600  # As long as OpenAI's and Anthropic's own clients wait.
_MOST_EMBEDDING_CHARACTERS = 20_000_000
_SOMETHING_ELSE_IS_MISSING = re.compile(r"\bmodel(\b|_)|previous.response", re.IGNORECASE)
_log = logging.getLogger("tokenpace.server")


class UpstreamCall(NamedTuple):
    endpoint: Endpoint
    route: str
    body: Json | None
    """With none, it is a GET."""
    headers: Mapping[str, str]


class WholeResponse(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str

    @property
    def lacks_route(self) -> bool:
        return has_no_such_route(self.status, self.text)

    def for_caller(self) -> Response:
        self.raise_if_error()
        return Response(self.text, headers=self.headers | {"content-type": "application/json"})

    def raise_if_error(self) -> None:
        if self.status >= 400:
            raise ApiError(self.status, self.text, self.text, self.headers)


def has_no_such_route(status: int | None, body: str) -> bool:
    return status in (405, 501) or (status == 404 and not _SOMETHING_ELSE_IS_MISSING.search(body))


class LiveFeed(EventFeed):
    """It is read apart from sending, so that a recording has the upstream's times and not ours."""

    def __init__(self, exchange: Exchange, tokens: int) -> None:
        self.exchange = exchange
        self.reply = exchange.reply
        self.tokens = tokens
        self.events: list[ServerEvent] = []
        self._arrived: asyncio.Queue[ServerEvent | None] = asyncio.Queue()

    async def next(self) -> FedEvent | None:
        event = await self._arrived.get()
        if not self.status:
            self.status = self.exchange.http_status or 0
            self.headers = response_headers(self.exchange.response_headers)
            self.error_body = "" if event else self.exchange.opening
        return FedEvent(event, estimated_tokens(event)) if event else None

    async def read(self, record: Callable[[], None] | None) -> None:
        last = None
        try:
            async with aclosing(self.exchange.messages()) as events:
                async for event in events:
                    if record:
                        self.events.append(event)
                    if self.reply.ended and record:
                        last = event  # A caller that has seen the end finds the run in the file.
                    else:
                        self._arrived.put_nowait(event)
        finally:
            try:
                if record:
                    await asyncio.shield(asyncio.to_thread(record))
            finally:
                if last:
                    self._arrived.put_nowait(last)
                self._arrived.put_nowait(None)


class Upstream:
    def __init__(self, endpoint: Endpoint, record: Path | None) -> None:
        self._client = open_client(endpoint)
        self._client.headers = {}  # Each API has its own header for the key.
        self._secrets = endpoint.secrets()
        self.recorder = Recorder(record) if record else None
        self._embeddings: dict[str, str] = {}

    def keep_embeddings(self, digest: str, body: str) -> None:
        """They have no tokens to time, so they are saved with the next run and are no run of their own."""
        if not self.recorder:
            return
        if len(body) + sum(map(len, list(self._embeddings.values()))) > _MOST_EMBEDDING_CHARACTERS:
            _log.warning("Warning: some embeddings are too large to record, and a replay will make them up.")
        else:
            self._embeddings[digest] = body

    @asynccontextmanager
    async def stream(
        self, call: UpstreamCall, request: ChatRequest, will_try_again: Callable[[Exchange], bool]
    ) -> AsyncIterator[LiveFeed]:
        """An attempt that the caller never hears of is not recorded."""
        headers, body = _joined_headers(call), call.body or {}
        exchange = Exchange(
            self._client, call.endpoint, body, headers=headers, max_tokens=request.max_tokens, route=call.route
        )
        feed = LiveFeed(exchange, likely_tokens(request))
        recorder = self.recorder

        def record() -> None:
            try:
                if recorder and not will_try_again(exchange):
                    embeddings, self._embeddings = self._embeddings, {}
                    recorder.append(recorded_run(exchange, feed.events, request, call.route, self._secrets, embeddings))
            except TokenpaceError as error:
                _log.warning("%s", error)

        reading = asyncio.create_task(feed.read(record if recorder else None))
        try:
            yield feed
        finally:
            reading.cancel()

    async def whole(self, call: UpstreamCall) -> WholeResponse:
        endpoint = call.endpoint
        timeout = httpx2.Timeout(_WHOLE_REPLY_TIMEOUT_S, connect=endpoint.connect_timeout_s)
        method = "GET" if call.body is None else "POST"
        try:
            response = await self._client.request(
                method, endpoint.route(call.route), json=call.body, headers=_joined_headers(call), timeout=timeout
            )
        except httpx2.ReadTimeout:
            raise ApiError(504, f"The upstream did not answer within {_WHOLE_REPLY_TIMEOUT_S} s.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise ApiError(502, f"The upstream failed: {describe_error(endpoint, error)}") from None
        if not (response.is_success or response.is_error):
            raise ApiError(502, f"The upstream failed: {describe_response(endpoint, response, response.content)}")
        hide = self._secrets.hide if response.is_error else self._secrets.hide_in_output
        headers = response_headers(self._secrets.hide_in_headers(response.headers))
        return WholeResponse(response.status_code, headers, hide(response.text))


def _joined_headers(call: UpstreamCall) -> dict[str, str]:
    """The caller's own version of an API replaces ours."""
    return {name.lower(): value for name, value in call.endpoint.headers().items()} | dict(call.headers)
