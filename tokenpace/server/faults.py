"""Failures on purpose, at seeded rates or by a request's header."""

import asyncio
import random
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import cast, get_args

from emulator.records.event import Delta
from tokenpace.server.chat import ApiError, DroppedError
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.settings import Fault, ServerSettings

FAULTS: tuple[Fault, ...] = get_args(Fault)
MALFORMED = Delta("answer", 'data: {"choices":[{"delta":{"cont\n\n', 0)
"""Stands for a chunk whose JSON is cut off."""

_HEADER = "x-tokenpace-fault"
_MESSAGES = {
    "429": "Rate limit reached. Try again in a second.",
    "500": "The server had an error while processing your request.",
    "503": "The server is overloaded. Try again later.",
    "529": "Overloaded.",
}
_LONGEST_HANG_S = 3600
_MOST_STEPS_BEFORE = 8


def choose_fault(settings: ServerSettings, headers: Mapping[str, str], number: int) -> Fault | None:
    if (forced := headers.get(_HEADER)) is not None:
        if forced not in (*FAULTS, "none"):
            raise ApiError(400, f"{_HEADER} must be none or one of {', '.join(FAULTS)}; got {forced!r:.40}.")
        return None if forced == "none" else cast(Fault, forced)
    draw = _rng(settings, number).random() if settings.faults else 1
    for fault, rate in settings.faults.items():
        if (draw := draw - rate) < 0:
            return fault
    return None


def raise_status_fault(fault: Fault | None) -> None:
    if fault in _MESSAGES:
        raise ApiError(int(fault), f"{_MESSAGES[fault]} (A fault that tokenpace was asked for.)")


async def with_fault(
    deltas: AsyncGenerator[Delta], fault: Fault, settings: ServerSettings, record: RequestRecord
) -> AsyncGenerator[Delta]:
    """The fault strikes after one of the first few deltas, or before the end if that comes sooner."""
    before = _rng(settings, -record.number).randint(1, _MOST_STEPS_BEFORE)
    async with aclosing(deltas):
        if fault == "hang":
            await asyncio.sleep(_LONGEST_HANG_S)
            raise DroppedError
        async for delta in deltas:
            if before == 0 or (before > 0 and delta.finish_reason):
                before = 0
                if fault == "error":
                    raise ApiError(500, "The model failed in mid-stream. (A fault that tokenpace was asked for.)")
                if fault == "drop":
                    raise DroppedError
                if fault == "malformed":
                    yield MALFORMED
                else:
                    record.delay_ms += settings.stall_ms
                    await asyncio.sleep(settings.stall_ms / 1000)
            before -= 1
            yield delta


def _rng(settings: ServerSettings, number: int) -> random.Random:
    return random.Random(f"fault {settings.seed} {number}")
