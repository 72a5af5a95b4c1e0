"""The least that a Python server can do to stream on time. It shows what the machine and the client cost alone.

python -m benchmarks.support.bare_server TTFT_MS TOKENS_PER_S --port PORT
"""

import asyncio
import heapq
import sys
import time

import uvloop

_EVENT = b'data: {"choices":[{"delta":{"content":" word"}}]}'.ljust(200) + b"\n\n"
_CHUNK = b"%x\r\n%b\r\n" % (len(_EVENT), _EVENT)


async def _serve(ttft_s: float, gap_s: float, port: int) -> None:
    deadlines: list[tuple[float, int, int, asyncio.Transport]] = []

    class Stream(asyncio.Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            self._transport = transport

        def data_received(self, data: bytes) -> None:
            if data.startswith(b"GET"):
                self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            else:
                self._transport.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                wanted = int(data.partition(b'"max_tokens": ')[2].partition(b",")[0])
                heapq.heappush(deadlines, (time.perf_counter() + ttft_s, id(self), wanted, self._transport))

    await asyncio.get_running_loop().create_server(Stream, "127.0.0.1", port, backlog=4096)
    while True:
        await asyncio.sleep(0.001)
        now = time.perf_counter()
        while deadlines and deadlines[0][0] <= now:
            due, order, left, transport = heapq.heappop(deadlines)
            transport.write(_CHUNK)
            if left > 1:
                heapq.heappush(deadlines, (due + gap_s, order, left - 1, transport))
            else:
                transport.write(b"0\r\n\r\n")


if __name__ == "__main__":
    uvloop.run(_serve(float(sys.argv[1]) / 1000, 1 / float(sys.argv[2]), int(sys.argv[-1])))
