"""The jobs that run real models, with no door."""

import threading

import pytest
from tokenpace.emulator.progress import Progress
from tokenpace.emulator.timing.retiming import Scenario
from tokenpace.routing.loading import store
from tokenpace.routing.settings import LARGE_MODEL, LIGHT_LARGE_MODEL, SMALL_MODEL, Generation

from tests import tiny
from tokenpace.jobs import generate as job
from tokenpace.jobs.generate import GenerateRequest, first_downloads, generate
from tokenpace.jobs.retime import retime
from tokenpace.jobs.watching import Watcher
from tokenpace.ui.jobs import Job
from tokenpace.ui.live import LiveView


@pytest.fixture
def asked(tiny_pair):
    base = Generation().with_options(small=tiny_pair[0], large=tiny_pair[1], max_tokens=12, ignore_eos=True)
    return lambda **options: GenerateRequest("Hello", base.with_options(**options))


@pytest.mark.parametrize(
    "options", [{"threshold": 0}, {"quality": 0.75}, {"draft_length": 3}, {"draft": "ngram"}, {"max_tokens": 1}]
)
def test_what_if_refuses_no_run_of_two_models(asked, options):
    run = generate(asked(**options), Watcher()).run
    small, both, large = retime([run], Scenario(round_trip_ms=0)).predictions
    assert large.e2e_ms > 0 and both.e2e_ms == pytest.approx(run.metrics.e2e_ms - run.queue_ms, rel=0.05)
    assert (small is None) == (options.get("draft") == "ngram")


def test_a_preview_keeps_the_chat_templates_options():
    asked = Generation(template_options={"enable_thinking": False}).with_options(quality=0.9)
    assert asked.small_alone() == Generation(mode="small", template_options={"enable_thinking": False})


def test_a_stopped_run_is_given_with_its_text(asked):
    begun = []
    watcher = Watcher(on_run=begun.append, is_stopped=lambda: bool(begun[0].stream.events))
    slow = asked(threshold=1, max_tokens=500, temperature=1, top_p=0.9)
    run = generate(slow, watcher).run
    assert (run.status, 0 < len(run.events) < 500) == ("cancelled", True)


def test_the_small_model_answers_while_the_large_one_is_converted(tmp_path, monkeypatch):
    small, large = (str(tiny.save_model(tmp_path / name, seed=seed)) for seed, name in enumerate(("small", "large")))
    answered = threading.Event()
    load_model = store.load_model

    def convert_slowly(spec, on_progress, backend):
        if spec.name == large:
            on_progress(Progress("Converting", 0.5))
            assert answered.wait(60)
        return load_model(spec, on_progress, backend)

    monkeypatch.setattr(store, "load_model", convert_slowly)
    request = GenerateRequest("Hello", Generation().with_options(small=small, large=large, threshold=0.5, max_tokens=4))
    scenes = LiveView(Job((None, "generate"), ""), []).watch(lambda watcher: generate(request, watcher))
    scene = next(scene for scene in scenes if scene.lanes and scene.lanes[0].status == "complete")
    assert (scene.lanes[0].name, scene.lanes[0].subtitle, scene.progress.stage) == ("preview", "small", "Converting")
    assert "small model alone" in scene.lanes[0].title and scene.lanes[0].t
    answered.set()
    with pytest.raises(StopIteration) as ended:
        while True:
            next(scenes)
    assert ended.value.value.run.mode == "routed"


@pytest.mark.parametrize(
    ("missing", "downloaded", "preview"),
    [
        ([LIGHT_LARGE_MODEL, LARGE_MODEL], [LIGHT_LARGE_MODEL, LARGE_MODEL], "routed"),
        ([], [], "routed"),
        ([LIGHT_LARGE_MODEL], [], "small"),
    ],
)
def test_the_light_pair_stands_in_for_the_default_one_and_its_download_is_announced(
    monkeypatch, missing, downloaded, preview
):
    def sizes(generation):
        return {name: 1 for name in (SMALL_MODEL, generation.models.large) if name in missing}

    monkeypatch.setattr(job, "download_sizes", sizes)
    assert (list(first_downloads(Generation())), job._lighter(Generation()).mode) == (downloaded, preview)
