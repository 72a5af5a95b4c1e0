"""The mock inside Gradio's server, which Gradio configures."""

import json
import socket

import gradio as gr
import httpx2

from benchmarks.support.processes import free_port
from tokenpace import Profile
from tokenpace.server.app import Server
from tokenpace.server.settings import ServerSettings
from tokenpace.server.uvicorn_http import close_idle_connections


def test_idle_and_half_sent_connections_are_closed_and_a_slow_reply_is_not():
    def half_a_post(path):
        return b"POST %b HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{" % path

    server = Server(ServerSettings(idle_timeout_s=1, profile=Profile(ttft_ms=2200, tokens_per_s=1000)))
    port = free_port()
    with gr.Blocks(analytics_enabled=False) as page:
        gr.Textbox()
    routes = server.routes()
    page.launch(server_port=port, prevent_thread_lock=True, quiet=True, ssr_mode=False, app_kwargs={"routes": routes})
    try:
        close_idle_connections(page.server.config, 1)
        openings = [b"", b"POST /v1/comple", half_a_post(b"/v1/completions"), half_a_post(b"/gradio_api/queue/join")]
        connections = [socket.create_connection(("127.0.0.1", port), timeout=20) for _ in openings]
        for connection, opening in zip(connections, openings, strict=True):
            connection.sendall(opening)
        body = {"prompt": "Hi", "stream": True, "max_tokens": 3}
        events = httpx2.post(f"http://127.0.0.1:{port}/v1/completions", json=body, timeout=20).text.split("\n\n")
        assert json.loads(events[3].removeprefix("data: "))["choices"][0]["finish_reason"] == "length"
        answers = []
        for connection in connections:
            with connection, connection.makefile("rb") as reader:
                answers.append(reader.read()[9:12])
        assert answers == [b"", b"", b"408", b""]
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}") as client:
            for path in ("/health", "/throttle.js", "/api/tags/", "/v1beta/models", "/openai/v1/models", "/v1/wrong"):
                assert "x-request-id" in client.get(path).headers, path
            assert "x-request-id" not in client.get("/config").headers
    finally:
        page.close(verbose=False)
