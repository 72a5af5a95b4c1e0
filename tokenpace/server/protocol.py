"""uvicorn's HTTP protocol, which also closes idle connections and lets a stream write straight to its socket."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tokenpace.server.connection import DIRECT_SOCKET

_SHUTDOWN_GRACE_S = 0.5


class DirectProtocol(HttpToolsProtocol):
    """uvicorn's own timer runs only between requests, and stops at the first byte. This one waits for all headers."""

    _idle_timer: asyncio.TimerHandle | None = None
    _writable = True

    def writer(self) -> Callable[[bytes], None] | None:
        return self.transport.write if self._writable and not self.transport.is_closing() else None

    def abort(self) -> None:
        """Closing would wait for ever on a client that does not read."""
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_idle_timer()

    def on_headers_complete(self) -> None:
        self._stop_idle_timer()
        self.scope["state"][DIRECT_SOCKET] = self
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            self._start_idle_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_idle_timer()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """A stream that uvicorn had to cancel would print a traceback. Cut off, it ends as if its client had left."""
        super().shutdown()
        self.loop.call_later(_SHUTDOWN_GRACE_S, self.abort)

    def pause_writing(self) -> None:
        self._writable = False
        super().pause_writing()

    def resume_writing(self) -> None:
        self._writable = True
        super().resume_writing()

    def _start_idle_timer(self) -> None:
        self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self.abort)

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
