"""Another server's real reply, held back to the speed that was given. It can be slowed, but never sped up."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from starlette.responses import Response

from tokenpace.emulator.client.endpoint import Endpoint
from tokenpace.emulator.client.exchange import Exchange
from tokenpace.emulator.client.framing import parse_events
from tokenpace.emulator.client.refusals import RefusedFields
from tokenpace.emulator.client.reply import read_whole
from tokenpace.emulator.protocols import PROTOCOLS, Api
from tokenpace.emulator.protocols.request import ChatRequest, Json, as_object
from tokenpace.emulator.protocols.writer import TokenUsage, finish_delta
from tokenpace.emulator.records.event import Delta
from tokenpace.server.errors import ApiError
from tokenpace.server.matching import embedding_digest
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import ANY_MODEL, ServerSettings
from tokenpace.server.sources.base import ServedReply, Timed
from tokenpace.server.sources.profiled import ProfiledSource
from tokenpace.server.sources.relay.feed import split_tokens
from tokenpace.server.sources.relay.headers import request_headers
from tokenpace.server.sources.relay.passing import VerbatimWriter, assembled, passed_on
from tokenpace.server.sources.relay.translation import lost_in_translation
from tokenpace.server.sources.relay.upstream import Upstream, UpstreamCall, WholeResponse, has_no_such_route
from tokenpace.server.sources.timing import EventPacer, ReplyTiming

_BATCH_TOKENS = 48


class Relayed(ProfiledSource):
    """A request goes up in the API that it came in. Only if the upstream lacks that one is it translated."""

    def __init__(self, settings: ServerSettings, endpoint: Endpoint) -> None:
        super().__init__(settings)
        self._endpoint = endpoint
        self._upstream = Upstream(endpoint, settings.record)
        self._refused = RefusedFields()

    async def reply(self, request: ChatRequest, api: Api, record: RequestRecord, held: AsyncExitStack) -> ServedReply:
        timing = await self.timing(request, record)
        reply = await self._in_its_own_api(request, api, timing, held) if self._may_speak(api) else None
        return reply or await self._translated(request, api, timing, held)

    async def describe(self, request: ChatRequest, api: Api, method: str) -> Response:
        """Only the upstream knows its models and conversations. With --upstream-model, the presets stay listed."""
        is_posted, any_name_will_do = method == "POST", self._endpoint.model != ANY_MODEL
        # A name with two dots could lead the owner's key to another of the upstream's routes.
        if ".." in request.route or (any_name_will_do and not is_posted):
            return await super().describe(request, api, method)
        query = "&".join(pair for pair in request.query.split("&") if not pair.startswith("key="))
        renamed = {"model": self._endpoint.model} if any_name_will_do and "model" in request.body else {}
        body = request.body | renamed if is_posted else None
        located = replace(request, route=f"{quote(request.route, safe='/:')}?{query}")
        response = await self._forwarded(located, api, body)
        # Several APIs share /v1/models, so there an upstream refuses another API's key instead of lacking the route.
        if not response or response.lacks_route or (response.status >= 400 and api not in self._endpoint.likely_apis):
            return await super().describe(request, api, method)
        return response.for_caller()

    async def count(self, request: ChatRequest, api: Api) -> Response:
        """Many compatible servers have no route that counts."""
        body = PROTOCOLS[api].relayed_body(request, self._model_for(request), request.stream)
        response = await self._forwarded(request, api, body)
        return response.for_caller() if response and not response.lacks_route else await super().count(request, api)

    async def embed(self, request: ChatRequest, api: Api, dimensions: int, record: RequestRecord) -> Response:
        """--upstream-model names a model that writes, so the request's own stays."""
        body = PROTOCOLS[api].relayed_body(request, request.model, request.stream)
        if not (response := await self._forwarded(request, api, body, model=request.model)):
            raise ApiError(400, f"The upstream speaks {self._endpoint.api_title}, and embeddings are not translated.")
        if response.status < 400:
            self._upstream.keep_embeddings(embedding_digest(request), response.text)
        return response.for_caller()

    def _may_speak(self, api: Api) -> bool:
        """An app's own route is the only one that its URL shows."""
        if api in self._endpoint.likely_apis:
            return True
        is_told = self._endpoint.api or self._endpoint.protocol == "ui-stream"
        same_family = {api, self._endpoint.protocol} == {"chat", "completions"}
        return api != "ui-stream" and (not is_told or same_family)

    def _model_for(self, request: ChatRequest) -> str:
        return request.model if self._endpoint.model == ANY_MODEL else self._endpoint.model

    def _endpoint_for(self, request: ChatRequest, api: Api | None, model: str = "") -> Endpoint:
        return self._endpoint.changed(model=model or self._model_for(request), api=api or self._endpoint.api)

    def _lacks(self, api: Api, status: int | None, body: str) -> bool:
        return has_no_such_route(status, body) and api not in self._endpoint.likely_apis

    async def _in_its_own_api(
        self, request: ChatRequest, api: Api, timing: ReplyTiming, held: AsyncExitStack
    ) -> ServedReply | None:
        """A recording needs each token's time and the usage, so with one the upstream streams whatever was asked."""
        protocol, endpoint = PROTOCOLS[api], self._endpoint_for(request, api)
        records = self._upstream.recorder is not None
        streams = request.stream or records
        route = protocol.streaming_route(request.route) if streams else request.route
        body = protocol.relayed_body(request, endpoint.model, streams, counted=records)
        call = UpstreamCall(endpoint, route, body, request_headers(request.headers))
        if not streams:
            response = await self._upstream.whole(call)
            if self._lacks(api, response.status, response.text):
                return None
            return _held_back(response, request, api, timing)

        def lacks_it(exchange: Exchange) -> bool:
            return self._lacks(api, exchange.http_status, exchange.opening)

        feed = await held.enter_async_context(self._upstream.stream(call, request, lacks_it))
        first = await feed.next()
        if lacks_it(feed.exchange):
            return None
        is_its_own = PROTOCOLS[feed.reply.api].reader is protocol.reader
        return await passed_on(feed, first, request, api, timing, verbatim=is_its_own)

    async def _translated(
        self, request: ChatRequest, api: Api, timing: ReplyTiming, held: AsyncExitStack
    ) -> ServedReply:
        endpoint = self._endpoint_for(request, None)
        if lost := lost_in_translation(request, endpoint):
            raise ApiError(
                400,
                f"The upstream does not take this request in {PROTOCOLS[api].title}, and in {endpoint.api_title} it "
                f"would lose {', '.join(lost):.1000}. Send it in the upstream's API, or leave that out.",
            )
        body = endpoint.body(replace(request, stream=True))
        while True:
            adapted = self._refused.adapted(body)
            call = UpstreamCall(endpoint, endpoint.streaming_route, adapted, {})
            was_refused = partial(self._refused.learn, adapted)
            feed = await held.enter_async_context(self._upstream.stream(call, request, was_refused))
            first = await feed.next()
            if first or not was_refused(feed.exchange):
                return await passed_on(feed, first, request, api, timing, verbatim=False)

    async def _forwarded(
        self, request: ChatRequest, api: Api, body: Json | None, model: str = ""
    ) -> WholeResponse | None:
        """None if the upstream is known to lack the API."""
        is_openai = api == "chat" and self._endpoint.protocol in ("completions", "responses")
        if not (self._may_speak(api) or is_openai):
            return None
        endpoint = self._endpoint_for(request, api, model)
        call = UpstreamCall(endpoint, request.route, body, request_headers(request.headers))
        return await self._upstream.whole(call)


def _held_back(response: WholeResponse, request: ChatRequest, api: Api, timing: ReplyTiming) -> ServedReply:
    """A whole reply is due when its last token would be."""
    response.raise_if_error()
    body = response.text
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        body = assembled(api, [event.data for event in parse_events(body.encode())])
    if not (document := as_object(body)):
        raise ApiError(502, f"The upstream's reply is not the JSON that {PROTOCOLS[api].title} defines. Check its URL.")
    tokens = 1
    if reply := read_whole(document):
        counted = (reply.reader.output_tokens or 0) // request.choices
        tokens = counted or sum(len(split_tokens(delta.text)) for _, delta in reply.received) or 1

    async def batches() -> AsyncGenerator[list[Timed]]:
        pacer = EventPacer(timing, tokens)
        for sent in range(0, tokens, _BATCH_TOKENS):
            yield [(pacer.due_ms(0, 1), Delta("answer", "")) for _ in range(min(tokens - sent, _BATCH_TOKENS))]
        yield [(0, finish_delta(0, "stop"))]

    writer = VerbatimWriter(request, api, body)
    usage = TokenUsage(timing.prompt_tokens)
    return ServedReply(batches(), usage, tokens, True, timing.load, timing.warning, writer, response.headers)
