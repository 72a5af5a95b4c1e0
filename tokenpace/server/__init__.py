"""An OpenAI- and Anthropic-compatible server, as one plain ASGI app. It imports no page and no model runtime."""
