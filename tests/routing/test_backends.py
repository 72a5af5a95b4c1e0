import json

import numpy as np
import pytest
import torch
from tokenpace.emulator.errors import InputError
from tokenpace.routing.backends.interface import Feed
from tokenpace.routing.backends.onnx_backend import OnnxBackend
from tokenpace.routing.backends.torch_backend import TorchBackend
from tokenpace.routing.backends.torch_packed import PackedTorchBackend
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.onnx_convert.kernels import KERNELS, choose_kernel, kernel_costs_ms
from tokenpace.routing.onnx_convert.quantize import in_columns
from tokenpace.routing.onnx_convert.weights import Weights
from tokenpace.routing.settings import ModelSpec
from transformers import AutoModelForCausalLM

from tests import tiny

TOKENS = np.random.default_rng(0).integers(0, 256, 90).tolist()
SCALED = {"rope_theta": 10_000.0, "factor": 4.0, "original_max_position_embeddings": 128}
ARCHITECTURES = {
    "llama": {},
    "llama, tied, bfloat16, sharded": {"tie_word_embeddings": True, "dtype": "bfloat16", "shard": "50KB"},
    "llama, biases, float16": {"attention_bias": True, "mlp_bias": True, "dtype": "float16"},
    "llama, own head size": {"head_dim": 32, "num_key_value_heads": 4},
    "llama, linear RoPE": {"rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 3.0}},
    "llama, llama3 RoPE": {
        "rope_parameters": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}
    },
    "mistral": {"sliding_window": None},
    "mistral, sliding window": {"sliding_window": 12},
    "qwen2, YaRN": {"rope_parameters": {"rope_type": "yarn", **SCALED}, "tie_word_embeddings": True},
    "qwen2, one sliding layer": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    "qwen3": {"head_dim": 32},
    "qwen3, biases": {"attention_bias": True},
}


def reference(folder, tokens=TOKENS):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        result = model(torch.tensor([tokens]), output_hidden_states=True)
    return result.logits[0].numpy(), result.hidden_states[-1][0].numpy()


def in_chunks(backend, sizes=(40, 1, 1, 7, 1, 40)):
    sequence, outputs, start = backend.open(), [], 0
    for size in sizes:
        outputs += backend.forward([Feed(sequence, TOKENS[start : start + size], rows=size)])
        start += size
    backend.close(sequence)
    return [np.concatenate(column) for column in zip(*outputs, strict=True)]


def backend_of(folder, precision="fp32", **options):
    return load_model(ModelSpec(name=str(folder), precision=precision, **options)).backend


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_converted_models_match_transformers(tmp_path, name):
    folder = tiny.save_model(tmp_path, name.partition(",")[0], **ARCHITECTURES[name])
    logits, hidden = reference(folder)
    backend = backend_of(folder)
    assert isinstance(backend, OnnxBackend)
    ours = in_chunks(backend)
    np.testing.assert_allclose(ours[0], logits, atol=1e-3)
    np.testing.assert_allclose(ours[1], hidden, atol=1e-3)
    # Balancing rescales most weights, so a slip in it shows as far more than rounding error.
    assert np.linalg.norm(in_chunks(backend_of(folder, "int8"))[0] - logits) < 0.08 * np.linalg.norm(logits)


@pytest.mark.parametrize("kernel", KERNELS)
def test_int4_is_close_and_worse_than_int8_with_either_kernel(tmp_path, monkeypatch, kernel):
    monkeypatch.setattr("tokenpace.routing.onnx_convert.cache.fastest_kernel", lambda: kernel)
    folder = tiny.save_model(tmp_path, num_hidden_layers=1, hidden_size=128, intermediate_size=192)
    logits, _ = reference(folder)
    int8, int4 = (np.linalg.norm(in_chunks(backend_of(folder, kind))[0] - logits) for kind in ("int8", "int4"))
    assert int8 < int4 / 3 < 0.2 * np.linalg.norm(logits)


def test_layers_that_are_read_into_the_memory_of_earlier_ones_are_their_own(tmp_path):
    folder = tiny.save_model(tmp_path, "qwen2", num_hidden_layers=5, dtype="bfloat16")
    np.testing.assert_allclose(in_chunks(backend_of(folder))[0], reference(folder)[0], atol=1e-3)


def test_the_less_exact_kernel_is_chosen_only_where_it_is_far_faster():
    with_vnni = {"blocks": [0.037, 0.076, 0.128], "columns": [0.044, 0.049, 0.074]}
    without = {"blocks": [0.046, 0.128, 0.243], "columns": [0.029, 0.058, 0.1]}
    assert [choose_kernel(with_vnni), choose_kernel(without)] == ["blocks", "columns"]
    assert all(0 < ms < np.inf for costs_ms in kernel_costs_ms().values() for ms in costs_ms)


