import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tokenpace.emulator.errors import InputError, OfflineError
from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.progress import ignore_progress
from tokenpace.routing.checkpoints.checkpoint import open_checkpoint
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.onnx_convert import activations
from tokenpace.routing.onnx_convert.cache import ensure_converted, folder_for_this_machine
from tokenpace.routing.settings import SMALL_MODEL, ModelSpec

from tests import tiny

DIES_MIDWAY = """
import os, sys
from tokenpace.routing.checkpoints.checkpoint import open_checkpoint
from tokenpace.routing.onnx_convert.cache import ensure_converted
is_midway = lambda progress: "Converting" in progress.stage and progress.fraction
ensure_converted(open_checkpoint(sys.argv[1]), "int8", lambda progress: is_midway(progress) and os._exit(9))
"""


@pytest.fixture
def checkpoint(tmp_path):
    return open_checkpoint(str(tiny.save_model(tmp_path / "model")))


def test_a_killed_conversion_is_redone(checkpoint):
    assert subprocess.run([sys.executable, "-c", DIES_MIDWAY, checkpoint.name]).returncode == 9
    folder = folder_for_this_machine(checkpoint, "int8")
    assert not folder.exists()
    assert load_model(ModelSpec(name=checkpoint.name)).identity == folder.name
    assert not list(folder.parent.glob(f"{folder.name}.partial"))


def test_concurrent_callers_convert_once(checkpoint):
    stages = []
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: ensure_converted(checkpoint, "int8", stages.append), range(4)))
    assert len(folders) == 1
    assert [progress.fraction for progress in stages if "Converting" in progress.stage].count(0) == 1


def test_shipped_activations_are_those_of_the_sample_and_spare_running_it(checkpoint, tmp_path, monkeypatch):
    assert activations.activations_of(open_checkpoint(SMALL_MODEL), pytest.fail)["29.down"].size.shape == (1536,)
    monkeypatch.setattr(
        activations, "asset_path", lambda folder, name: tmp_path / name if "-" in name else asset_path(folder, name)
    )
    observed = activations.activations_of(checkpoint, ignore_progress)
    activations.ship_activations(checkpoint, ignore_progress)
    shipped = activations.activations_of(checkpoint, pytest.fail)
    assert shipped.keys() == observed.keys()
    for name, typical in observed.items():
        assert np.array(shipped[name]) == pytest.approx(np.array(typical), rel=1e-3, abs=1e-6)


def test_changed_weights_are_converted_anew(checkpoint):
    before = ensure_converted(checkpoint, "fp32", ignore_progress)
    tiny.save_model(checkpoint.folder, seed=5)
    assert ensure_converted(checkpoint, "fp32", ignore_progress) != before


def test_damaged_weights_are_named(checkpoint):
    weights = checkpoint.folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        ensure_converted(checkpoint, "int8", ignore_progress)


def test_a_model_that_another_program_cached_opens_offline(tmp_path, monkeypatch):
    repo, commit = tmp_path / "models--owner--tiny", "0" * 40
    tiny.save_model(repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert load_model(ModelSpec(name="owner/tiny")).name == "owner/tiny"
    with pytest.raises(OfflineError):
        open_checkpoint("owner/absent")
