"""A verdict in words: the grade, its cause, the first fix, and what the evidence does not show."""

from typing import Any

from tokenpace.emulator.judging.evidence import Use, evidence, thresholds
from tokenpace.emulator.judging.verdict import Verdict
from tokenpace.reports.formatting import Table, seconds

USE_NAMES: dict[Use, str] = {"chat": "a chat", "voice": "a voice assistant", "agent": "an agent"}
_PERSON: dict[Use, str] = {"chat": "a reader", "voice": "a listener", "agent": "a person"}
_PROBLEMS = {
    "wait": "The wait is the problem.",
    "pace": "The pace is the problem.",
    "tools": "The tools are the problem.",
    "cache": "Reading the prompt again is the problem.",
    "thinking": "The thinking is the problem.",
}
_TIMES = ["twice", *(f"{word} times" for word in ("three", "four", "five", "six", "seven", "eight", "nine", "ten"))]


def verdict_sentences(verdict: Verdict) -> str:
    """Such as "Noticeable for a chat: a reader waits 1.8 s.", and then the cause and the first fix."""
    graded = f"{verdict.grade.capitalize()} for {USE_NAMES[verdict.use]}: {waiting_clause(verdict)}."
    return " ".join(filter(None, [graded, diagnosis(verdict), first_fix_sentence(verdict)]))


def waiting_clause(verdict: Verdict) -> str:
    return _waiting(verdict) + _tail(verdict)


def diagnosis(verdict: Verdict) -> str:
    """The cause, and how the pace compares with the person's own."""
    return f"{_problem(verdict)} {_pace(verdict)}".strip()


def first_fix_sentence(verdict: Verdict) -> str:
    if not verdict.fixes:
        return "No change would shorten that."
    first = verdict.fixes[0]
    whole_calls = first.remedy.change == "pace" and _lacks_first_tokens(verdict)
    action = "a model twice as fast" if whole_calls else first.remedy.action
    sentence = f"{action.capitalize()} saves {seconds(first.saves_ms)}"
    if verdict.tokens_per_s and all(fix.remedy.change != "pace" for fix in verdict.fixes):
        sentence += f", and doubling the pace saves {_PERSON[verdict.use]} nothing"
    return f"{sentence}."


def fix_table(verdict: Verdict) -> Table:
    rows = [
        [fix.remedy.name.capitalize(), seconds(fix.saves_ms), seconds(verdict.waited_ms - fix.saves_ms)]
        for fix in verdict.fixes
    ]
    return Table("What to fix first", ["Change", "Saves", "Still to wait"], rows)


def source_lines(use: Use) -> list[str]:
    return [f"{row.source}: {row.finding} {row.setting}" for row in evidence(use)]


def thin_evidence(verdict: Verdict) -> str:
    """Why this verdict is best put to a blind study, or nothing."""
    limits = thresholds(verdict.use)
    if verdict.use == "agent":
        return "We know of no study of waiting for an agent, so its limits are borrowed from chat and other interfaces."
    if verdict.typical_grade == "noticeable" and verdict.use == "chat":
        return (
            f"The evidence is thin between {seconds(limits.noticeable_ms)} and {seconds(limits.poor_ms)}: "
            "in one study, a longer wait made the same kind of reply seem more thoughtful."
        )
    if verdict.typical_grade == "noticeable":
        return "The evidence is thin: the lower limit is from talk between people, who may expect less of a machine."
    if verdict.use == "chat" and limits.tokens_per_s < (verdict.tokens_per_s or 0) < limits.skimming_tokens_per_s:
        return "This is for an average reader. Someone who skims would still wait for the text."
    return ""


def assumptions(verdict: Verdict) -> list[str]:
    notes = [note for fix in verdict.fixes for note in fix.notes]
    turn = verdict.trace.turns[0]
    if verdict.use == "voice" and not turn.is_spoken and not any(span.start_ms for span in turn.spans[:1]):
        notes.append("This is the model's time alone. Recognition, synthesis and the network come on top of it.")
    if _lacks_first_tokens(verdict):
        notes.append("A call with no time for its first token is judged as if all of it came at its end.")
    return list(dict.fromkeys(notes))


