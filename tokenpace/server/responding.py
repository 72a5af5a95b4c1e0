"""Writes a source's reply in its API's shape, as a stream or whole."""

from emulator.errors import TokenpaceError
from tokenpace.server.chat import DroppedError, as_api_error
from tokenpace.server.connection import Connection
from tokenpace.server.faults import MALFORMED
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.playback import Playback
from tokenpace.server.sources.base import WAIT, Output, Reply

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


async def send_stream(
    connection: Connection, record: RequestRecord, reply: Reply, writer: Output, playback: Playback
) -> None:
    await connection.begin({**reply.headers, **_STREAM_HEADERS})
    try:
        async for batch in reply.batches:
            times, deltas = zip(*batch, strict=True)
            if deltas[-1] is WAIT or deltas[-1] is MALFORMED:
                events = [*writer.add_all(deltas[:-1]), deltas[-1].text]
            else:
                events = writer.add_all(deltas)
            await playback.play(times, deltas, list(map(str.encode, events)))
        record.state = "done"
        closing = writer.closing()
    except TokenpaceError as error:
        record.state = "error"
        closing = writer.error_event(as_api_error(error))
    await connection.write(closing.encode(), last=True)


async def send_whole(
    connection: Connection, record: RequestRecord, reply: Reply, writer: Output, playback: Playback
) -> None:
    malformed = dropped = False
    try:
        async for batch in reply.batches:
            times, deltas = zip(*batch, strict=True)
            for delta in deltas:
                if delta is MALFORMED:
                    malformed = True
                elif delta is not WAIT:
                    writer.collect(delta)
            await playback.play(times, deltas, [b""] * len(deltas))
    except DroppedError:
        dropped = True
    record.state = "dropped" if dropped else "done"
    body = writer.body()
    sent = body[: len(body) // 2] if malformed or dropped else body
    headers = {
        "content-type": "application/json",
        "content-length": str(len(body if dropped else sent)),
        "openai-processing-ms": f"{record.e2e_ms or 0:.0f}",
    }
    await connection.begin({**reply.headers, **headers})
    await connection.write(sent, last=not dropped)
