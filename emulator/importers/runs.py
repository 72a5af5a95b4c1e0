"""Runs out of the figures that other tools keep."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from emulator.errors import InputError
from emulator.records.event import Event
from emulator.records.run import Metrics, Run
from emulator.text.counting import share_tokens


def imported(**fields: Any) -> Run:
    return Run(**{"origin": "imported", "started_at_ms": None, **fields})


def from_totals(ttft_ms: float | None, e2e_ms: float | None, tokens: float | None, **fields: Any) -> Run:
    tokens = round(tokens or 0)
    if ttft_ms is None or e2e_ms is None:
        return imported(metrics=Metrics(ttft_ms=ttft_ms, e2e_ms=e2e_ms, output_tokens=tokens), **fields)
    if e2e_ms < ttft_ms - 1e-3:
        raise InputError(f"A request ends at {e2e_ms:g} ms, before its first token at {ttft_ms:g} ms. Check the units.")
    return imported(metrics=Metrics.from_totals(ttft_ms, max(e2e_ms, ttft_ms), tokens, ttft_ms), **fields)


def from_gaps(ttft_ms: float, gaps_ms: Sequence[float], tokens: float | None, text: str = "", **fields: Any) -> Run:
    """No tool records which text came in which chunk, so the text and the tokens are spread evenly."""
    chunks = len(gaps_ms) + 1
    counts = share_tokens(round(tokens or chunks), [1] * chunks)
    cuts = [len(text) * index // chunks for index in range(chunks + 1)]
    events = [
        Event(t_ms=t_ms, text=text[cuts[index] : cuts[index + 1]], tokens=counts[index], source="remote")
        for index, t_ms in enumerate(accumulate(gaps_ms, initial=ttft_ms))
    ]
    return imported(events=events, tokens_estimated=not tokens, **fields)


def failed(error: str, status: str = "failed", **fields: Any) -> Run:
    return imported(status=status, error=error.strip()[-500:] or "It failed.", **fields)


def summary_note(complete: float, errors: float) -> str:
    return f"A summary: one run stands for the medians of {complete:,.0f} requests, and {errors:,.0f} more failed."
