"""Hands out events on time. Every deadline counts from one start, since a sleep per token would drift."""

import time
from collections.abc import Callable, Iterable, Iterator

from emulator.runs import Event


def paced(
    events: Iterable[Event],
    clock: Callable[[], float] = time.perf_counter,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Event]:
    """Each event when it is due, stamped with the time at which it really came."""
    started = clock()
    for event in events:
        while (remaining_s := started + event.t_ms / 1000 - clock()) > 1e-7:
            sleep(min(remaining_s, 60))
        yield event.model_copy(update={"t_ms": (clock() - started) * 1000})
