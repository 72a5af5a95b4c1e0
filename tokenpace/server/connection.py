"""One request's connection. Events skip Starlette's middleware, whose cost would be paid again for every token."""

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from tokenpace.server.chat import ApiError
from tokenpace.server.settings import MAX_BODY_BYTES
from tokenpace.server.timers import Clock

DIRECT_SEND = "tokenpace.send"
"""The scope's key for the `send` that no middleware has wrapped."""


class Connection:
    def __init__(self, scope: Scope, receive: Receive, send: Send, clock: Clock) -> None:
        self._receive, self._send, self._clock = receive, send, clock
        self._direct_send: Send = scope[DIRECT_SEND]
        self.writing_since: float | None = None

    async def disconnected(self) -> None:
        """Returns when the client has gone. Call it once the body has been read."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def begin(self, headers: dict[str, str]) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": Headers(headers).raw})

    async def write(self, text: str, last: bool = False) -> float:
        """Gives the seconds that it took, which are many only if the client is not reading."""
        self.writing_since = since = self._clock()
        await self._direct_send({"type": "http.response.body", "body": text.encode(), "more_body": not last})
        self.writing_since = None
        return self._clock() - since


async def read_body(http: Request) -> bytes:
    too_large = ApiError(413, f"The request's body is over the limit of {MAX_BODY_BYTES // 10**6} MB.")
    if int(http.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for data in http.stream():
        body += data
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)
