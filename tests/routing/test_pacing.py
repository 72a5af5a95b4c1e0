"""Routing to a pace, on scripted models and a virtual clock."""

import random
from statistics import fmean

import pytest
from tokenpace.routing.batching.batcher import Batcher
from tokenpace.routing.batching.request import Request
from tokenpace.routing.batching.step_costs import StepCosts
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.checkpoints.tokenizer import ModelTokenizer
from tokenpace.routing.loading.model import Model
from tokenpace.routing.modes.routed import Routed
from tokenpace.routing.router.pacing import PaceTarget
from tokenpace.routing.settings import Sampling

import tokenpace
from tests import tiny

LARGE_MS = [50 + 6 * more for more in range(16)]


class Large(tiny.ScriptedBackend):
    max_feed_tokens = 128
    slowdown = 1

    def forward(self, feeds):
        self.step_ms = self.slowdown * StepCosts(LARGE_MS, {}).batch_ms(len(feeds[0].token_ids))
        return super().forward(feeds)


@pytest.fixture(scope="module")
def paced(tmp_path_factory):
    tokenizer = ModelTokenizer(Checkpoint("tiny", tiny.save_tokenizer(tmp_path_factory.mktemp("tokenizer")), None))
    text = [tokenizer.encode("Q" * 30 + "x" * 200)]

    def run(tokens_per_s, tokens, slowdown=1):
        clock, rng, batcher = tiny.VirtualClock(), random.Random(tokens), Batcher()
        small = Model("small", "fp32", tokenizer, tiny.ScriptedBackend(text, clock, step_ms=7))
        large = Model("large", "fp32", tokenizer, Large(text, clock))
        large.backend.slowdown = slowdown
        target = PaceTarget(tokens_per_s, [0, 1], 7, StepCosts(LARGE_MS, {}))
        policy = Routed(small, large, lambda logits, hidden: rng.random(), target)
        settings = {"target_tps": tokens_per_s}
        batcher.add(Request(text[0][:31], policy, Sampling(max_tokens=tokens), clock=clock, settings=settings))
        while not (runs := [update.run for update in batcher.step() if update.run]):
            pass
        return runs[0]

    return run


@pytest.mark.parametrize("slowdown", [1, 1.3])
@pytest.mark.parametrize("tokens_per_s", [24, 32, 40, 50])
def test_replies_of_any_length_hold_the_pace_even_if_the_machine_has_slowed(paced, tokens_per_s, slowdown):
    events = paced(tokens_per_s, 200, slowdown).events
    paces = [tokenpace.Run(events=events[:tokens]).metrics.tokens_per_s for tokens in range(32, 150)]
    assert fmean(abs(pace / tokens_per_s - 1) <= 0.1 for pace in paces) >= 0.9


@pytest.mark.parametrize("tokens_per_s", [50, 70, 100])
def test_a_reply_that_reaches_its_token_limit_ends_on_pace_even_where_calls_are_too_long_to_hold_it(
    paced, tokens_per_s
):
    assert paced(tokens_per_s, 64).metrics.tokens_per_s == pytest.approx(tokens_per_s, rel=0.07)


def test_slack_goes_to_doubted_tokens_and_never_to_waiting(paced):
    run = paced(32, 200)
    escalated, kept = ([event.score for event in run.events if event.escalated == side] for side in (True, False))
    assert fmean(escalated) < 0.3 < 0.55 < fmean(kept)
    assert sum(call.ms for call in run.calls) == pytest.approx(run.metrics.e2e_ms)
    assert not run.notes


@pytest.mark.parametrize(
    ("tokens_per_s", "escalated", "said"),
    [
        (5, 40, "faster than the 5 that was asked for. So slow"),
        (500, 1, "slower than the 500 that was asked for. So fast"),
    ],
)
def test_a_missed_pace_says_whether_the_reply_was_too_fast_or_too_slow(paced, tokens_per_s, escalated, said):
    run = paced(tokens_per_s, 40)
    [note] = run.notes
    assert (run.escalated_tokens(), said in note) == (escalated, True)


def test_a_pace_that_was_held_gets_no_warning_even_at_the_edge_of_what_routing_can_do(paced):
    run = paced(17, 40)
    assert (run.metrics.tokens_per_s, run.notes) == (pytest.approx(17, rel=0.1), [])


def test_the_engine_the_command_and_the_server_take_a_pace(cli, tiny_pair):
    small, large = tiny_pair
    [run] = tokenpace.Engine(small, large=large, target_tps=1).generate(["Hi"], Sampling(max_tokens=9, ignore_eos=True))
    assert (run.mode, run.escalated_tokens(), run.settings["target_tps"]) == ("routed", 9, 1)
    shown = cli("generate", "Hi", "--small", small, "--large", large, "--target-tps", 1, "--max-tokens", 4)
    assert (shown.status, "out of reach" in shown.err, "Pace asked for" in shown.err) == (0, True, True)
    assert "only one of" in cli("generate", "Hi", "--target-tps", 9, "--share", 0.2).err
    assert "Only routing can hold a pace" in cli("serve", "--mode", "large", "--target-tps", 9).err
    with tokenpace.mock_server(small=small, large=large, target_tps=1) as server:
        greedy = ("--extra-body", '{"temperature": 0}')  # Sampled, a random model sometimes writes no text.
        [served] = cli(
            "measure", server.url, "--model", "m", "--prompt", "Hi", "--max-tokens", 4, *greedy, "--json"
        ).runs
    assert served["status"] == "complete"
