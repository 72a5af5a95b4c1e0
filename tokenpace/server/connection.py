"""One HTTP request and its response, over ASGI."""

from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from time import perf_counter
from typing import Any

from tokenpace.server.exchange import ApiError, DroppedError
from tokenpace.server.settings import MAX_BODY_BYTES

AsgiMessage = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[AsgiMessage]]
Send = Callable[[AsgiMessage], Awaitable[None]]

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class Connection:
    def __init__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"].rstrip("/")
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        self.client: str = (scope.get("client") or ("",))[0]
        self.reply_headers: dict[str, str] = {}
        self.writing_since: float | None = None
        self._receive, self._send = receive, send

    async def body(self) -> bytes:
        too_large = ApiError(413, f"The request's body is over the limit of {MAX_BODY_BYTES // 10**6} MB.")
        if int(self.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        body = bytearray()
        while (message := await self._receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > MAX_BODY_BYTES:
                raise too_large
            if not message.get("more_body"):
                return bytes(body)
        raise DroppedError

    async def left(self) -> None:
        """Returns when the client has gone. Call it once the body has been read."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def respond(self, status: int, text: str, sent_share: float = 1) -> None:
        await self._begin(
            status, {"content-type": "application/json", "content-length": str(len(text))} if text else {}
        )
        await self.write(text[: int(len(text) * sent_share)], last=sent_share == 1)

    async def begin_stream(self) -> None:
        await self._begin(200, _STREAM_HEADERS)

    async def write(self, text: str, last: bool = False) -> float:
        """Gives the seconds that it took, which are many only if the client is not reading."""
        self.writing_since = since = perf_counter()
        await self._send({"type": "http.response.body", "body": text.encode(), "more_body": not last})
        self.writing_since = None
        return perf_counter() - since

    async def _begin(self, status: int, headers: Mapping[str, str]) -> None:
        encoded = [
            (name.encode(), value.encode("latin-1")) for name, value in {**headers, **self.reply_headers}.items()
        ]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})
