"""A turn as text: a bar for each span, and the critical paths."""

from collections import defaultdict
from collections.abc import Iterable
from typing import get_args

from emulator.records.turn import Kind, Turn
from emulator.turns.critical_path import Stretch, critical_path
from emulator.turns.tree import Interval, Tree, length_ms, merged
from tokenpace.reports.formatting import duration

LEGEND = "# on the critical path to the first output   = other work   - wraps other spans   . untraced"
_COLUMNS = 40
_NAME_COLUMNS = 34
_MOST_ROWS = 40
_MOST_INDENT = 6
_MOST_STRETCHES = 6


def waterfall(turn: Turn, scale_ms: float = 0) -> list[str]:
    """`scale_ms` is the time that the full width stands for, if that is more than the turn's own."""
    tree = Tree(turn)
    scale_ms = max(scale_ms, turn.total_ms, 1e-6)
    first = turn.first_output
    path = [] if first is None else critical_path(tree, first)
    critical: defaultdict[int | None, list[Interval]] = defaultdict(list)
    for stretch in path:
        critical[stretch.span].append((stretch.start_ms, stretch.end_ms))

    longest = sorted(range(len(turn.spans)), key=lambda index: (tree.is_wrapper(index), -turn.spans[index].duration_ms))
    shown = set(longest[:_MOST_ROWS])
    lines = [_row("", "", "start", "length", "")]
    pending = [(index, 0) for index in reversed(tree.children[None])]
    while pending:
        index, depth = pending.pop()
        span = turn.spans[index]
        if index in shown:
            marks = {"-" if tree.is_wrapper(index) else "=": [(span.start_ms, span.end_ms)], "#": critical[index]}
            name = " " * min(depth, _MOST_INDENT) + ("(failed) " if span.error else "") + one_line(span.name)
            lines.append(
                _row(name, span.kind, duration(span.start_ms), duration(span.duration_ms), _bar(marks, scale_ms))
            )
            depth += 1
        pending += [(child, depth) for child in reversed(tree.children[index])]
    gaps = tree.untraced(turn.total_ms)
    if length_ms(gaps) >= 0.005:
        visible = [(start, end) for start, end in gaps if end - start >= scale_ms / _COLUMNS / 4]
        lines.append(_row("untraced", "", "", duration(length_ms(gaps)), _bar({".": visible}, scale_ms)))
    if len(turn.spans) > _MOST_ROWS:
        lines.append(f"{len(turn.spans) - _MOST_ROWS:,} shorter spans and wrappers are not drawn.")

    lines.append(f"Total {duration(turn.total_ms)}: {', '.join(_totals(turn)) or 'no calls'}")
    if first is not None:
        lines.append(f"First output at {duration(turn.first_output_ms)}: {_described(turn, path)}")
    if turn.answer is not None and turn.answer_ms != turn.first_output_ms:
        lines.append(f"Answer at {duration(turn.answer_ms)}: {_described(turn, critical_path(tree, turn.answer))}")
    return lines


def one_line(text: str, columns: int = 80) -> str:
    text = " ".join(text.split())
    return text if len(text) <= columns else f"{text[: columns - 1]}…"


def _row(name: str, kind: str, start: str, length: str, bar: str) -> str:
    name = name if len(name) <= _NAME_COLUMNS else f"{name[: _NAME_COLUMNS - 1]}…"
    return f"{name:{_NAME_COLUMNS}} {kind:9} {start:>9} {length:>9}  {bar}".rstrip()


def _bar(marks: dict[str, list[Interval]], scale_ms: float) -> str:
    """Later marks are drawn over earlier ones, and even the shortest stretch gets a column."""
    cells = [" "] * _COLUMNS
    for mark, intervals in marks.items():
        for start_ms, end_ms in intervals:
            first = min(round(_COLUMNS * start_ms / scale_ms), _COLUMNS - 1)
            end = min(max(round(_COLUMNS * end_ms / scale_ms), first + 1), _COLUMNS)
            cells[first:end] = mark * (end - first)
    return f"|{''.join(cells)}|"


def _totals(turn: Turn) -> Iterable[str]:
    for kind in get_args(Kind):
        spans = [span for span in turn.spans if span.kind == kind]
        if not spans or kind == "other":
            continue
        sum_ms = sum(span.duration_ms for span in spans)
        once_ms = length_ms(merged(spans))
        overlap = f" ({duration(once_ms)} with overlaps counted once)" if sum_ms - once_ms > 0.01 else ""
        yield f"{len(spans):,} {kind} {duration(sum_ms)}{overlap}"


def _described(turn: Turn, path: list[Stretch]) -> str:
    """Stretches of the same name are added up, and the longest come first."""
    by_name: defaultdict[str, float] = defaultdict(float)
    for stretch in path:
        name = "untraced" if stretch.span is None else one_line(turn.spans[stretch.span].name, _NAME_COLUMNS)
        by_name[name] += stretch.end_ms - stretch.start_ms
    parts = sorted(((name, ms) for name, ms in by_name.items() if ms >= 0.005), key=lambda part: -part[1])
    if len(parts) > _MOST_STRETCHES:
        parts[_MOST_STRETCHES - 1 :] = [("the rest", sum(ms for _, ms in parts[_MOST_STRETCHES - 1 :]))]
    return " + ".join(f"{name} {duration(ms)}" for name, ms in parts) or "no wait"
