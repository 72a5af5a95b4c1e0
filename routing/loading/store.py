"""Keeps the few models that are in use."""

import threading

from tokenpace.emulator.progress import OnProgress, Progress, ignore_progress
from tokenpace.routing.backends.interface import Backend
from tokenpace.routing.contention import heavy_work
from tokenpace.routing.loading.model import Model
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.settings import ModelSpec

_MAX_LOADED = 3

_Key = tuple[ModelSpec, int]


class ModelStore:
    """Loads each model once. Beyond a few, the least recently used is dropped when its last run ends."""

    def __init__(self) -> None:
        self._models: dict[_Key, Model] = {}
        self._lookup = threading.Lock()
        self._loading = threading.Lock()

    def __contains__(self, spec: ModelSpec) -> bool:
        return (spec, id(None)) in self._models

    def get(self, spec: ModelSpec, on_progress: OnProgress = ignore_progress, backend: Backend | None = None) -> Model:
        key = (spec, id(backend))
        # A model that was loaded at its default precision also serves a request that names that precision.
        by_default = self._models.get((spec.changed(precision=None), id(backend)))
        if by_default and by_default.precision == spec.precision:
            return by_default
        if model := self._touch(key):
            return model
        while not self._loading.acquire(timeout=0.25):
            on_progress(Progress("Waiting for another model to load"))
        try:
            if not (model := self._touch(key)):
                with heavy_work():
                    model = load_model(spec, on_progress, backend)
            with self._lookup:
                self._models[key] = model
                if len(self._models) > _MAX_LOADED:
                    del self._models[next(iter(self._models))]
            return model
        finally:
            self._loading.release()

    def _touch(self, key: _Key) -> Model | None:
        with self._lookup:
            if key in self._models:
                self._models[key] = self._models.pop(key)
            return self._models.get(key)
