"""Routes a request, holds it in the queue if need be, and has its source's reply sent."""

import asyncio
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, contextmanager
from dataclasses import replace

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.protocols import PROTOCOLS
from tokenpace.emulator.protocols.request import ChatRequest, Json
from tokenpace.emulator.protocols.writer import ReplyWriter
from tokenpace.emulator.records.run import Run
from tokenpace.server.access import check_key, check_origin, with_cors
from tokenpace.server.capacity import Capacity
from tokenpace.server.connection import Connection, read_json, waited_s
from tokenpace.server.controls import CONTROLS, MockControls
from tokenpace.server.errors import ApiError, DroppedError, as_api_error
from tokenpace.server.faults import RequestFault, inject_hold
from tokenpace.server.history import ReplyHistory
from tokenpace.server.monitor import Clock, Monitor, RequestRecord, id_headers
from tokenpace.server.playback import Playback
from tokenpace.server.responding import send_stream, send_whole
from tokenpace.server.routes import ApiRoute, find_route, route_at
from tokenpace.server.scheduler import Deadlines
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.base import ReplySource, nothing_to_say
from tokenpace.server.sources.choosing import source_for
from tokenpace.server.sources.emulated import Emulated
from tokenpace.server.turnstile import Turnstile

_ERROR_HEADERS = {408: {"connection": "close"}} | {status: {"retry-after": "1"} for status in (429, 503, 529)}
_MAIN_ROUTES = "/v1/chat/completions, /v1/responses, /v1/messages, /api/chat, /api/ui-stream or /v1/models"
_HEALTH = "/health"
_THROTTLE = "/throttle.js"
_SPARE_SHARE = 0.75
"""How much of the wait for its first token a request may spend before it is set up."""

# Leaving a response unfinished is how an ASGI app drops a connection, and here it is meant.
logging.getLogger("uvicorn.error").addFilter(lambda record: "ASGI callable returned without" not in str(record.msg))