def test_weights_in_columns_cannot_overflow_a_processor_without_vnni():
    weight = np.random.default_rng(0).standard_normal((64, 33), np.float32) + 2
    levels, scales, _ = in_columns(weight, np.zeros(33, np.float32))
    assert np.abs(levels[:-1:2].astype(int) + levels[1::2]).max() * 255 < 2**15
    assert (np.abs(levels * scales - weight.T) <= 0.501 * scales).all()


def test_int4_gives_its_likeliest_tokens_exact_logits_and_takes_a_feed_with_no_rows(tmp_path):
    backend = backend_of(tiny.save_model(tmp_path), precision="int4")
    sequence = backend.open()
    backend.forward([Feed(sequence, TOKENS[:40], rows=0)])
    [(logits, hidden)] = backend.forward([Feed(sequence, TOKENS[40:43], rows=3)])
    exact = hidden @ Weights([tmp_path / "model.safetensors"]).joined("lm_head.weight").T
    assert np.sort(logits)[:, -20:] == pytest.approx(np.sort(exact)[:, -20:], abs=0.01)
    assert abs(logits - exact).max() > 0.1


def test_an_older_config_spells_rope_scaling_differently(tmp_path):
    folder = tiny.save_model(tmp_path, **ARCHITECTURES["llama, linear RoPE"])
    logits, _ = reference(folder)
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    config |= {"rope_theta": 500.0, "rope_scaling": {"type": "linear", "factor": 3.0}}
    (folder / "config.json").write_text(json.dumps(config))
    np.testing.assert_allclose(in_chunks(backend_of(folder))[0], logits, atol=1e-3)


@pytest.fixture(scope="module", params=["llama", "gpt2", "gemma2"])
def either(request, tmp_path_factory):
    options = {"sliding_window": 8} if request.param == "gemma2" else {}
    folder = tiny.save_model(tmp_path_factory.mktemp("model"), request.param, **options)
    backend = backend_of(folder, context_tokens=90)
    assert isinstance(
        backend, {"llama": OnnxBackend, "gpt2": PackedTorchBackend, "gemma2": TorchBackend}[request.param]
    )
    return backend, reference(folder)[0], folder


def test_a_ragged_batch_gives_each_sequence_what_it_gets_alone(either):
    backend, logits, _ = either
    full, idle, empty, fresh, wide = (backend.open() for _ in range(5))
    backend.forward([Feed(full, TOKENS[:89], rows=0), Feed(idle, TOKENS[:5], rows=0)])
    outputs = backend.forward([Feed(fresh, TOKENS[:16], rows=2), Feed(wide, TOKENS[:50]), Feed(full, TOKENS[89:])])
    outputs += backend.forward([Feed(idle, TOKENS[5:6]), Feed(empty, TOKENS[:1])])
    np.testing.assert_allclose(np.concatenate([o.logits for o in outputs]), logits[[14, 15, 49, 89, 5, 0]], atol=1e-3)
    for sequence in (full, idle, empty, fresh, wide):
        backend.close(sequence)


def test_rewinding_forgets(either):
    backend, logits, _ = either
    sequence = backend.open()
    backend.forward([Feed(sequence, [*TOKENS[:20], 1, 2, 3])])
    backend.rewind(sequence, 20)
    np.testing.assert_allclose(backend.forward([Feed(sequence, TOKENS[20:22])])[0].logits[0], logits[21], atol=1e-3)


def test_embeddings_can_stand_in_for_tokens(either):
    backend, logits, folder = either
    table = AutoModelForCausalLM.from_pretrained(folder).get_input_embeddings()
    vector = table(torch.tensor(TOKENS[1])).detach().numpy()
    [output] = backend.forward([Feed(backend.open(), [TOKENS[0], 0, TOKENS[2]], embeddings={1: vector})])
    np.testing.assert_allclose(output.logits[0], logits[2], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "cuda:99"}, "no device cuda:99"), ({"provider": "Imaginary"}, "no provider Imaginary; it has .*CPU")],
)
def test_a_missing_device_or_provider_gets_a_message(tiny_pair, options, message):
    with pytest.raises(InputError, match=message):
        backend_of(tiny_pair[0], **options)


def test_a_mistral_config_with_layer_types_slides_only_where_it_says(tmp_path):
    folder = tiny.save_model(tmp_path, "mistral", sliding_window=12)
    every_layer_slides, _ = reference(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"layer_types": ["full_attention", "sliding_attention"]}))
    logits, _ = reference(folder)
    assert abs(logits - every_layer_slides).max() > 0.1
    np.testing.assert_allclose(in_chunks(backend_of(folder))[0], logits, atol=1e-3)


def test_a_whole_weights_file_wins_over_a_stale_index(tmp_path):
    folder = tiny.save_model(tmp_path)
    index = {"weight_map": {"lm_head.weight": "model-00001-of-00002.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    np.testing.assert_allclose(in_chunks(backend_of(folder))[0], reference(folder)[0], atol=1e-3)
