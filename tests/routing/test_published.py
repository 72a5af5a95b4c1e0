"""A machine with the owner's converted models needs neither the original weights nor a conversion."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.files import hub
from tokenpace.routing.checkpoints.checkpoint import open_checkpoint
from tokenpace.routing.drafting.head_file import open_head
from tokenpace.routing.loading.selection import download_bytes, load_model
from tokenpace.routing.onnx_convert import cache, published
from tokenpace.routing.settings import ModelSpec

from tests.conftest import ROOT

COMMIT = "0123456789abcdef" * 2 + "01234567"
SPEC = ModelSpec(name="owner/small", precision="int8")


def preload(repo_id, folder):
    """Lays a folder's files out as a Space's build does, in the Hub's cache."""
    repository = hub.cache_folder(repo_id)
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    (repository / "blobs").mkdir()
    for number, path in enumerate(each for each in folder.rglob("*") if each.is_file()):
        blob = Path(shutil.copy(path, repository / "blobs" / str(number)))
        link = repository / "snapshots" / COMMIT / path.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(blob)
    return repository / "snapshots" / COMMIT


@pytest.fixture
def exported(tiny_pair, cli, tmp_path, monkeypatch):
    """The owner converts and exports. What is left is a new machine, offline, with the model's description alone."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("TOKENPACE_CACHE", str(tmp_path / "owner"))
    snapshot = preload(SPEC.name, Path(tiny_pair[0]))
    folder = cache.ensure_converted(open_checkpoint(SPEC.name), "int8", lambda progress: None)
    for stale in (f"{folder.name}.partial", "small-0123456789ab-int8-v1"):
        folder.with_name(stale).mkdir()
    cli("cache", "export", tmp_path / "exported")
    assert sorted(path.name for path in (tmp_path / "exported").iterdir()) == ["converted.json", folder.name]
    (snapshot / "model.safetensors").unlink()
    monkeypatch.setenv("TOKENPACE_CACHE", str(tmp_path / "space"))
    published._find.cache_clear()
    published._find_or_warn.cache_clear()
    return tmp_path / "exported" / folder.name


@pytest.mark.parametrize("on_the_hub", [False, True])
def test_a_model_loads_with_no_weights_and_no_network(exported, monkeypatch, on_the_hub):
    if on_the_hub:
        preload("owner/converted", exported.parent)
    monkeypatch.setenv("TOKENPACE_CONVERTED", "owner/converted" if on_the_hub else str(exported.parent))
    assert download_bytes(SPEC) == 0
    assert load_model(SPEC).identity == exported.name
    [taken] = cache.current_conversions()
    assert (taken / "weights.bin").read_bytes() == (exported / "weights.bin").read_bytes()


def test_what_was_not_preloaded_is_downloaded_from_the_indexs_commit(exported, monkeypatch):
    snapshot = preload("owner/converted", exported.parent)
    (snapshot / exported.name / "weights.bin").unlink()
    monkeypatch.setenv("TOKENPACE_CONVERTED", "owner/converted")
    checkpoint = open_checkpoint(SPEC.name)
    asked = []

    def download(repo_id, filename, revision, on_bytes):
        asked.append((repo_id, filename, revision))
        shutil.copy(exported.parent / filename, snapshot / filename)

    monkeypatch.setattr(hub, "download", download)
    assert cache.bytes_to_download(checkpoint, "int8") == (exported / "weights.bin").stat().st_size
    cache.ensure_converted(checkpoint, "int8", lambda progress: None)
    assert asked == [("owner/converted", f"{exported.name}/weights.bin", COMMIT)]


def test_a_file_that_is_cut_short_is_refused_and_a_missing_model_is_warned_of(exported, monkeypatch, caplog):
    monkeypatch.setenv("TOKENPACE_CONVERTED", str(exported.parent))
    (exported / "weights.bin").write_bytes(b"half")
    with pytest.raises(TokenpaceError, match=r"weights\.bin in .* is missing or not whole"):
        load_model(SPEC)
    assert not cache.current_conversions()
    assert published.find_published("another") is None
    assert "has no another, so it is converted here" in caplog.text


def test_an_index_of_version_1_opens(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests" / "formats" / "converted-v1.json", tmp_path / "converted.json")
    monkeypatch.setenv("TOKENPACE_CONVERTED", str(tmp_path))
    sizes = published.find_published("small-0123456789ab-int8-v4").sizes
    assert {path.name: size for path, size in sizes.items()} == {
        "embeddings.npy": 128,
        "model.onnx": 64,
        "weights.bin": 256,
    }


def test_a_draft_head_has_the_same_name_on_another_machine(tmp_path):
    head = ROOT / "tests" / "formats" / "head-v1.safetensors"
    assert open_head(Path(shutil.copy(head, tmp_path))).fingerprint() == open_head(head).fingerprint()
