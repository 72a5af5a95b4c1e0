"""Which API and which service a path belongs to."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tokenpace.emulator.protocols import PROTOCOLS, Api
from tokenpace.emulator.protocols.base import ApiProtocol, Service

_PATTERNS = [
    (re.compile(pattern), api, service)
    for api, protocol in PROTOCOLS.items()
    for pattern, service in protocol.served.items()
]
# A Gemini route under /v1/models would otherwise be taken for the name of one of OpenAI's models.
_PATTERNS.sort(key=lambda entry: entry[2] == "describe")


class ApiRoute(NamedTuple):
    api: Api
    service: Service
    route: str
    model: str | None
    """In the APIs that name it in the path."""

    @property
    def protocol(self) -> ApiProtocol:
        return PROTOCOLS[self.api]


def find_route(path: str, headers: Mapping[str, str]) -> ApiRoute | None:
    route = route_at(path)
    if route and route.route.startswith("/models"):
        told = (api for api, protocol in PROTOCOLS.items() if protocol.telling_header in headers)
        return route._replace(api=next(told, route.api))
    return route


@lru_cache(maxsize=256)
def route_at(path: str) -> ApiRoute | None:
    for pattern, api, service in _PATTERNS:
        if len(path) <= 2000 and (match := pattern.fullmatch(path)):
            return ApiRoute(api, service, match["route"], match.groupdict().get("model"))
    return None
