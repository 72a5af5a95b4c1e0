"""One timed request to an endpoint. Nothing is retried: a retry would hide inside TTFT."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from itertools import pairwise
from typing import Any

import httpx2

from emulator.client.decoding import Decoder, join_surrogates
from emulator.client.endpoint import Endpoint
from emulator.client.failures import describe_error, describe_response
from emulator.records.event import Delta, Event
from emulator.records.run import Run, Status
from emulator.text.counting import count_chunks
from emulator.text.tokenizing import Splitter

_ERROR_BODY_BYTES = 64_000
_MAX_REPLY_CHARACTERS = 20_000_000
_SAME_READ_MS = 0.5
_DRAIN_S = 0.25


def client_options(endpoint: Endpoint) -> dict[str, Any]:
    return {
        "headers": endpoint.headers(),
        "timeout": httpx2.Timeout(endpoint.silence_timeout_s, connect=endpoint.connect_timeout_s),
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=60),
        # A proxy from the environment could not reach this machine's own servers.
        "mounts": {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")},
    }


def open_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(**client_options(endpoint))


class Exchange:
    def __init__(
        self,
        client: httpx2.AsyncClient,
        endpoint: Endpoint,
        body: Mapping[str, Any],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._client, self._endpoint, self._body, self._clock = client, endpoint, body, clock
        self.decoder = Decoder(endpoint.protocol)
        self.http_status: int | None = None
        self.error: str | None = None
        self._status: Status = "cancelled"
        self._received: list[tuple[float, Delta]] = []
        self._started_at_ms = time.time() * 1000

    async def deltas(self) -> AsyncGenerator[Delta]:
        """The output as it arrives. A failure ends it quietly, and is in `error`."""
        decoder = self.decoder
        try:
            request = self._client.build_request("POST", self._endpoint.route(), json=self._body)
            self._started_at_ms, started = time.time() * 1000, self._clock()
            async with aclosing(await self._client.send(request, stream=True)) as response:
                self.http_status = response.status_code
                reads, opening, size = response.aiter_bytes(), b"", 0
                async for data in reads:
                    t_ms = (self._clock() - started) * 1000
                    opening += data[: _ERROR_BODY_BYTES - len(opening)]
                    if not response.is_success and len(opening) == _ERROR_BODY_BYTES:
                        break
                    for delta in decoder.feed(data) if response.is_success else ():
                        self._received.append((t_ms, delta))
                        size += len(delta.text)
                        yield delta
                    if size > _MAX_REPLY_CHARACTERS:
                        decoder.fail(f"The reply is over the limit of {_MAX_REPLY_CHARACTERS:,} characters.")
                    if decoder.ended:
                        await _drain(reads)
                        break
                for delta in decoder.close() if response.is_success else ():
                    self._received.append(((self._clock() - started) * 1000, delta))
                    yield delta
                self._conclude(response, opening)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            if decoder.finish_reason:
                self._end("complete")
                return
            cut_off = self._received and not isinstance(error, httpx2.TimeoutException)
            self._end("incomplete" if cut_off else "failed", describe_error(self._endpoint, error))

    def run(self, splitter: Splitter | None = None) -> Run:
        """What has been received. Unless the stream was read to its end, it counts as cancelled."""
        decoder, notes = self.decoder, []
        reported = decoder.output_tokens
        if reported and decoder.reasoning_tokens and all(delta.channel != "reasoning" for _, delta in self._received):
            reported = max(reported - decoder.reasoning_tokens, 0)
            notes.append("The model reasoned without showing it. That time is in TTFT, and those tokens are left out.")
        texts = join_surrogates([delta.text for _, delta in self._received])
        counts, estimated = count_chunks(texts, reported, splitter)
        if estimated:
            notes.append("The server reported no usage, so token counts are estimates. A tokenizer makes them exact.")
        if _looks_buffered([t_ms for t_ms, _ in self._received]):
            notes.append("The chunks came in a few bursts, as when a proxy buffers a stream. TTFT and pace are its.")
        return Run(
            origin="remote",
            started_at_ms=self._started_at_ms,
            status=self._status,
            error=self.error,
            finish_reason=decoder.finish_reason,
            prompt_tokens=decoder.prompt_tokens,
            cached_tokens=decoder.cached_tokens,
            events=[
                Event(t_ms=t_ms, text=text, tokens=tokens, source="remote", channel=delta.channel)
                for (t_ms, delta), text, tokens in zip(self._received, texts, counts, strict=True)
            ],
            model=self._endpoint.model,
            settings={"endpoint": self._endpoint.address, "api": self._endpoint.protocol},
            tokens_estimated=estimated,
            notes=notes,
        )

    def _conclude(self, response: httpx2.Response, opening: bytes) -> None:
        decoder, kind = self.decoder, response.headers.get("content-type", "")
        whole = opening.lstrip().startswith((b"{", b"<")) or "html" in kind
        # Ollama's one-piece reply is a valid stream of one line; only its content type tells.
        unstreamed = (
            kind.startswith("application/json") and len(self._received) == 1 and (decoder.output_tokens or 0) > 1
        )
        if not response.is_success or unstreamed or (whole and not self._received and not decoder.finish_reason):
            self._end("failed", describe_response(self._endpoint, response, opening))
        elif decoder.error:
            self._end("failed", decoder.error)
        elif decoder.ended or decoder.finish_reason:
            self._end("complete")
        else:
            self._end("incomplete", "The stream closed with no finish reason and no end marker, so it may be cut off.")

    def _end(self, status: Status, error: str | None = None) -> None:
        self._status, self.error = status, error and self._endpoint.without_secrets(error)


async def _drain(reads: Any) -> None:
    """A connection is kept for the next request only if its response was read to the end."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_DRAIN_S):
            async for _ in reads:
                pass


def _looks_buffered(times_ms: list[float]) -> bool:
    bursts = 1 + sum(later - earlier > _SAME_READ_MS for earlier, later in pairwise(times_ms))
    return len(times_ms) >= 6 * bursts and times_ms[-1] / len(times_ms) > 2 * _SAME_READ_MS
