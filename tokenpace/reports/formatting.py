"""The parts that reports are made of, and how a number is written."""

from typing import NamedTuple

ABSENT = "–"


class Figure(NamedTuple):
    label: str
    value: str
    meaning: str = ""


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]


def duration(ms: float | None) -> str:
    if ms is None:
        return ABSENT
    if ms >= 10_000:
        return f"{ms / 1000:,.2f} s"
    return f"{ms:,.{0 if ms >= 100 or ms == 0 else 1 if ms >= 10 else 2}f} ms"


def three_figures(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def seconds(ms: float) -> str:
    """For a sentence, where `duration` is for a table."""
    if ms < 99.5:
        return f"{ms:.0f} ms"
    return f"{three_figures(round(ms / 1000, 2))} s"


def rate(tokens_per_s: float | None) -> str:
    return ABSENT if tokens_per_s is None else f"{tokens_per_s:,.1f}"


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.1f}%"


def short_name(model: str | None) -> str:
    """Model names without their owners or folders."""
    return " + ".join(name.rstrip("/").rpartition("/")[2] for name in (model or "").split(" + "))
