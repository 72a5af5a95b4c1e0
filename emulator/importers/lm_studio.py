"""LM Studio's statistics of a reply: from its SDKs, its REST API, a saved chat, `lms chat --stats` or its window."""

import re
from collections.abc import Iterator
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.sheet import column_key
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, any_text, at
from tokenpace.emulator.importers.runs import SERVERS_OWN_TIMES, failed, from_totals
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count
from tokenpace.emulator.validation import validate

NAME = "LM Studio"
_DEEPEST_STATS = 10
_TTFT_KEYS = ("timeToFirstTokenSec", "time_to_first_token_sec", "time_to_first_token_seconds")
_STOPPED = {"userStopped": "cancelled", "modelUnloaded": "failed", "failed": "failed"}
_NUMBER = r"\d{1,9}(?:[.,]\d+)?"
_UNDER_A_REPLY = re.compile(
    rf"(?<![\d.,])({_NUMBER}) tok/sec[\s•·|]+(\d{{1,9}}) tokens[\s•·|]+({_NUMBER}) ?s(?= to first token|[\s•·|]+Stop)"
    r"(?: to first token)?(?:[\s•·|]+Stop(?: reason)?: *(\w[\w ]{0,40}))?"
)
# As `lms` labels them, and as JavaScript and Python print the object.
_LABELLED = re.compile(
    r"""\b(stop.?reason|tokens.?(?:per)?.?second|time.?to.?first.?token(?:.?sec)?|(?:prompt|predicted).?tokens(?:.?count)?)"""
    rf"""["']?[:=] *["']?({_NUMBER}(?=s?\b(?![.,]\d| ?ms))|[a-z]\w*)""",
    re.IGNORECASE,
)
_LABELS = {
    "stop": "stopReason",
    "toke": "tokensPerSecond",
    "time": "timeToFirstTokenSec",
    "prom": "promptTokensCount",
    "pred": "predictedTokensCount",
}


class _Prediction(ResultFields):
    ttft_s: Number | None = at(*(f"stats.{key}" for key in (*_TTFT_KEYS, "time_to_first_token")))
    tokens_per_s: Number | None = at("stats.tokensPerSecond", "stats.tokens_per_second")
    prompt_tokens: Number | None = at(
        "stats.promptTokensCount", "stats.prompt_tokens_count", "stats.input_tokens", "usage.prompt_tokens"
    )
    output_tokens: Number | None = at(
        "stats.predictedTokensCount",
        "stats.predicted_tokens_count",
        "stats.total_output_tokens",
        "usage.completion_tokens",
    )
    thinking_tokens: Number = at(
        "stats.reasoning_output_tokens", "usage.completion_tokens_details.reasoning_tokens", default=0
    )
    stop_reason: AnyText = at("stats.stopReason", "stats.stop_reason", default="")
    model: AnyText | None = at("model", "model_instance_id", "modelIdentifier", "identifier", "modelInfo.modelKey")
    text: AnyText = at("nonReasoningContent", "choices.0.message.content", "choices.0.text", default="")
    output: Any = None

    def run(self) -> Run:
        fields: dict[str, Any] = {"model": self.model, "prompt_tokens": round(self.prompt_tokens or 0) or None}
        if status := _STOPPED.get(self.stop_reason):
            return failed(f"LM Studio stopped the reply: {self.stop_reason}.", status, **fields)
        if self.output_tokens is None:
            raise InputError("LM Studio's statistics need the count of predicted tokens.")
        ttft_ms = 1000 * self.ttft_s if self.ttft_s else None
        tpot_ms = 1000 / self.tokens_per_s if self.tokens_per_s else None
        fields["first_answer_ms"] = ttft_ms and ttft_ms + self.thinking_tokens * (tpot_ms or 0)
        fields |= {"text": self.text or self._messages(), "notes": [SERVERS_OWN_TIMES]}
        return from_totals(ttft_ms, None, self.output_tokens, tpot_ms=tpot_ms, **fields)

    def _messages(self) -> str:
        items = [each for each in self.output if isinstance(each, dict)] if isinstance(self.output, list) else []
        return "".join(any_text(item.get("content")) for item in items if item.get("type") == "message")


def recognises(file: ResultFile) -> bool:
    return file.holds(_saved) or any(map(_is_whole, _printed(file.text)))


def read(file: ResultFile) -> list[Run]:
    if file.holds(_saved):
        predictions = file.found(_saved)
    else:
        printed = list(_printed(file.text))
        predictions = [{"stats": stats} for stats in printed if _is_whole(stats)]
        file.leave_out(len(printed) - len(predictions), "prediction", "with no TTFT or no count of tokens")
    check_run_count(len(predictions))
    return [validate(_Prediction, prediction).run() for prediction in predictions]


def _saved(value: Any, depth: int = _DEEPEST_STATS) -> Iterator[dict[str, Any]]:
    """Each object within the value that has its `stats`."""
    if not depth or not isinstance(value, list | dict):
        return
    fields = value if isinstance(value, dict) else {}
    if isinstance(stats := fields.get("stats"), dict) and stats.keys() & {*_TTFT_KEYS, "time_to_first_token"}:
        yield fields
    elif fields.keys() & _TTFT_KEYS and fields.keys() & {"tokensPerSecond", "tokens_per_second", "stopReason"}:
        yield {"stats": fields}
    else:
        for inner in fields.values() or value:
            yield from _saved(inner, depth - 1)


def _is_whole(stats: dict[str, Any]) -> bool:
    return stats.keys() >= {"timeToFirstTokenSec", "predictedTokensCount"}


def _printed(text: str) -> Iterator[dict[str, Any]]:
    for tps, tokens, ttft_s, reason in _UNDER_A_REPLY.findall(text) if "tok/sec" in text else []:
        figures = {"tokensPerSecond": tps, "predictedTokensCount": tokens, "timeToFirstTokenSec": ttft_s}
        stopped = {"stopReason": "userStopped"} if column_key(reason).startswith("user") else {}
        yield {key: _value(value) for key, value in figures.items()} | stopped
    blocks: list[dict[str, Any]] = [{}]
    for label, value in _LABELLED.findall(text) if "predicted" in text.lower() else []:
        key = _LABELS[label[:4].lower()]
        if key in blocks[-1]:
            blocks.append({})
        blocks[-1][key] = _value(value)
    yield from (block for block in blocks if block.keys() - {"stopReason"})


def _value(text: str) -> float | str:
    return float(text.replace(",", ".")) if text[0].isdigit() else text
