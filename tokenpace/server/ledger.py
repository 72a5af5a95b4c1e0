"""The Serve tab's old name for a request's record."""

from tokenpace.server.monitor import RequestRecord as Call

__all__ = ["Call"]
