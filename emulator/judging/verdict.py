"""A verdict on runs, turns or a profile, for one use."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, median

from tokenpace.emulator.analysis.groups import count_requests
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.judging.evidence import Grade, Use, thresholds
from tokenpace.emulator.judging.fixes import Fix, ranked_fixes
from tokenpace.emulator.judging.waiting import is_lone_reply, waits
from tokenpace.emulator.records.measured import Metric
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace, as_turn, with_their_runs
from tokenpace.emulator.records.turn import turn_of_run
from tokenpace.emulator.text.tokenizing import APPROXIMATE
from tokenpace.emulator.timing.emulation import sample_text, sample_thoughts
from tokenpace.emulator.timing.overrides import at_percentile
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import schedule

_TAIL = 0.05
_MAX_TURNS = 200
"""Each fix replays every turn, so a longer trace is judged on its latest."""


@dataclass(frozen=True)
class Verdict:
    use: Use
    trace: Trace
    """What the figures and the fixes are about: the typical reply, or the turns."""
    first_ms: float
    waited_ms: float
    """Until the first word, and with every later moment of waiting. For turns, each is a mean."""
    slow_ms: float
    """The wait of a slow one: the 95th percentile, which among fewer than 20 is the slowest."""
    count: int
    """The replies or turns that were judged, or 0 for a profile."""
    failed_share: float
    tokens_per_s: float | None
    fixes: list[Fix]

    @property
    def steps(self) -> float:
        return thresholds(self.use).steps if self.is_of_replies else 1

    @property
    def typical_grade(self) -> Grade:
        return thresholds(self.use).grade(self.waited_ms * self.steps)

    @property
    def slow_grade(self) -> Grade:
        return thresholds(self.use).grade(self.slow_ms + self.waited_ms * (self.steps - 1))

    @property
    def grade(self) -> Grade:
        """A failed request is an endless wait. Nothing is good if 1 in 20 is poor."""
        if self.failed_share >= 0.5:
            return "poor"
        tail_is_poor = self.failed_share >= _TAIL or self.slow_grade == "poor"
        return "noticeable" if self.typical_grade == "good" and tail_is_poor else self.typical_grade

    @property
    def is_of_replies(self) -> bool:
        return all(map(is_lone_reply, self.trace.turns))


def judge(trace: Trace, use: Use | None = None) -> Verdict:
    """For the runs of one model at one load, or the turns of one lane. The use is chat, unless they are spoken."""
    use = use or ("voice" if any(turn.is_spoken for turn in trace.turns) else "chat")
    if trace.turns:
        judged = with_their_runs(trace.runs, trace.turns[-_MAX_TURNS:])
        each_ms = [waited.total_ms for waited in waits(judged, use)]
        count = len(each_ms)
        failed_share = fmean(turn.has_failed for turn in judged.turns)
    else:
        runs = [run for run in trace.runs if can_be_judged(run)]
        if not runs:
            raise InputError("No request was answered in full with a known time, so there is no speed to judge.")
        each_ms = [waits(as_turn(run), use)[0].total_ms for run in runs]
        judged = _median_replies(runs, each_ms)
        each_ms = [ms + _stated_tail_ms(run, use) for run, ms in zip(runs, each_ms, strict=True)]
        count = count_requests(runs).complete if runs[0].summary else len(runs)
        failed_share = count_requests(trace.runs).failed_pct / 100
    typical = waits(judged, use)
    paces = [run.metrics.tokens_per_s for run in judged.runs if run.metrics.tokens_per_s]
    return Verdict(
        use,
        judged,
        first_ms=fmean(waited.first_ms for waited in typical),
        waited_ms=fmean(waited.total_ms for waited in typical),
        slow_ms=sorted(each_ms)[int(len(each_ms) * (1 - _TAIL))],
        count=count,
        failed_share=failed_share,
        tokens_per_s=median(paces) if paces else None,
        fixes=ranked_fixes(judged, use),
    )


def judge_profile(profile: Profile, use: Use | None = None, prompt_tokens: int | None = None) -> Verdict:
    """For the profile's median reply to a sample question. It needs no tokenizer, and takes milliseconds."""
    use = use or ("voice" if profile.voice else "chat")
    prompt_tokens = profile.usual_prompt_tokens if prompt_tokens is None else prompt_tokens
    typical, slow = (_sample_reply(at_percentile(profile, each), use, prompt_tokens) for each in (50, 95))
    return replace(judge(typical, use), slow_ms=waits(slow, use)[0].total_ms, count=0)


def can_be_judged(run: Run) -> bool:
    return run.status == "complete" and run.metrics.e2e_ms is not None


def _median_replies(runs: list[Run], each_ms: list[float]) -> Trace:
    """Of an even number, the middle two, so that their mean is the median that reports show."""
    in_order = sorted(range(len(runs)), key=each_ms.__getitem__)
    middle = [runs[index] for index in in_order[(len(runs) - 1) // 2 : len(runs) // 2 + 1]]
    return Trace(middle, list(map(turn_of_run, middle)))


def _stated_tail_ms(run: Run, use: Use) -> float:
    """A summary is its median request. Its percentiles tell how much longer the 95th took."""
    metric: Metric = "e2e" if use == "agent" or run.metrics.ttft_ms is None else "ttft"
    if not run.summary or not (spread := run.summary.spread(metric, near=95)):
        return 0
    return run.summary.percentiles_ms[metric][50] * math.expm1(min(spread, 10) * NormalDist().inv_cdf(1 - _TAIL))


def _sample_reply(profile: Profile, use: Use, prompt_tokens: int) -> Trace:
    pieces = APPROXIMATE.split(sample_text("voice" if use == "voice" else "assistant"))
    events = schedule(profile.changed(jitter=0), pieces, prompt_tokens=prompt_tokens, thoughts=sample_thoughts())
    run = Run(origin="emulated", events=events, prompt_tokens=prompt_tokens, model=profile.name)
    trace = as_turn(run)
    if use == "voice" and profile.voice:
        # The stages around the model delay all that is heard alike.
        [turn] = trace.turns
        [span] = turn.spans
        around_ms = profile.voice.total_ms
        span.start_ms, span.end_ms = around_ms, around_ms + span.end_ms
        span.output_ms = around_ms + (span.output_ms or 0)
        turn.total_ms += around_ms
    return trace
