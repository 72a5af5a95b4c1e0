"""A model's files, on the Hub or in a folder. Weights are fetched only when asked for."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenpace.emulator.errors import InputError, OfflineError
from tokenpace.emulator.files import hub
from tokenpace.emulator.files.cache import cache_path, digest, files_digest, write_cached
from tokenpace.emulator.files.reading import parse_json, read_text
from tokenpace.emulator.progress import OnProgress

_WEIGHTS = "model.safetensors"
_WEIGHTS_INDEX = "model.safetensors.index.json"
_DESCRIPTION_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    _WEIGHTS_INDEX,
)
_OLDER_TOKENIZER_FILES = ("tokenizer.model", "vocab.json", "merges.txt")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    revision: str | None
    """The Hub commit, or None for a local folder."""

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read_json("config.json")

    @property
    def text_config(self) -> dict[str, Any]:
        """A model that also reads pictures describes its language model apart."""
        return self.config.get("text_config") or self.config

    def read_json(self, filename: str) -> dict[str, Any]:
        path = self.folder / filename
        document = parse_json(read_text(path), str(path)) if path.is_file() else {}
        if not isinstance(document, dict):
            raise InputError(f"{path} must hold a JSON object.")
        return document

    def usable_context(self, tokens: int) -> int:
        """No more than the model was trained on."""
        config = self.text_config
        return min(tokens, config.get("max_position_embeddings") or config.get("n_positions") or tokens)

    def weight_files(self) -> list[Path]:
        """As in transformers, a whole file wins over an index, which an earlier save may have left behind."""
        if (self.folder / _WEIGHTS).is_file():
            return [self.folder / _WEIGHTS]
        shards = self.read_json(_WEIGHTS_INDEX).get("weight_map", {}).values()
        return [self.folder / Path(filename).name for filename in sorted(set(shards)) or [_WEIGHTS]]

    def fingerprint(self) -> str:
        """Changes whenever the weights or the config do."""
        if self.revision:
            return self.revision[:12]
        return files_digest([self.folder / "config.json", *self.weight_files()])

    def download_bytes(self) -> int:
        return sum(self._missing_weights().values())

    def fetch_weights(self, on_progress: OnProgress) -> None:
        hub.download_all(self.name, self._missing_weights(), self.revision, self.name, on_progress)

    def _missing_weights(self) -> dict[str, int]:
        missing = [path.name for path in self.weight_files() if not path.exists()]
        if missing and not self.revision:
            raise InputError(f"{self.name} has no {missing[0]}. Save the model's weights as safetensors.")
        return {filename: hub.file_size(self.name, filename, self.revision) for filename in missing}


def open_checkpoint(name: str) -> Checkpoint:
    """The model's config and tokenizer, a few megabytes, from the cache when they are there."""
    if path := hub.local_path(name):
        if not (path / "config.json").is_file():
            raise InputError(f"{name} is not a model folder: it has no config.json.")
        return Checkpoint(name, path, None)

    # The Hub's cache cannot tell a file that a model lacks from one not fetched yet, so a marker says "all here".
    config = hub.cached_file(name, "config.json")
    if not config or not _marker(config.parent).is_file():
        try:
            config = _download_description(name)
        except OfflineError:  # Another program may have fetched it.
            if not config or not config.with_name("tokenizer_config.json").is_file():
                raise
    return Checkpoint(name, config.parent, config.parent.name)


def _marker(snapshot: Path) -> Path:
    return cache_path("described", digest(str(snapshot), 16))


def _download_description(name: str) -> Path:
    available = set(hub.list_files(name))
    if "config.json" not in available or not {_WEIGHTS, _WEIGHTS_INDEX} & available:
        raise InputError(f"{name} has no config.json with safetensors weights. Choose a model in transformers' layout.")
    config = hub.download(name, "config.json")
    wanted = _DESCRIPTION_FILES + (() if "tokenizer.json" in available else _OLDER_TOKENIZER_FILES)
    if _WEIGHTS in available:
        available.discard(_WEIGHTS_INDEX)
    for filename in available.intersection(wanted):
        hub.download(name, filename, config.parent.name)
    write_cached(_marker(config.parent), name)
    return config