class _BesideAPage(Route):
    """It takes the paths that the server answers, and all under the base URL, so that a wrong one gets our message."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        path = scope.get("path", "").rstrip("/")
        is_ours = path.startswith("/v1") or path in (_HEALTH, _THROTTLE, *CONTROLS) or route_at(path)
        return super().matches(scope) if is_ours else (Match.NONE, {})


class Server:
    """The ASGI app. With no `source`, it is the mock that `settings` describe."""

    def __init__(
        self, settings: ServerSettings, source: ReplySource | None = None, clock: Clock = time.perf_counter
    ) -> None:
        self.settings = settings
        self.source = source or source_for(settings)
        self.monitor = Monitor(clock)
        self._scheduler = Deadlines(clock)
        self._turnstile = Turnstile(clock)
        self._capacity = Capacity(self.monitor)
        self._capacity.resize(settings)
        self._controls = MockControls()
        self._history = ReplyHistory()
        self._app = with_cors(self._dispatch)
        for protocol in PROTOCOLS.values():
            protocol.body_type.model_rebuild()  # Or the first request would wait for it.

    def configure(self, settings: ServerSettings, replay: Sequence[Run] | None = None) -> None:
        """Changes the mock while it runs, from any thread. Replies that are under way finish as they began."""
        source = source_for(settings, replay)
        self.settings = settings
        self.source = source
        self._capacity.resize(settings)

    def routes(self) -> list[Route]:
        """To serve it beside a page."""
        return [_BesideAPage("/{path:path}", self)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        scope = {**scope, "path": scope["path"].rstrip("/")}
        try:
            if self._is_private(scope["path"]):
                check_origin(Request(scope).headers, self.settings)
        except ApiError as error:
            await _error_response(error, route_at(scope["path"]))(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _is_private(self, path: str) -> bool:
        """Only made-up text, which costs no one anything, is open to every page."""
        holds_something = self.source.is_private or bool(self.settings.api_key.get_secret_value())
        return path in CONTROLS or (holds_something and path != _THROTTLE)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        route = find_route(scope["path"], http.headers)
        try:
            if route and route.service == "reply" and http.method == "POST":
                await self._serve_reply(http, route, send)
                return
            response = await (self._api_service(http, route) if route else self._own_route(http))
            for name, value in id_headers().items():
                response.headers.setdefault(name, value)
        except TokenpaceError as error:
            response = _error_response(as_api_error(error), route)
        except (DroppedError, ClientDisconnect):
            return
        await response(scope, receive, send)

    async def _own_route(self, http: Request) -> Response:
        path = http.scope["path"]
        if path in ("", _HEALTH):  # Ollama's command line asks at the root whether a server is there.
            return JSONResponse(self.monitor.health())
        if path == _THROTTLE:
            from tokenpace.export.throttle import throttle_script

            script = await asyncio.to_thread(throttle_script, self.settings.played_profile, self.settings.seed)
            return Response(script, media_type="text/javascript", headers={"cache-control": "no-store"})
        if path not in CONTROLS:
            raise ApiError(404, f"There is no route {http.method} {path:.200}. Try {_MAIN_ROUTES}.")
        self._check_controls()
        check_key(http, self.settings)
        answer = self._controls.apply(path, await self._posted(http, may_be_empty=True))
        if path == "/control/reset":
            self.source.reset()
        return JSONResponse(answer)

    def _check_controls(self) -> None:
        if not self.settings.takes_controls:
            raise ApiError(403, "This server is shared, so it takes no test controls. Run tokenpace serve for them.")

    async def _posted(self, http: Request, may_be_empty: bool = False) -> Json:
        if http.method != "POST":
            raise ApiError(405, f"{http.scope['path']} takes POST.")
        return await read_json(http, self.settings.idle_timeout_s, may_be_empty)

    async def _api_service(self, http: Request, route: ApiRoute) -> Response:
        """Every service but a reply."""
        check_key(http, self.settings)
        protocol = route.protocol
        if route.service == "describe":
            document = await self._posted(http, may_be_empty=True) if http.method == "POST" else {}
            request = self._located(ChatRequest(body=document, route=route.route), http, route)
            return await self.source.describe(request, route.api, http.method)
        document = await self._posted(http)
        if route.service == "count":
            request = self._located(protocol.counted_request(document), http, route)
            return await self.source.count(replace(request, body=document, route=route.route), route.api)
        asked = protocol.read_embedding_request(document, route.route)
        request = ChatRequest(asked.model, prompts=list(asked.inputs), body=document, route=route.route)
        with self._recorded(http, route) as record:
            self._admit(self._located(request, http, route), record, route).raise_status()
            response = await self.source.embed(request, route.api, asked.dimensions, record)
            record.state, record.e2e_ms = "done", self.monitor.elapsed_ms(record)
        return response

    def _located(self, request: ChatRequest, http: Request, route: ApiRoute) -> ChatRequest:
        request.model = route.model or request.model
        request.headers = dict(http.headers.items())
        request.query = http.scope.get("query_string", b"").decode("latin-1")
        self._history.fill_in(request)
        return request

    @contextmanager
    def _recorded(self, http: Request, route: ApiRoute) -> Iterator[RequestRecord]:
        # A model's name is a caller's own text, which a shared server does not show.
        path = http.scope["path"].replace(f"/{route.model}", "/…", 1) if route.model else http.scope["path"]
        record = self.monitor.open(path, http.client.host if http.client else "", waited_s(http.scope))
        try:
            yield record
        except TokenpaceError as error:
            record.state = str(as_api_error(error).status)
            raise
        except (DroppedError, ClientDisconnect):
            record.state = "dropped"
            raise

    def _admit(self, request: ChatRequest, record: RequestRecord, route: ApiRoute) -> RequestFault:
        record.model = request.model
        # What a test arranges is for its app's next reply, and not for the retrieval before it.
        record.options = self._controls.options_for(request, takes_arranged=route.service == "reply")
        if record.options.hold_after:
            self._check_controls()
        return RequestFault(self.settings, record)

    async def _serve_reply(self, http: Request, route: ApiRoute, send: Send) -> None:
        check_key(http, self.settings)
        timeout_s = self.settings.idle_timeout_s
        with self._recorded(http, route) as record:
            if isinstance(self.source, Emulated):
                await self._turnstile.enter(record.started + _SPARE_SHARE * self.settings.profile.wait_ms(0) / 1000)
            request = route.protocol.read_request(await read_json(http, timeout_s), route.route)
            connection = Connection(http.scope, http.receive, send, timeout_s)
            replying = asyncio.create_task(self._reply(connection, self._located(request, http, route), route, record))
            leaving = asyncio.create_task(connection.disconnected())
            try:
                await asyncio.wait([replying, leaving], return_when=asyncio.FIRST_COMPLETED)
                if replying.done():
                    replying.result()
                elif record.state not in ("done", "error"):
                    record.state = "client left"
            finally:
                replying.cancel()
                leaving.cancel()

    async def _reply(
        self, connection: Connection, request: ChatRequest, route: ApiRoute, record: RequestRecord
    ) -> None:
        fault = self._admit(request, record, route)
        fault.raise_status()
        async with AsyncExitStack() as held:
            position = record.options.hold_after
            released = held.enter_context(self._controls.hold(request)) if position else None
            await held.enter_async_context(self._capacity.slot(record))
            if request.only_loads and not self.settings.upstream:
                reply = nothing_to_say("load")
            else:
                reply = await self.source.reply(request, route.api, record, held)
            await held.enter_async_context(aclosing(reply.batches))
            if reply.warning:
                self.monitor.warn(record, reply.warning)
            if reply.live:
                request.top_logprobs = None
            if position and released:
                inject_hold(reply, position, released, record, self.monitor)
            fault.inject(reply)
            writer = reply.writer or route.protocol.writer(request, reply.usage)
            playback = Playback(self._scheduler, self.monitor, connection, record, reply)
            try:
                await (send_stream if request.stream else send_whole)(connection, record, reply, writer, playback)
            finally:
                if record.state == "done":
                    self._history.keep(writer.stored())


def _error_response(error: ApiError, route: ApiRoute | None) -> Response:
    if error.body is not None:
        return Response(error.body, error.status, id_headers() | dict(error.headers or {}))
    body = (route.protocol.writer if route else ReplyWriter).error_body(error.status, str(error))
    headers = id_headers() | _ERROR_HEADERS.get(error.status, {}) | dict(error.headers or {})
    return Response(json.dumps(body), error.status, headers, "application/json")
