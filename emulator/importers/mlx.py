"""What `mlx_lm.generate` and `mlx_lm.benchmark` print.

For one request, MLX divides all of the reply's tokens by the time from the first of them to the last.
"""

import re
from collections.abc import Iterator

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.result_file import ResultFile
from tokenpace.emulator.importers.runs import from_server_times, from_totals, with_thinking
from tokenpace.emulator.importers.summaries import asked_load
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count

NAME = "what MLX prints"
_RULE = "=" * 10
_RATE = r"\d{1,12}(?:\.\d+)?"
_FIGURES = rf"(\d{{1,9}}) tokens, +({_RATE}) tokens-per-sec"
_PROMPT = re.compile(rf"(?<!\] )Prompt: +{_FIGURES}")
_REPLY = re.compile(rf"{_PROMPT.pattern}[\s>]*Generation: +{_FIGURES}")
_BENCHMARK = re.compile(r"Timing with prompt_tokens=(\d{1,9}), generation_tokens=(\d{1,9}), batch_size=(\d{1,9})")
_TRIAL = re.compile(rf"(Trial \d+|Averages): +prompt_tps=({_RATE}), generation_tps=({_RATE})")
_COMMAND = re.compile(r"""--model[ =]+["']?([^\s"']{1,200})""")


def recognises(file: ResultFile) -> bool:
    return "tokens-per-sec" in file.text or "generation_tps=" in file.text


def read(file: ResultFile) -> list[Run]:
    check_run_count(file.text.count("tokens-per-sec") // 2 + file.text.count("generation_tps="))
    runs = [run.changed(model=model) for model, text in file.texts_by_model(_COMMAND) for run in _runs(text, file)]
    if not runs:
        raise InputError('MLX\'s output needs its "Prompt:" and "Generation:" lines, or a benchmark\'s "Timing with".')
    if "[batch_generate]" in file.text:
        file.notes.append("The totals of batch_generate are left out: they do not say how many requests there were.")
    return runs


def _runs(text: str, file: ResultFile) -> Iterator[Run]:
    file.leave_out(len(_PROMPT.findall(text)) - len(_REPLY.findall(text)), "prompt", 'with no "Generation:" line')
    reply_start = 0
    for figures in _REPLY.finditer(text):
        run = _run(int(figures[1]), float(figures[2]), int(figures[3]), float(figures[4]), batch=1)
        printed = text[reply_start : figures.start()].partition(_RULE)[2].rpartition(_RULE)[0]
        thoughts, _, answer = printed.rpartition("</think>")
        yield with_thinking(run.changed(text=answer.strip()), thoughts, answer)
        reply_start = figures.end()
    above, *parts = _BENCHMARK.split(text)
    file.leave_out(len(_TRIAL.findall(above)), "line", 'with no "Timing with" above')
    for start in range(0, len(parts), 4):
        prompt_tokens, tokens, batch, below = parts[start : start + 4]
        lines = _TRIAL.findall(below)
        for _, prompt_tps, tps in [line for line in lines if line[0] != "Averages"] or lines:
            run = _run(int(prompt_tokens), float(prompt_tps), int(tokens), float(tps), int(batch))
            yield run.changed(concurrency=int(batch), load=asked_load(None, int(batch)))


def _run(prompt_tokens: int, prompt_tps: float, tokens: int, tps: float, batch: int) -> Run:
    """A batch's rates are those of all its requests together, and its generation includes the first token's step."""
    prompt_ms = 1000 * batch * prompt_tokens / prompt_tps if prompt_tps else None
    if not tps:
        return from_totals(prompt_ms, None, tokens, prompt_tokens=prompt_tokens)
    steps = tokens if batch == 1 else batch * (tokens - 1)
    return from_server_times(prompt_ms, 1000 * steps / tps, tokens, prompt_tokens=prompt_tokens)
