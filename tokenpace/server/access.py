"""Who may call: the key, and the pages that a browser lets through."""

import hmac
import re

from tokenpace.server.connection import Connection
from tokenpace.server.exchange import ApiError
from tokenpace.server.settings import ServerSettings

_LOOPBACK_ORIGIN = re.compile(r"https?://(([\w-]+\.)*localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


def allow_origin(connection: Connection, settings: ServerSettings) -> None:
    if (origin := connection.headers.get("origin")) is None:
        return
    # Any page that the user has open could otherwise spend the upstream's key.
    if settings.upstream and not _LOOPBACK_ORIGIN.fullmatch(origin) and origin not in settings.allowed_origins:
        raise ApiError(403, f"Pages at {origin:.200} may not use the upstream. Name them with --allow-origin.")
    connection.reply_headers |= {
        "access-control-allow-origin": origin,
        "access-control-expose-headers": "retry-after",
        "vary": "origin",
    }
    if connection.method == "OPTIONS":
        connection.reply_headers |= {
            "access-control-allow-methods": "GET, POST",
            "access-control-allow-headers": connection.headers.get("access-control-request-headers", ""),
            "access-control-allow-private-network": "true",
            "access-control-max-age": "3600",
        }


def check_key(connection: Connection, settings: ServerSettings) -> None:
    wanted, headers = settings.api_key.get_secret_value().encode(), connection.headers
    given = (headers.get("x-api-key", ""), headers.get("authorization", "").partition(" ")[2])
    if wanted and not any(hmac.compare_digest(key.encode("latin-1"), wanted) for key in given):
        raise ApiError(401, "The API key is missing or wrong. Send the one that the server was started with.")
