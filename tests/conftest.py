import json
import os
import shutil
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from hypothesis import settings
from tokenpace.emulator.importers.detect import import_trace

from tests import tiny
from tests.scripted_server import scripted_servers
from tokenpace.cli import main
from tokenpace.export.browser import find_browser

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
HOSTILE = "<img src=x onerror=alert(1)> ${1+1} {{x}} </script>"
_OWN_PLAYGROUND = ("test_public", "test_start", "test_temporary_files")


def pytest_configure(config):
    """Each worker gets one thread, since a pool's idle threads spin and would take the other worker's core."""
    if config.getoption("numprocesses", None):
        for name in ("TOKENPACE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes a whole file, so that its fixtures are made once, and all files that share the playground."""
    for item in items:
        shares = item.path.parent == ROOT / "tests" / "browser" and item.path.stem not in _OWN_PLAYGROUND
        item.add_marker(pytest.mark.xdist_group("playground" if shares else item.module.__name__))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, worker_id):
    """Conversions and calibrations stay out of the user's cache. The workers share one, to convert each model once."""
    own = tmp_path_factory.getbasetemp()
    of_the_run = own if worker_id == "master" else own.parent
    os.environ["TOKENPACE_CACHE"] = os.environ.get("TOKENPACE_TEST_CACHE") or str(of_the_run / "cache")


@pytest.fixture(scope="session", autouse=True)
def private_data(tmp_path_factory):
    """Studies stay out of the user's database."""
    os.environ["TOKENPACE_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def tiny_pair(tmp_path_factory):
    """Folders of two random models that share a tokenizer. The large one's logits are padded."""
    root = tmp_path_factory.mktemp("pair")
    return str(tiny.save_model(root / "small", seed=1)), str(tiny.save_model(root / "large", seed=2, vocab_size=320))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def runs(self):
        return json.loads(self.out)["runs"]


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def load_spans(tmp_path):
    """Imports a tracer's JSON with its turns."""

    def read(document):
        (tmp_path / "spans.json").write_text(json.dumps(document))
        return import_trace(tmp_path / "spans.json")

    return read


@pytest.fixture
def closed_port():
    """A port of our own that refuses connections: bound, and never listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="module")
def browser():
    """By the module, since Playwright's event loop keeps any other from running on this thread."""
    from playwright.sync_api import sync_playwright

    # The whole browser spends a second on the address bar of each new visitor's window.
    program = shutil.which("chromium-headless-shell") or find_browser()
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as chromium:
        yield chromium


@pytest.fixture
def new_page(browser):
    """Pages of separate visitors. A script error, a dialog or a request to another host fails the test."""
    contexts, faults = [], []

    def note_request(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname not in ("127.0.0.1", "localhost"):
            faults.append(request.url)

    def make(**options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", note_request)
        return page

    yield make
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def scripted():
    with scripted_servers() as start:
        yield start
