"""The times that llama.cpp's server and Ollama send with a reply, whole or as a saved stream.

In both, the prompt's time runs until the first token, and the generation's from the first token to the last.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.ollama_cache import note_cached_prompts
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import failed, from_server_times, from_totals, with_thinking
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count
from tokenpace.emulator.validation import validate

NAME = "replies of llama.cpp's server and Ollama"
_CUT_OFF = "The stream ends with no finish reason, so it may be cut off."


class _TimedChunk(ResultFields):
    """A whole reply, or a piece of a streamed one."""

    id: AnyText = ""
    model: AnyText | None = None
    piece: Any = at("choices.0.delta", "choices.0.text")
    choices: list[Any] | None = None
    error: AnyText = at("error.message", "error", default="")
    finish_reason: AnyText = at("choices.0.finish_reason", "done_reason", default="")
    done: bool | None = at("done", "stop")

    prompt_n: int = at("timings.prompt_n", "prompt_n", default=0)
    cache_n: int | None = at("timings.cache_n", "cache_n")
    prompt_ms: Number | None = at("timings.prompt_ms", "prompt_ms")
    predicted_n: Number | None = at("timings.predicted_n", "predicted_n")
    predicted_ms: Number | None = at("timings.predicted_ms", "predicted_ms")

    prompt_eval_count: int | None = None
    prompt_eval_cached_count: int | None = None
    prompt_eval_duration: Number = 0
    eval_count: Number | None = None
    eval_duration: Number | None = None

    @property
    def is_timed(self) -> bool:
        return self.predicted_ms is not None or self.eval_duration is not None

    @property
    def ends_reply(self) -> bool:
        is_partial = self.done is False or self.piece is not None
        return bool(self.error or self.finish_reason or self.done or (self.is_timed and not is_partial))

    def run(self, **fields: Any) -> Run:
        """llama.cpp counts the cached tokens apart from the prompt's, and Ollama counts them among those."""
        if self.predicted_ms is not None and self.predicted_n is not None:
            fields |= {"prompt_tokens": self.prompt_n + (self.cache_n or 0), "cached_tokens": self.cache_n}
            return from_server_times(self.prompt_ms, self.predicted_ms, self.predicted_n, **fields)
        if self.eval_duration is not None and self.eval_count is not None:
            fields |= {"prompt_tokens": self.prompt_eval_count, "cached_tokens": self.prompt_eval_cached_count}
            prompt_ms = self.prompt_eval_duration / 1e6
            return from_server_times(prompt_ms, self.eval_duration / 1e6, self.eval_count, **fields)
        raise InputError("A reply has a time for its generation, but no count of tokens: eval_count or predicted_n.")


def recognises(file: ResultFile) -> bool:
    is_timed = any(map(file.has, ("eval_duration", "timings.predicted_ms", "predicted_ms")))
    is_event_stream = file.text.lstrip().startswith(("event:", "id:", ":")) and bool(file.records)
    return is_timed or is_event_stream or (file.is_json and file.has("choices"))


def read(file: ResultFile) -> list[Run]:
    file.check_json()
    chunks = [validate(_TimedChunk, record) for record in file.records]
    if not any(chunk.is_timed for chunk in chunks):
        raise InputError(
            "This saved reply has no times: only llama.cpp's server and Ollama send their own. "
            "Time the request with `tokenpace measure`, or save it from Chrome as a HAR."
        )
    replies = list(_replies(chunks))
    check_run_count(len(replies))
    runs = [run for reply in replies if (run := _run(chunks[reply], file.records[reply]))]
    file.leave_out(len(replies) - len(runs), "request", "with no times")
    if file.has("eval_duration"):
        note_cached_prompts(runs)
    return runs


def _replies(chunks: Sequence[_TimedChunk]) -> Iterator[slice]:
    """A chunk of usage, which has no choices, may follow the one that ends its reply."""
    start = 0
    ended = False
    for index, chunk in enumerate(chunks):
        has_new_id = chunk.id and chunks[start].id and chunk.id != chunks[start].id
        if has_new_id or (ended and chunk.choices != []):
            yield slice(start, index)
            start = index
            ended = False
        ended = ended or chunk.ends_reply
    yield slice(start, len(chunks))


def _run(chunks: Sequence[_TimedChunk], records: Sequence[dict[str, Any]]) -> Run | None:
    from tokenpace.emulator.client.reply import Reply, read_whole

    reply = read_whole(records[0]) if len(records) == 1 else None
    if reply is None:
        reply = Reply()
        for record in records:
            reply.feed(0, json.dumps(record))
    fields: dict[str, Any] = {"text": reply.text(), "model": chunks[0].model}
    if chunks[-1].error:
        return failed(chunks[-1].error, **fields)
    # With timings_per_token, each chunk has the totals so far.
    timed = next((chunk for chunk in reversed(chunks) if chunk.is_timed), None)
    if not any(chunk.ends_reply for chunk in chunks):
        fields |= {"status": "incomplete", "error": _CUT_OFF}
        return timed.run(**fields) if timed else from_totals(None, None, None, **fields)
    finish_reason = next((chunk.finish_reason for chunk in chunks if chunk.finish_reason), None)
    if timed is None:
        return None
    run = timed.run(finish_reason=finish_reason, **fields)
    return with_thinking(run, reply.text("reasoning"), reply.text() + reply.text("tool"))
