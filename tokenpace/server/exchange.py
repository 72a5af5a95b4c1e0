"""The old names that the local engine's source still imports."""

from tokenpace.server.chat import ACCEPTED, ApiError
from tokenpace.server.chat import ChatRequest as Ask
from tokenpace.server.chat import finish_delta as ending

__all__ = ["ACCEPTED", "ApiError", "Ask", "ending"]
