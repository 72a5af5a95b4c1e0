"""Routes a request, holds it in the queue if need be, and sends its source's deltas in its API's shape."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager
from time import perf_counter
from typing import Any, Protocol

from emulator.errors import InputError, TokenpaceError
from emulator.files.reading import parse_json
from emulator.records.event import Delta
from tokenpace.server.access import allow_origin, check_key
from tokenpace.server.apis.base import Writer
from tokenpace.server.apis.completions import ChatWriter, CompletionWriter
from tokenpace.server.apis.messages import MessagesWriter
from tokenpace.server.apis.responses import ResponsesWriter
from tokenpace.server.connection import AsgiMessage, Connection, Receive, Send
from tokenpace.server.exchange import ApiError, Ask, DroppedError
from tokenpace.server.faults import MALFORMED, choose_fault, refuse_if, with_fault
from tokenpace.server.ledger import BEHIND_MS, Call, Ledger
from tokenpace.server.settings import ServerSettings

WRITERS: dict[str, type[Writer]] = {
    "/v1/chat/completions": ChatWriter,
    "/v1/completions": CompletionWriter,
    "/v1/responses": ResponsesWriter,
    "/v1/messages": MessagesWriter,
}

# Leaving a response unfinished is how an ASGI app drops a connection, and here it is meant.
logging.getLogger("uvicorn.error").addFilter(lambda record: "ASGI callable returned without" not in str(record.msg))


class Source(Protocol):
    @property
    def model_names(self) -> list[str]: ...

    def deltas(self, ask: Ask, call: Call) -> AsyncGenerator[Delta]:
        """First `ACCEPTED`, then each delta when it is due."""


class Server:
    """The ASGI app. The playground replaces `source` while it runs."""

    def __init__(self, settings: ServerSettings, source: Source) -> None:
        self.settings, self.source = settings, source
        self.ledger = Ledger()
        self._places = asyncio.Semaphore(settings.max_concurrent or 2**31)

    async def __call__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        connection = Connection(scope, receive, send)
        try:
            await self._route(connection)
        except DroppedError:
            pass
        except (ApiError, TokenpaceError) as raised:
            error = _as_api_error(raised)
            if error.status in (429, 503, 529):
                connection.reply_headers["retry-after"] = "1"
            await connection.respond(error.status, json.dumps(WRITERS.get(connection.path, Writer).error_body(error)))

    async def _route(self, connection: Connection) -> None:
        allow_origin(connection, self.settings)
        if connection.method == "OPTIONS":
            return await connection.respond(204, "")
        if connection.path == "/health":
            return await connection.respond(200, json.dumps(self.ledger.health()))
        check_key(connection, self.settings)
        if connection.path.startswith("/v1/models"):
            return await connection.respond(200, json.dumps(self._models(connection.path.removeprefix("/v1/models"))))
        if connection.path not in WRITERS:
            raise ApiError(404, f"There is no route {connection.path:.200}. Try {', '.join(WRITERS)} or /v1/models.")
        if connection.method != "POST":
            raise ApiError(405, f"{connection.path} takes POST.")
        call = self.ledger.open(connection.path)
        call.client = connection.client
        try:
            document = _document(await connection.body())
            await self._while_client_stays(connection, call, self._answer(connection, call, document))
        except (ApiError, TokenpaceError) as error:
            call.state = str(_as_api_error(error).status)
            raise
        except DroppedError:
            call.state = "dropped"
            raise

    def _models(self, rest_of_path: str) -> dict[str, Any]:
        def entry(name: str) -> dict[str, Any]:
            """With the fields of both OpenAI and Anthropic."""
            anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
            return {"id": name, "object": "model", "created": 0, "owned_by": "tokenpace", **anthropic}

        if rest_of_path:
            return entry(rest_of_path[1:])
        return {"object": "list", "data": [entry(name) for name in self.source.model_names], "has_more": False}

    async def _while_client_stays(self, connection: Connection, call: Call, answer: Coroutine[Any, Any, None]) -> None:
        timeout_s = self.settings.unread_timeout_s
        answering, leaving = tasks = asyncio.create_task(answer), asyncio.create_task(connection.left())
        try:
            while not (answering.done() or leaving.done()):
                await asyncio.wait(tasks, timeout=timeout_s / 4, return_when=asyncio.FIRST_COMPLETED)
                if connection.writing_since and perf_counter() - connection.writing_since > timeout_s:
                    raise DroppedError
            if answering.done():
                answering.result()
            elif call.state != "done":
                call.state = "client left"
        finally:
            for task in tasks:
                task.cancel()

    async def _answer(self, connection: Connection, call: Call, document: dict[str, Any]) -> None:
        settings, writer_class = self.settings, WRITERS[connection.path]
        ask = writer_class.read(document)
        ask.headers, call.model = connection.headers, ask.model
        if (ask.max_tokens or 1) * ask.n > settings.max_reply_tokens:
            raise ApiError(400, f"Max tokens times n is over this server's limit of {settings.max_reply_tokens:,}.")
        fault = choose_fault(settings, ask.headers, call.number)
        refuse_if(fault)
        async with self._place(call), aclosing(self.source.deltas(ask, call)) as deltas:
            await anext(deltas)
            async with aclosing(with_fault(deltas, fault, settings, call) if fault else deltas) as sent:
                await (_stream if ask.stream else _send_whole)(connection, call, writer_class(ask, call.usage), sent)

    @asynccontextmanager
    async def _place(self, call: Call) -> AsyncIterator[None]:
        ledger, waits = self.ledger, self._places.locked()
        if waits and ledger.queued >= self.settings.max_queue:
            raise ApiError(429, f"{ledger.active} requests are running and the queue is full. Try again shortly.")
        ledger.queued += 1
        call.state = "queued"
        try:
            await self._places.acquire()
        finally:
            ledger.queued -= 1
        ledger.active += 1
        call.state, call.held_ms = "waiting", call.elapsed_ms() if waits else 0
        try:
            yield
        finally:
            ledger.active -= 1
            self._places.release()


async def _stream(connection: Connection, call: Call, writer: Writer, deltas: AsyncIterator[Delta]) -> None:
    await connection.begin_stream()
    try:
        async for delta in deltas:
            events = delta.text if delta is MALFORMED else writer.events(delta, _note(call, writer, delta))
            if events and await connection.write(events) > BEHIND_MS / 1000:
                call.slow_reader = True
        call.state, closing = "done", writer.closing()
    except (ApiError, TokenpaceError) as error:
        call.state, closing = "error", writer.error_event(_as_api_error(error))
    await connection.write(closing, last=True)


async def _send_whole(connection: Connection, call: Call, writer: Writer, deltas: AsyncIterator[Delta]) -> None:
    malformed = False
    try:
        async for delta in deltas:
            malformed |= delta is MALFORMED
            if delta is not MALFORMED:
                _note(call, writer, delta)
    except DroppedError:
        await connection.respond(200, json.dumps(writer.whole()), sent_share=0.5)
        raise
    call.state, text = "done", json.dumps(writer.whole())
    connection.reply_headers["openai-processing-ms"] = f"{call.elapsed_ms():.0f}"
    await connection.respond(200, text[: len(text) // 2] if malformed else text)


def _note(call: Call, writer: Writer, delta: Delta) -> bool:
    if not delta.finish_reason:
        call.e2e_ms = call.elapsed_ms()
        if call.ttft_ms is None:
            call.ttft_ms, call.state = call.e2e_ms, "streaming"
        call.usage.output_tokens += delta.tokens
        if delta.channel == "reasoning":
            call.usage.reasoning_tokens += delta.tokens
    return writer.choices[delta.choice].add(delta)


def _document(body: bytes) -> dict[str, Any]:
    document = parse_json(body.decode("utf-8-sig", "replace"), "The request's body")
    if not isinstance(document, dict):
        raise InputError("The request's body must be a JSON object.")
    return document


def _as_api_error(error: Exception) -> ApiError:
    return error if isinstance(error, ApiError) else ApiError(400 if isinstance(error, InputError) else 500, str(error))
