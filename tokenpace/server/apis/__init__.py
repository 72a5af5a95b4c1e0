"""Each API reads its request into a `ChatRequest`, and writes a reply's deltas in its own shape."""

from pkgutil import resolve_name

from tokenpace.server.apis.writer import Writer

WRITERS: dict[str, type[Writer]] = {
    "/v1/chat/completions": resolve_name(f"{__name__}.completions:ChatWriter"),
    "/v1/completions": resolve_name(f"{__name__}.completions:CompletionWriter"),
    "/v1/responses": resolve_name(f"{__name__}.responses:ResponsesWriter"),
    "/v1/messages": resolve_name(f"{__name__}.messages:MessagesWriter"),
}
COUNTERS = {api.count_route: api for api in WRITERS.values() if api.count_route}
"""The routes that count a prompt's tokens."""
