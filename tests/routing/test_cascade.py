"""The cascade's dial, on tiny random models in fp32."""

import random

import numpy as np
import pytest
from tokenpace.routing.drafting.drafters import DraftToken
from tokenpace.routing.drafting.verify import verify
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.settings import Generation, ModelPair, Sampling

from tests import tiny
from tests.tiny import ids
from tokenpace.jobs.compare import generation_of


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    root = tmp_path_factory.mktemp("alike")
    small, large = tiny.save_model(root / "small", seed=2, noise=0.015), tiny.save_model(root / "large", seed=2)
    base = Generation().with_options(
        small=str(small), large=str(large), precision="fp32", max_tokens=80, ignore_eos=True
    )

    def run(on_update=None, **options):
        return Engine.shared(base.with_options(**options)).start("Hello", on_update=on_update).result()

    return run


@pytest.fixture(autouse=True)
def long_drafts(monkeypatch):
    """A random model is never sure of a token, and would be checked after each one."""
    monkeypatch.setattr("tokenpace.emulator.timing.cascade_rule._CHECK_BELOW", 1e-4)


def test_the_dial_runs_from_the_small_models_text_through_routing_to_the_large_models(write):
    assert ids(write(quality=0)) == ids(write(mode="small")) != ids(write(mode="large")) == ids(write(quality=1))
    assert ids(write(quality=0.5)) == ids(write(share=0.2))
    assert [write(quality=quality).mode for quality in (0.5, 0.6)] == ["routed", "cascade"]


def test_leniency_keeps_more_of_the_small_models_text_and_nothing_sent_is_taken_back(write):
    updates = []
    lenient, strict = write(updates.append, quality=0.55), write(quality=1)
    assert [event for update in updates for event in update.events] == lenient.events
    assert any(event.rejected_token_ids for event in strict.events)
    assert len(lenient.calls_to("large")) < len(strict.calls_to("large"))


def test_only_a_grave_miss_is_taken_back_but_the_last_token_is_judged_strictly():
    logits = np.log(np.tile([0.6, 0.3, 0.1], (4, 1)))

    def judged(*token_ids):
        return verify([DraftToken(each, 1) for each in token_ids], logits, Sampling(), [0], random.Random(0), 0.25)

    assert [judged(1, 1, 0), judged(1, 2, 0), judged(1, 1, 1)] == [(3, 0), (1, 0), (2, 0)]


@pytest.mark.parametrize("options", [{"quality": 0.7}, {"quality": 0.3}, {"mode": "large"}, {"draft": "ngram"}])
def test_a_stored_run_names_the_settings_that_repeat_it(write, options):
    run = write(**options)
    again = Engine.shared(generation_of(run, ModelPair())).start("Hello", Sampling(max_tokens=80, ignore_eos=True))
    assert (ids(again.result()), again.result().mode, again.result().model) == (ids(run), run.mode, run.model)
