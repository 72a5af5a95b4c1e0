"""Lays a turn out again after some spans have changed length. Each span keeps its lag behind what it awaited."""

from collections.abc import Mapping

from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.turns.calls import TimeMap, held_tools
from tokenpace.emulator.turns.tree import Tree


def replay(turn: Turn, tree: Tree, retimed: Mapping[int, TimeMap], parallel_tools: bool) -> Turn:
    layout = _SpanLayout(tree, retimed, parallel_tools)
    # A span's length follows from its children's, and they come later in the list.
    for index in reversed(range(len(turn.spans))):
        layout.place_children(index)
        layout.measure(index)
    layout.place_children(None)

    spans = list(turn.spans)
    scales = [1.0] * len(spans)
    for index, span in enumerate(turn.spans):
        origin_ms = 0.0 if span.parent is None else spans[span.parent].start_ms
        scale = 1.0 if span.parent is None else scales[span.parent]
        start_ms = max(0.0, origin_ms + scale * layout.offset_ms[index])
        scales[index] = scale * layout.scale[index]
        changed: dict[str, object] = {
            "start_ms": _rounded(start_ms),
            "end_ms": _rounded(start_ms + scales[index] * layout.length_ms[index]),
        }
        if span.output_ms is not None:
            changed["output_ms"] = _rounded(start_ms + layout.moved(index, span.output_ms - span.start_ms))
        spans[index] = span.model_copy(update=changed)
    tail_ms = turn.total_ms - max((span.end_ms for span in turn.spans), default=0)
    total_ms = max(0, tail_ms + max((span.end_ms for span in spans), default=0))
    return turn.model_copy(update={"spans": spans, "total_ms": _rounded(total_ms)})


def _rounded(t_ms: float) -> float:
    return round(t_ms, 6)


class _SpanLayout:
    """Offsets count from the start of a span's parent."""

    def __init__(self, tree: Tree, retimed: Mapping[int, TimeMap], parallel_tools: bool) -> None:
        self._tree = tree
        self._retimed = retimed
        self._parallel_tools = parallel_tools
        self.offset_ms = [0.0] * len(tree.spans)
        self.length_ms = [span.duration_ms for span in tree.spans]
        self.scale = [1.0] * len(tree.spans)
        """The plumbing inside a model call stretches with the call."""
        self._done_ms = list(self.length_ms)

    def moved(self, index: int | None, t_ms: float) -> float:
        """Where a moment of a span now falls, counted from its start."""
        if index is None:
            return t_ms
        if index in self._retimed:
            return self._retimed[index].moved(t_ms)
        return self.length_ms[index] if 0 < t_ms == self._tree.spans[index].duration_ms else t_ms

    def place_children(self, parent: int | None) -> None:
        tree = self._tree
        origin_ms = 0.0 if parent is None else tree.spans[parent].start_ms
        free_ms = float("-inf")
        tools_start_ms = None
        for index in tree.children[parent]:
            span = tree.spans[index]
            free_ms = max([free_ms, *(self._done_offset_ms(ended) for ended in tree.released[index])])
            awaited = tree.waited_for[index]
            offset_ms = span.start_ms - origin_ms
            if parent in self._retimed:
                offset_ms = self.moved(parent, offset_ms)
                if span.kind == "other" and not tree.kinds_inside[index]:
                    if span.duration_ms:
                        self.scale[index] = (self.moved(parent, span.end_ms - origin_ms) - offset_ms) / span.duration_ms
                elif awaited is not None:
                    offset_ms = max(offset_ms, free_ms)
            elif awaited is not None:
                offset_ms = free_ms + span.start_ms - tree.done_ms[awaited]

            if not tree.is_tool_step(index):
                tools_start_ms = None if tree.decides(index) else tools_start_ms
            elif tools_start_ms is None:
                tools_start_ms = offset_ms
            elif self._parallel_tools:
                offset_ms = min(offset_ms, tools_start_ms)
            self.offset_ms[index] = offset_ms

    def measure(self, index: int) -> None:
        tree = self._tree
        span = tree.spans[index]
        awaited = held_tools(tree, index) if span.kind == "llm" else tree.contained(index)
        if awaited:
            tail_ms = span.end_ms - max(tree.done_ms[child] for child in awaited)
            self.length_ms[index] = max(0, tail_ms + max(map(self._done_offset_ms, awaited)))
        elif index in self._retimed:
            self.length_ms[index] = self._retimed[index].moved(span.duration_ms)
        tools = [child for child in tree.children[index] if tree.is_tool_of_call(child)]
        self._done_ms[index] = max([self.length_ms[index], *map(self._done_offset_ms, tools)])

    def _done_offset_ms(self, index: int) -> float:
        return self.offset_ms[index] + self.scale[index] * self._done_ms[index]
