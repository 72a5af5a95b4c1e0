"""Settings in, runs out: loads what a generation needs and runs it on the shared engine."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from emulator.errors import InputError
from emulator.progress import OnProgress, Progress, ignore_progress
from emulator.records.run import Run
from emulator.validation import checked_unicode
from routing.contention import SHARED_NOTE, ran_alone
from routing.drafting.choosing import find_head, speculative_policy
from routing.engine.policies import Alone, Routed, RoutedToServer
from routing.engine.request import Policy, Request
from routing.engine.thread import EngineThread, Stream
from routing.loading.model import ModelStore, check_same_tokens, download_bytes
from routing.loading.tokenizer import Messages, ModelTokenizer
from routing.router.choosing import choose_router, choose_threshold
from routing.router.citer import CiterRouter
from routing.router.remote import RemoteModel
from routing.router.scores import calibration_scores
from routing.settings import MAX_PROMPT_CHARACTERS, Generation, Sampling


@dataclass(frozen=True)
class Prepared:
    """A generation with its models loaded and its threshold settled."""

    generation: Generation
    policy: Policy
    settings: dict[str, Any]
    notes: tuple[str, ...]
    load_ms: float

    @property
    def tokenizer(self) -> ModelTokenizer:
        return next(iter(self.policy.models.values())).tokenizer

    def encode(self, prompt: str | Messages | Sequence[int]) -> list[int]:
        options = self.generation.template_options
        if isinstance(prompt, str):
            return self.tokenizer.encode_prompt(checked_unicode(prompt), self.generation.chat, options)
        if len(prompt) and isinstance(prompt[0], Mapping):
            return self.tokenizer.encode_chat(cast(Messages, prompt), options)
        return [int(token_id) for token_id in cast(Sequence[int], prompt)]

    def annotate(self, run: Run) -> Run:
        notes = [*self.notes, *run.notes, *[SHARED_NOTE] * (not ran_alone(run))]
        if fallbacks := sum(bool(event.fallback) for event in run.events):
            notes.append(f"The large model's server failed for {fallbacks:,} tokens, and the small model wrote them.")
        model = " + ".join(filter(None, [run.model, self.settings.get("remote_model")]))
        return run.changed(settings=self.settings, notes=notes, model=model)


def check_prompt(prompt: str) -> None:
    """What can be refused before any model is loaded."""
    if not prompt.strip():
        raise InputError("The prompt is empty. Write something for the model to answer or continue.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"The prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARACTERS:,}.")
    checked_unicode(prompt)


class Workbench:
    def __init__(self) -> None:
        self.models = ModelStore()
        self.engine = EngineThread()

    def download_bytes(self, generation: Generation) -> dict[str, int]:
        specs = generation.specs()
        return {spec.name: size for spec in specs if spec not in self.models and (size := download_bytes(spec))}

    def prepare(
        self, generation: Generation, on_progress: OnProgress = ignore_progress, refresh: bool = False
    ) -> Prepared:
        """`refresh` times the steps of a speculative run again."""
        started = time.perf_counter()
        settings: dict[str, Any] = {
            "mode": generation.mode,
            "chat": generation.chat,
            **generation.sampling.model_dump(exclude={"n"}),
        }
        notes: list[str] = []
        policy: Policy
        if generation.mode == "routed":
            policy = self._routed(generation, settings, notes, on_progress)
        elif generation.mode == "speculative":
            policy = self._speculative(generation, settings, on_progress, refresh)
        else:
            [spec] = generation.specs()
            policy = Alone(self.models.get(spec, on_progress), generation.mode)

        models = list(policy.models.values())
        notes += [note for model in models for note in model.notes]
        if generation.chat and not models[0].tokenizer.has_chat_template:
            notes.append(f"{models[0].name} has no chat template, so the prompt is continued as it is.")
        return Prepared(generation, policy, settings, tuple(notes), (time.perf_counter() - started) * 1000)

    def _routed(
        self, generation: Generation, settings: dict[str, Any], notes: list[str], on_progress: OnProgress
    ) -> Policy:
        """Adds to `settings` and `notes`."""
        models, remote = generation.models, None
        if models.large_is_remote:
            on_progress(Progress("Connecting to the large model's server"))
            remote = RemoteModel(models, self.models.get(models.spec("small"), on_progress).tokenizer)
            settings["remote_model"] = remote.name
            notes += remote.notes
        else:
            check_same_tokens(*models.specs("routed"))
        chosen = choose_router(generation.routing.router, models.changed(large=remote.name) if remote else models)
        small, *large = (self.models.get(spec, on_progress) for spec in models.specs("routed"))
        if isinstance(chosen.router, CiterRouter):
            chosen.router.check_hidden_size(getattr(small.backend, "hidden_size", 0), small.name)

        def sample_scores() -> Sequence[float]:
            on_progress(Progress("Finding the threshold for this share"))
            return calibration_scores(self.engine, small, chosen.router)

        threshold = choose_threshold(generation.routing, chosen.router, sample_scores)
        settings |= {"router": chosen.name, "threshold": threshold}
        notes += chosen.notes
        if remote:
            return RoutedToServer(small, remote, chosen.router, threshold, generation.routing)
        return Routed(small, large[0], chosen.router, threshold)

    def _speculative(
        self, generation: Generation, settings: dict[str, Any], on_progress: OnProgress, refresh: bool
    ) -> Policy:
        drafting, specs = generation.drafting, generation.specs()
        if len(specs) > 1:
            check_same_tokens(*specs)
        if specs[-1].is_onnx_file:
            raise InputError("An ONNX file with no cache can draft, but not verify. Give a Hub id or folder as large.")
        head = find_head(drafting, generation.models.large)
        settings |= {"draft": drafting.draft, "draft_length": drafting.length}
        if head:
            settings["draft_head"] = f"{head.path.name} ({head.fingerprint()})"
        models = [self.models.get(spec, on_progress) for spec in specs]
        return speculative_policy(drafting, models, head, self.engine, on_progress, refresh)

    def check_fits(self, prepared: Prepared, prompt: str) -> None:
        """Refuse a prompt past the context now, rather than after other work."""
        Request(prepared.encode(prompt), prepared.policy, prepared.generation.sampling)

    def start(
        self,
        prepared: Prepared,
        prompt: str | Messages | Sequence[int],
        sampling: Sampling | None = None,
        **options: Any,
    ) -> Stream:
        """`options` are further fields of `Request`. Without `reuses_prefix` the run is cold, as a twin assumes."""
        sampling = sampling or prepared.generation.sampling
        return self.engine.submit(prepared.encode(prompt), prepared.policy, sampling, **options)

    def generate(self, prompt: str, generation: Generation, on_progress: OnProgress = ignore_progress) -> Run:
        check_prompt(prompt)
        prepared = self.prepare(generation, on_progress)
        return prepared.annotate(self.start(prepared, prompt).result())


@cache
def shared_workbench() -> Workbench:
    """The process's one engine: two would only compete for the same cores."""
    return Workbench()
