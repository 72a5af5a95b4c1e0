"""Adaptive drafts, on scripted models and given step costs."""

import random

import pytest
from tokenpace.emulator.timing.bursts import bursts, draft_totals
from tokenpace.routing.batching.batcher import Batcher
from tokenpace.routing.batching.request import Request
from tokenpace.routing.batching.step_costs import StepCosts, cost_table
from tokenpace.routing.drafting.drafters import DraftToken
from tokenpace.routing.drafting.planning import MAX_ADAPTIVE_LENGTH, Planner
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.modes.speculative import Speculative
from tokenpace.routing.settings import Generation, ModelPair, Sampling

CHEAP_TO_VERIFY = cost_table([1, 4, 16], [80, 90, 250])


class Oracle:
    """Knows the reply, and is right by the chance that `chance_at` gives for each place."""

    name, model, reads_prompt = "small", None, False

    def __init__(self, reply, chance_at, confidence=None):
        self.reply, self.chance_at, self.confidence = reply, chance_at, confidence
        self.rng = random.Random(0)

    def start(self, request, rng):
        self.request = request
        return self

    def known_confidence(self, draft):
        return None

    def propose(self, draft, small_output):
        at = self.request.tokens_written + len(draft)
        right = self.rng.random() < self.chance_at(at)
        return DraftToken(self.reply[at] if right else self.reply[at] ^ 1, self.confidence or self.chance_at(at))

    def observe(self, hidden):
        pass


@pytest.fixture(scope="module")
def speculate(tiny_pair):
    sampling = Sampling(max_tokens=300, ignore_eos=True)
    prepared = Engine.shared(Generation(mode="large", models=ModelPair(large=tiny_pair[1], large_precision="fp32")))
    reply = [event.token_ids[0] for event in prepared.start("Hi", sampling).result().events if event.tokens]

    def run(chance_at, confidence=None, verify_ms=CHEAP_TO_VERIFY, guess_ms=10):
        costs, engine = StepCosts(verify_ms, {"small": guess_ms}), Batcher()
        policy = Speculative(prepared.policy.model, [Oracle(reply, chance_at, confidence)], costs)
        engine.add(Request(prepared.encode("Hi"), policy, sampling))
        while not (finished := [update.run for update in engine.step() if update.run]):
            pass
        steps = bursts(finished[0])
        took_ms = sum(costs.batch_ms(step.drafted + 1) + guess_ms * step.events[0].small_steps for step in steps)
        return finished[0], 299 * verify_ms[0] / took_ms

    return run


def test_a_sure_drafter_gets_long_drafts(speculate):
    run, speed_up = speculate(lambda at: 1)
    assert max(step.drafted for step in bursts(run)) == MAX_ADAPTIVE_LENGTH
    assert speed_up > 3


def test_a_draft_stops_where_confidence_falls(speculate):
    run, _ = speculate(lambda at: 0.01 if at % 6 == 0 else 1, verify_ms=cost_table([1, 16], [80, 260]))
    assert {step.drafted for step in bursts(run)[:-1]} == {5}


def test_drafting_stops_when_a_confident_drafter_is_always_wrong(speculate):
    run, speed_up = speculate(lambda at: 0, confidence=0.9)
    assert sum(not step.events[0].small_steps for step in bursts(run)) > 150
    assert speed_up > 0.93


def test_drafting_resumes_when_the_text_gets_easy(speculate):
    run, _ = speculate(lambda at: at > 100, confidence=0.9)
    assert min(step.accepted for step in bursts(run)[-6:-1]) > 4


def test_nothing_is_drafted_where_a_wide_step_is_no_cheaper_or_the_drafter_is_slow(speculate):
    assert not draft_totals([speculate(lambda at: 0.9, verify_ms=cost_table([1, 16], [80, 1280]))[0]]).drafted
    assert speculate(lambda at: 0.9, guess_ms=80)[1] == 1


def small_model_drafts(unread, tokens_left, copied_tokens=0, plain_tokens=0, batch_size=1, verify_ms=CHEAP_TO_VERIFY):
    """After a reply has had some tokens from n-grams, and some with no draft."""
    planner = Planner(StepCosts(verify_ms, {"small": 10}, read_ms=2))
    guess = DraftToken(0, 0.99, drafter="ngram")
    for draft in [[guess]] * (copied_tokens // 2) + [[]] * plain_tokens:
        planner.begin_step()
        assert all(planner.keeps(token, token.confidence) for token in draft)
        planner.end_step(draft, len(draft))
    planner.begin_step(0, batch_size, unread, tokens_left, copied_tokens + plain_tokens)
    return planner.gain("small", None) > 0


def test_a_long_prompt_is_read_only_with_time_that_the_reply_has_saved():
    assert small_model_drafts(50, 10)
    assert not small_model_drafts(1000, 500)
    assert not small_model_drafts(1000, 500, plain_tokens=100), "if the reply ended now, it would have lost 2 s"
    assert small_model_drafts(1000, 500, copied_tokens=60, plain_tokens=40)
    assert not small_model_drafts(1000, 10, copied_tokens=60, plain_tokens=40), "too few tokens are left to pay"


def test_a_thin_gain_does_not_risk_even_a_short_prompt():
    dear = cost_table([1, 2, 4, 16], [44, 58, 84, 245])
    assert small_model_drafts(1, 500, verify_ms=dear)
    assert not small_model_drafts(50, 500, plain_tokens=20, verify_ms=dear)


def test_no_gain_risks_more_than_two_steps_on_reading_the_prompt():
    free = cost_table([1, 16], [80, 80])
    assert small_model_drafts(80, 500, verify_ms=free)
    assert not small_model_drafts(81, 500, verify_ms=free)


def test_a_guess_must_be_surer_after_a_long_text():
    def is_worth_a_row(confidence, context_tokens):
        planner = Planner(StepCosts(cost_table([1, 2, 16], [40, 40, 120]), {}, context_share=0.4))
        planner.begin_step(context_tokens)
        return planner.gain("ngram", confidence) > 0

    assert is_worth_a_row(0.4, 50)
    assert not is_worth_a_row(0.4, 2000)
    assert is_worth_a_row(0.9, 2000)


def test_a_full_batch_drafts_nothing():
    assert not small_model_drafts(1, 500, batch_size=16)


def test_costs_never_fall_and_go_on_past_the_table():
    assert cost_table([1, 2, 4], [10, 9, 20]) == [10, 10, 15, 20]
    assert StepCosts([10, 10, 15, 20], {}).batch_ms(6) == 30
