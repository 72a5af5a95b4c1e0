"""Draft heads: EAGLE's layout against transformers' own layer, and ours against its training module."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.progress import ignore_progress
from tokenpace.emulator.timing.bursts import draft_totals
from tokenpace.routing.drafting.choosing import find_head
from tokenpace.routing.drafting.head import load_head
from tokenpace.routing.drafting.head_file import HeadCard, open_head, save_head
from tokenpace.routing.engine.engine import Engine, shared_models
from tokenpace.routing.settings import LARGE_MODEL, Drafting, Generation, HeadTraining, ModelPair, Sampling
from tokenpace.routing.training.head_module import layer_config
from tokenpace.routing.training.head_training import fit_head
from tokenpace.routing.training.labelling import label_prompts

from tests import tiny
from tests.conftest import ROOT

TOKEN_IDS = [5, 9, 200, 7, 31]
HIDDEN = np.random.default_rng(0).normal(size=(5, 64)).astype(np.float32)


@pytest.fixture(scope="module")
def models(tiny_pair):
    return ModelPair(large=tiny_pair[1], large_precision="fp32")


@pytest.fixture(scope="module")
def large(models):
    return shared_models.get(models.spec("large"))


@pytest.fixture(scope="module")
def tables(models):
    weights = load_file(f"{models.large}/model.safetensors")
    return [weights[name][: tiny.VOCABULARY] for name in ("model.embed_tokens.weight", "lm_head.weight")]


def in_two_feeds(head):
    return head.read(head.read(head.empty, TOKEN_IDS[:3], HIDDEN[:3]), TOKEN_IDS[3:], HIDDEN[3:])


@pytest.mark.parametrize(("filename", "bias"), [("model.safetensors", True), ("pytorch_model.bin", False)])
def test_an_eagle_checkpoint_computes_what_transformers_layer_does(large, tables, tmp_path, filename, bias):
    tiny.save_eagle_head(tmp_path, filename, bias)
    network = tiny.eagle_network(bias)
    with torch.no_grad():
        inputs = network.fc(torch.cat([tables[0][TOKEN_IDS], torch.from_numpy(HIDDEN)], -1))
        wanted = network(inputs_embeds=inputs[None]).last_hidden_state[0, -1]
    head = load_head(open_head(tmp_path), large, ignore_progress)
    assert head.reads_prompt
    np.testing.assert_allclose(in_two_feeds(head).hidden[0], wanted, atol=2e-3)
    np.testing.assert_allclose(in_two_feeds(head).logits, tables[1] @ wanted, atol=1e-2)


def test_a_head_is_given_each_token_with_the_state_that_picked_it(models, large, tmp_path, monkeypatch):
    from tokenpace.routing.backends.interface import Feed
    from tokenpace.routing.drafting.head import HeadDrafter

    drafting, reads, read = Drafting(head=str(tiny.save_eagle_head(tmp_path)), length=1), [], HeadDrafter.read
    prepared = Engine.shared(Generation(mode="speculative", models=models, drafting=drafting))
    monkeypatch.setattr(HeadDrafter, "read", lambda *given: (reads.append(given[2:]), read(*given))[1])
    prompt = prepared.encode("a prompt of several feeds " * 8)
    run = prepared.start(prompt, Sampling(max_tokens=12)).result()
    text = prompt + [token for event in run.events for token in event.token_ids or ()]
    token_ids, hidden = (np.concatenate(column) for column in zip(*reads, strict=True))
    assert token_ids.tolist() == text[1 : len(token_ids) + 1] and len(token_ids) > len(prompt) + 5
    sequence = large.backend.open()
    [wanted] = large.backend.forward([Feed(sequence, text[: len(hidden)], len(hidden))])
    large.backend.close(sequence)
    np.testing.assert_allclose(hidden, wanted.hidden, atol=1e-3)


class Interrupted(Exception):
    pass


def test_training_resumes_and_its_file_computes_what_was_trained(models, large, tables, tmp_path):
    replies = label_prompts(None, large, [[1, number] for number in range(12)], 20, ignore_progress)
    arguments = (replies, *(table.numpy() for table in tables), HeadTraining(epochs=4, width=32, draft_tokens=100))
    whole, held_out = fit_head(*arguments, tmp_path / "whole", ignore_progress)

    def interrupt(progress):
        if progress.fraction >= 0.5:
            raise Interrupted

    with pytest.raises(Interrupted):
        fit_head(*arguments, tmp_path / "part", interrupt)
    seen = []
    resumed, _ = fit_head(*arguments, tmp_path / "part", seen.append)
    assert [progress.fraction for progress in seen] == [0, 0.5, 0.75]
    np.testing.assert_array_equal(resumed.export()["fc.weight"], whole.export()["fc.weight"])

    card = HeadCard(large=models.large, large_precision="fp32", config=layer_config(32), data={}, held_out=held_out)
    save_head(whole.export(), card, tmp_path / "head.safetensors")
    got = in_two_feeds(load_head(open_head(tmp_path / "head.safetensors"), large, ignore_progress))
    with torch.no_grad():
        state = whole(torch.tensor([TOKEN_IDS]), torch.from_numpy(HIDDEN)[None])[0, -1]
    np.testing.assert_allclose(got.hidden[0], whole.widen(state), atol=0.01)
    np.testing.assert_allclose(got.logits[whole.token_ids], whole.logits(state), atol=0.02)
    assert np.isfinite(got.logits).sum() == 100


def test_a_trained_head_drafts_what_it_learnt_and_serves_only_its_model(cli, models, tiny_pair, tmp_path):
    (tmp_path / "prompts.txt").write_text("\n".join(f"Question {number}" for number in range(20)))
    flags = ("--large", models.large, "--precision", "fp32", "--max-tokens", 24)
    path = tmp_path / "head.safetensors"
    trained = cli("head", "train", "--prompts", tmp_path / "prompts.txt", "--epochs", 80, "--out", path, *flags)
    assert (trained.status, open_head(path).card.data["written_by"]) == (0, "the large model")
    drafting, sampling = Drafting(head=str(path), length=2), Sampling(max_tokens=24)
    generation = Generation(mode="speculative", models=models, drafting=drafting, sampling=sampling)
    runs = [Engine.shared(generation).start(f"Question {number}").result() for number in range(8)]
    assert draft_totals(runs).tokens_per_step > 1.3
    with pytest.raises(InputError, match="was trained for"):
        find_head(drafting, tiny_pair[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fc.weight": torch.zeros(64, 64)}, r"fc.weight is \[64, 64\], and this large model needs \[64, 128\]"),
        ({"layers.0.mlp.down_proj.weight": None}, "down_proj.weight is missing"),
        ({"midlayer.mlp.up_proj.weight": torch.zeros(1)}, "EAGLE-3"),
        ({"fc.weight": print}, "not a file of plain tensors"),
    ],
)
def test_a_wrong_head_is_named(large, tmp_path, change, message):
    path = tiny.save_eagle_head(tmp_path, "pytorch_model.bin") / "pytorch_model.bin"
    torch.save({name: each for name, each in (torch.load(path) | change).items() if each is not None}, path)
    with pytest.raises(InputError, match=message):
        load_head(open_head(path), large, ignore_progress)


def test_the_default_large_model_ships_a_head_within_25_mb():
    assert find_head(Drafting(draft="eagle"), LARGE_MODEL).path.stat().st_size < 25_000_000


def test_a_version_1_head_drafts_as_it_did(large):
    head = load_head(open_head(ROOT / "tests" / "formats" / "head-v1.safetensors"), large, ignore_progress)
    assert in_two_feeds(head).hidden[0, :3] == pytest.approx([-0.1643, -0.3397, -0.4840], abs=1e-3)
