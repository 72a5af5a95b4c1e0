"""Routes a request, holds it in the queue if need be, and sends its source's deltas in its API's shape."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Protocol

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from emulator.errors import InputError, TokenpaceError
from emulator.files.reading import parse_json
from emulator.records.event import Delta
from tokenpace.server.access import CORS, check_key, check_origin
from tokenpace.server.apis import WRITERS
from tokenpace.server.apis.base import Writer
from tokenpace.server.chat import ApiError, ChatRequest, DroppedError
from tokenpace.server.connection import DIRECT_SEND, Connection, read_body
from tokenpace.server.faults import MALFORMED, choose_fault, raise_status_fault, with_fault
from tokenpace.server.monitor import BEHIND_MS, Monitor, RequestRecord
from tokenpace.server.settings import ServerSettings
from tokenpace.server.timers import Clock

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}

# Leaving a response unfinished is how an ASGI app drops a connection, and here it is meant.
logging.getLogger("uvicorn.error").addFilter(lambda record: "ASGI callable returned without" not in str(record.msg))


class Source(Protocol):
    @property
    def model_names(self) -> list[str]: ...

    def deltas(self, request: ChatRequest, record: RequestRecord) -> AsyncGenerator[Delta]:
        """First `ACCEPTED`, then each delta when it is due."""


class Server:
    """The ASGI app. The playground replaces `source` while it runs."""

    def __init__(self, settings: ServerSettings, source: Source, clock: Clock = time.perf_counter) -> None:
        self.settings, self.source = settings, source
        self.monitor = self.ledger = Monitor(clock)
        self._slots = asyncio.Semaphore(settings.max_concurrent or 2**31)
        routes = [
            Route("/health", self._health),
            Route("/v1/models", self._models),
            Route("/v1/models/{name:path}", self._models),
            *(Route(path, self._chat, methods=["POST"]) for path in WRITERS),
        ]
        handlers = dict.fromkeys((404, 405, TokenpaceError), _error_response)
        self._app = Starlette(routes=routes, middleware=[CORS], exception_handlers=handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        scope = {**scope, "path": scope["path"].rstrip("/"), DIRECT_SEND: send}
        app: ASGIApp = self._app
        try:
            check_origin(Headers(scope=scope), self.settings)
        except ApiError as error:
            app = await _error_response(Request(scope), error)
        await app(scope, receive, send)

    async def _health(self, http: Request) -> Response:
        return JSONResponse(self.monitor.health())

    async def _models(self, http: Request) -> Response:
        check_key(http.headers, self.settings)
        if name := http.path_params.get("name"):
            return JSONResponse(_model(name))
        return JSONResponse({"object": "list", "data": list(map(_model, self.source.model_names)), "has_more": False})

    async def _chat(self, http: Request) -> ASGIApp:
        check_key(http.headers, self.settings)
        record = self.monitor.open(http.scope["path"], http.client.host if http.client else "")

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                request = WRITERS[record.route].read(_json_object(await read_body(http)))
                request.headers = http.headers
                await self._reply_while_connected(Connection(scope, receive, send, self.monitor.clock), request, record)
            except TokenpaceError as error:
                record.state = str(_as_api_error(error).status)
                raise
            except (DroppedError, ClientDisconnect):
                record.state = "dropped"

        return respond

    async def _reply_while_connected(self, connection: Connection, request: ChatRequest, record: RequestRecord) -> None:
        timeout_s = self.settings.unread_timeout_s
        replying = asyncio.create_task(self._reply(connection, request, record))
        leaving = asyncio.create_task(connection.disconnected())
        try:
            while not (replying.done() or leaving.done()):
                await asyncio.wait([replying, leaving], timeout=timeout_s / 4, return_when=asyncio.FIRST_COMPLETED)
                if connection.writing_since and self.monitor.clock() - connection.writing_since > timeout_s:
                    raise DroppedError
            if replying.done():
                replying.result()
            elif record.state != "done":
                record.state = "client left"
        finally:
            replying.cancel()
            leaving.cancel()

    async def _reply(self, connection: Connection, request: ChatRequest, record: RequestRecord) -> None:
        settings = self.settings
        record.model = request.model
        if (request.max_tokens or 1) * request.n > settings.max_reply_tokens:
            raise ApiError(400, f"Max tokens times n is over this server's limit of {settings.max_reply_tokens:,}.")
        fault = choose_fault(settings, request.headers, record.number)
        raise_status_fault(fault)
        send = _send_stream if request.stream else _send_whole
        async with self._slot(record), aclosing(self.source.deltas(request, record)) as deltas:
            await anext(deltas)
            async with aclosing(with_fault(deltas, fault, settings, record) if fault else deltas) as sent:
                await send(connection, record, WRITERS[record.route](request, record.usage), sent)

    @asynccontextmanager
    async def _slot(self, record: RequestRecord) -> AsyncIterator[None]:
        monitor = self.monitor
        must_wait = self._slots.locked()
        if must_wait and monitor.queued >= self.settings.max_queue:
            raise ApiError(429, f"{monitor.active} requests are running and the queue is full. Try again shortly.")
        monitor.queued += 1
        record.state = "queued"
        try:
            await self._slots.acquire()
        finally:
            monitor.queued -= 1
        monitor.active += 1
        record.state = "waiting"
        record.delay_ms = record.elapsed_ms() if must_wait else 0
        try:
            yield
        finally:
            monitor.active -= 1
            self._slots.release()


async def _send_stream(client: Connection, record: RequestRecord, writer: Writer, deltas: AsyncIterator[Delta]) -> None:
    await client.begin(_STREAM_HEADERS)
    try:
        async for delta in deltas:
            events = delta.text if delta is MALFORMED else writer.add(record.count(delta))
            if events and await client.write(events) > BEHIND_MS / 1000:
                record.slow_reader = True
        record.state = "done"
        await client.write(writer.closing(), last=True)
    except TokenpaceError as error:
        record.state = "error"
        await client.write(writer.error_event(_as_api_error(error)), last=True)


async def _send_whole(client: Connection, record: RequestRecord, writer: Writer, deltas: AsyncIterator[Delta]) -> None:
    malformed = False
    try:
        async for delta in deltas:
            if delta is MALFORMED:
                malformed = True
            else:
                writer.choices[delta.choice].add(record.count(delta))
        record.state = "done"
    except DroppedError:
        record.state = "dropped"
    text = json.dumps(writer.whole())
    sent = text if record.state == "done" and not malformed else text[: len(text) // 2]
    headers = {"content-type": "application/json", "openai-processing-ms": f"{record.elapsed_ms():.0f}"}
    await client.begin(headers | {"content-length": str(len(sent if malformed else text))})
    await client.write(sent, last=record.state == "done")


def _model(name: str) -> dict[str, Any]:
    """With the fields of both OpenAI and Anthropic."""
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, "object": "model", "created": 0, "owned_by": "tokenpace", **anthropic}


def _json_object(body: bytes) -> dict[str, Any]:
    document = parse_json(body.decode("utf-8-sig", "replace"), "The request's body")
    if not isinstance(document, dict):
        raise InputError("The request's body must be a JSON object.")
    return document


async def _error_response(http: Request, raised: Exception) -> Response:
    path = http.scope["path"]
    if isinstance(raised, TokenpaceError):
        error = _as_api_error(raised)
    elif path in WRITERS:
        error = ApiError(405, f"{path} takes POST.")
    else:
        error = ApiError(404, f"There is no route {http.method} {path:.200}. Try {', '.join(WRITERS)} or /v1/models.")
    headers = {"retry-after": "1"} if error.status in (429, 503, 529) else {}
    return Response(json.dumps(WRITERS.get(path, Writer).error_body(error)), error.status, headers, "application/json")


def _as_api_error(error: Exception) -> ApiError:
    return error if isinstance(error, ApiError) else ApiError(400 if isinstance(error, InputError) else 500, str(error))
