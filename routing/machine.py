"""What this machine offers, for thread pools and for the record."""

import os
import platform
from functools import cache

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.estimates.probes import processor_name, usable_cores
from tokenpace.emulator.text.plurals import counted


@cache
def thread_count() -> int:
    """One for each core that the process may use."""
    if given := os.environ.get("TOKENPACE_THREADS"):
        if not given.isdecimal() or int(given) < 1:
            raise InputError(f"TOKENPACE_THREADS must be a whole number from 1; got {given!r}.")
        return int(given)
    return usable_cores()


@cache
def describe_machine() -> str:
    return f"{processor_name()}, {counted(thread_count(), 'thread')}, {platform.system()}"