def verdict_document(verdict: Verdict) -> dict[str, Any]:
    return {
        "verdict": verdict.grade,
        "use": verdict.use,
        "summary": verdict_sentences(verdict),
        "waited_ms": round(verdict.waited_ms, 1),
        "fixes": [
            {"change": fix.remedy.change, "saves_ms": fix.saves_ms, "how": fix.remedy.name} for fix in verdict.fixes
        ],
        "sources": source_lines(verdict.use),
        "notes": [note for note in (thin_evidence(verdict), *assumptions(verdict)) if note],
    }


def _lacks_first_tokens(verdict: Verdict) -> bool:
    return any(run.metrics.ttft_ms is None for run in verdict.trace.runs)


def _needs_whole_reply(verdict: Verdict) -> bool:
    return verdict.use == "agent" and verdict.is_of_replies


def _waiting(verdict: Verdict) -> str:
    waited = seconds(verdict.waited_ms)
    if _needs_whole_reply(verdict):
        task = seconds(verdict.waited_ms * verdict.steps)
        return f"each step waits {waited} for the whole reply, so a task of {verdict.steps:g} steps takes {task}"
    clause = (
        f"{_PERSON[verdict.use]} {'typically ' if verdict.count > 1 and verdict.is_of_replies else ''}waits {waited}"
    )
    if verdict.count > 1 and not verdict.is_of_replies:
        clause += " in the average turn"
    if verdict.waited_ms > 1.1 * verdict.first_ms + 50:
        clause += f", {seconds(verdict.first_ms)} of it for the first word"
    return clause


def _tail(verdict: Verdict) -> str:
    what = "requests" if verdict.is_of_replies else "turns"
    if verdict.failed_share:
        share = f"{verdict.failed_share:.0%}" if verdict.failed_share >= 0.01 else "under 1%"
        return f", and {share} of the {what} failed"
    if verdict.slow_grade == verdict.typical_grade or verdict.slow_ms < verdict.waited_ms:
        return ""
    which = "at the slowest" if 0 < verdict.count < 20 else "one time in 20"
    return f", but {seconds(verdict.slow_ms)} {which}"


def _problem(verdict: Verdict) -> str:
    if verdict.grade != verdict.typical_grade:
        return "The failures are the problem." if verdict.failed_share else "The slow ones are the problem."
    if verdict.grade == "good" or not verdict.fixes:
        return ""
    saved_ms = {fix.remedy.change: fix.saves_ms for fix in verdict.fixes}
    first = verdict.fixes[0]
    # Each of these halves its part, so together they save half of all that the model and the tools take.
    if 2 * sum(saved_ms.get(change, 0) for change in ("wait", "pace", "tools")) < verdict.waited_ms / 2:
        return "Most of that is spent outside the model and its tools."
    if first.remedy.change == "pace" and _lacks_first_tokens(verdict):
        return "The model is the problem, and the record does not tell its wait from its pace."
    # A quicker pace shortens the thinking too, and may then top the list for that reason alone.
    if first.remedy.change == "pace" and saved_ms.get("thinking", 0) > 0.8 * first.saves_ms:
        return _PROBLEMS["thinking"]
    return _PROBLEMS[first.remedy.change]


def _pace(verdict: Verdict) -> str:
    if not verdict.tokens_per_s or _needs_whole_reply(verdict):
        return ""
    ratio = verdict.tokens_per_s / thresholds(verdict.use).tokens_per_s
    speed = "speaking speed" if verdict.use == "voice" else "reading speed"
    if ratio < 0.995:
        return f"The pace is {ratio:.0%} of {speed}."
    if verdict.fixes and verdict.fixes[0].remedy.change == "pace":
        return ""
    if ratio < 2:
        return f"The pace keeps up with {speed}."
    times = _TIMES[int(ratio) - 2] if ratio < 11 else f"{int(ratio):,} times"
    return f"The pace is already {times} {speed}."
