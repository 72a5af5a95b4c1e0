"""One run as labelled figures and tables."""

from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.text.words import count_words
from tokenpace.emulator.timing.bursts import draft_totals
from tokenpace.reports.formatting import Figure, Table, duration, models_label, percent, rate, seconds, three_figures
from tokenpace.routing.settings import Generation

_NAMED_BY_THE_LABEL = {"mode", "small", "large", "large_model"}


def run_name(run: Run, prompt: str, generation: Generation) -> str:
    """Runs that were asked for differently get different names: each setting that is not the usual one is in it."""
    usual = Generation()
    settings = {"chat": generation.chat} if generation.chat != usual.chat else {}
    for part in ("routing", "drafting", "sampling", "models"):
        defaults = dict(getattr(usual, part))
        settings |= {name: value for name, value in getattr(generation, part) if value != defaults[name]}
    changed = [
        f"{name.replace('_', ' ')} {value}" for name, value in settings.items() if name not in _NAMED_BY_THE_LABEL
    ]
    question = " ".join(prompt.split())
    question = question if len(question) <= 40 else f"{question[:24]}…{question[-15:]}"
    return f"{question} · {', '.join([str(run.mode), *changed, models_label(run.model_names)])}"


def generation_summary(run: Run) -> str:
    metrics = run.metrics
    if metrics.ttft_ms is None:
        return "The run ended before its first token."
    sentence = f"The first word came after {seconds(metrics.ttft_ms)}"
    if metrics.tokens_per_s:
        sentence += f", and the rest at {three_figures(metrics.tokens_per_s)} tokens/s"
    if run.mode == "routed":
        sentence += f", with {run.escalated_tokens() / max(metrics.output_tokens, 1):.0%} written by the large model"
    elif drafted := sum(event.tokens for event in run.events if event.source == "draft"):
        sentence += f", with {drafted / metrics.output_tokens:.0%} drafted and then accepted by the large model"
    return f"{sentence}."


def text_figures(run: Run) -> list[Figure]:
    metrics, words = run.metrics, count_words(run.text)
    answer_ms = None if metrics.first_answer_ms is None else (metrics.e2e_ms or 0) - metrics.first_answer_ms
    word_ms = answer_ms / (words - 1) if answer_ms is not None and words > 1 else None
    return [
        Figure("Words", f"{words:,}"),
        Figure("Tokens", ("≈ " if run.tokens_estimated else "") + f"{metrics.output_tokens:,}"),
        Figure("Inter-token latency", duration(metrics.tpot_ms), "The mean time from one token to the next."),
        Figure("Inter-word latency", duration(word_ms), "The mean time from one word to the next."),
    ]


def timing_figures(run: Run) -> list[Figure]:
    metrics = run.metrics
    return [
        Figure("TTFT", duration(metrics.ttft_ms), "From the request to the first token."),
        Figure("Time per token", duration(metrics.tpot_ms), "TPOT: the mean gap after the first token."),
        Figure("Tokens per second", rate(metrics.tokens_per_s)),
        Figure("Total", duration(metrics.e2e_ms), "E2E: from the request to the last token."),
    ]


def generation_figures(run: Run) -> list[Figure]:
    tokens = run.metrics.output_tokens
    figures = [
        *timing_figures(run),
        Figure("Tokens", f"{tokens:,}", f"After a prompt of {counted(run.prompt_tokens or 0, 'token')}."),
    ]
    if run.mode == "routed":
        escalated = run.escalated_tokens()
        share = escalated / max(tokens, 1)
        figures.append(Figure("Escalated", f"{escalated:,} ({share:.0%})", "Tokens by the large model."))
    if "threshold" in run.settings:
        meaning = f"The large model writes a token that the {run.settings['router']} router scores below this."
        figures.append(Figure("Threshold", f"{run.settings['threshold']:.10g}", meaning))
    if "target_tps" in run.settings:
        figures.append(Figure("Pace asked for", rate(run.settings["target_tps"]), "The threshold moves to hold it."))
    if "quality" in run.settings:
        figures.append(Figure("Quality", f"{run.settings['quality']:g}", "At 1, every token is checked strictly."))
    if (totals := draft_totals([run])).steps:
        accepted = f"{totals.accepted:,} of {totals.drafted:,}"
        figures += [
            Figure("Drafts accepted", accepted, "Drafted tokens that the large model kept."),
            Figure("Tokens per step", f"{totals.tokens_per_step:.2f}", "For each step of the large model. Alone, 1."),
            Figure("Drafting", duration(totals.draft_ms)),
            Figure("Verifying", duration(totals.verify_ms), "The large model's steps after the first token."),
        ]
    if (run.queue_ms or 0) >= 5:
        figures.append(Figure("Queued", duration(run.queue_ms), "Waiting for the engine. It is part of TTFT."))
    return figures


def generation_tables(run: Run) -> list[Table]:
    places = enumerate(draft_totals([run]).by_position, 1)
    rows = [[str(place), f"{judged:,}", f"{kept:,}", percent(100 * kept / judged)] for place, (judged, kept) in places]
    acceptance = Table("Acceptance by place in the draft", ["Place", "Judged", "Accepted", "Share"], rows)
    return [_time_by_component(run), acceptance] if rows else [_time_by_component(run)]


def time_by_component_ms(run: Run) -> dict[str, float]:
    total_ms = run.metrics.e2e_ms or 0
    parts = {"Small model": sum(call.ms for call in run.calls_to("small"))}
    if run.mode == "speculative":
        parts["Lookup or draft head"] = run.component_ms("draft")
    else:
        parts["Router"] = run.component_ms("router")
    parts["Large model"] = sum(call.ms for call in run.calls_to("large"))
    if run.mode != "speculative":
        parts["Network"] = sum(call.network_ms for call in run.calls)
    parts["Sampling, queue and other"] = max(0, total_ms - sum(parts.values()))
    return parts


def _time_by_component(run: Run) -> Table:
    total_ms = run.metrics.e2e_ms or 0
    parts = time_by_component_ms(run)
    rows = [[name, duration(ms), percent(100 * ms / total_ms if total_ms else None)] for name, ms in parts.items()]
    return Table("Where the time went", ["Part", "Time", "Share"], rows)
