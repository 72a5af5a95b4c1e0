"""Runs out of the figures that other tools keep."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from emulator.errors import InputError
from emulator.importers.fields import Record
from emulator.records.event import Event
from emulator.records.run import Metrics, Run
from emulator.text.counting import share_tokens


def from_totals(ttft_ms: float | None, e2e_ms: float | None, tokens: int | None, **fields: Any) -> Run:
    if ttft_ms is None or e2e_ms is None:
        metrics = Metrics(ttft_ms=ttft_ms, e2e_ms=e2e_ms, output_tokens=tokens or 0)
    elif e2e_ms < ttft_ms - 1e-3:
        raise InputError(f"A request ends at {e2e_ms:g} ms, before its first token at {ttft_ms:g} ms. Check the units.")
    else:
        metrics = Metrics.from_totals(ttft_ms, max(e2e_ms, ttft_ms), tokens or 0, ttft_ms)
    return _run(fields, metrics=metrics)


def from_gaps(ttft_ms: float, gaps_ms: Sequence[float], tokens: int | None, text: str = "", **fields: Any) -> Run:
    """No tool records which text came in which chunk, so the text and the tokens are spread evenly."""
    chunks = len(gaps_ms) + 1
    counts = share_tokens(tokens or chunks, [1] * chunks)
    cuts = [len(text) * index // chunks for index in range(chunks + 1)]
    events = [
        Event(t_ms=t_ms, text=text[cuts[index] : cuts[index + 1]], tokens=counts[index], source="remote")
        for index, t_ms in enumerate(accumulate(gaps_ms, initial=ttft_ms))
    ]
    return _run(fields, events=events, tokens_estimated=not tokens)


def failed(error: str, **fields: Any) -> Run:
    return _run(fields, status="failed", error=error.strip()[-500:] or "It failed.")


def summary_note(complete: int, errors: int) -> str:
    return f"A summary: one run stands for the medians of {complete:,} requests, and {errors:,} more failed."


def _run(fields: Record, **defaults: Any) -> Run:
    return Run.model_validate({"origin": "imported", "started_at_ms": None, **defaults, **fields})
