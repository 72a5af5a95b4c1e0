"""From a response's bytes, cut anywhere, to its events. httpx2 does the parsing."""

from collections.abc import AsyncIterator

import httpx2

MAX_EVENT_BYTES = 8_000_000


def parse_events(content: bytes | AsyncIterator[bytes]) -> httpx2.EventSource:
    # The stream is UTF-8, perhaps with a byte order mark, whatever its own header says.
    headers = {"content-type": "text/event-stream; charset=utf-8-sig"}
    response = httpx2.Response(200, headers=headers, content=content, request=httpx2.Request("POST", "/"))
    return httpx2.EventSource(response, MAX_EVENT_BYTES)


async def with_prompt_ends(reads: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx2 holds a last CR back until the next read, which would stamp the event that it ends late."""
    tail = b""
    async for data in reads:
        tail = (tail + data)[-2:]
        yield data + b"\n" if tail in (b"\r\r", b"\n\r") else data


async def lines_as_events(reads: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx2's own `aiter_lines` also splits at U+0085 and others, which JSON may hold as they are."""
    yield b"data:"
    data = b""
    async for data in reads:
        yield data.replace(b"\n", b"\n\ndata:")
    if data.endswith(b"}"):
        yield b"\n\n"
