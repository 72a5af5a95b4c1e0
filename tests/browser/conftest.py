import os
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from benchmarks.support.processes import free_port, serving
from tests.conftest import ROOT

expect.set_options(timeout=20_000)
LOADING_MS = 300_000


@pytest.fixture(scope="session", autouse=True)
def private_temporary_files(tmp_path_factory):
    """A test's playground is killed, so it cannot remove its own."""
    os.environ["GRADIO_TEMP_DIR"] = str(tmp_path_factory.mktemp("files"))


@contextmanager
def running_playground(*flags, **environment):
    port = free_port()
    command = [sys.executable, ROOT / "app.py", "--port", str(port), "--large", "light", *flags]
    with serving(command, f"http://127.0.0.1:{port}/", **environment):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def playground():
    with running_playground() as url:
        yield url


@pytest.fixture
def visit(request, new_page):
    def open_page(base=None, context=None, **query):
        base = base or request.getfixturevalue("playground")
        page = new_page(**context or {})
        page.goto(f"{base}/?{urlencode(query)}")
        wait_until_open(page, query.get("tab", "emulate"))
        return page

    return open_page


def wait_until_open(page, tab="emulate"):
    """Emulate has its first scene, and the other tabs' settings have been restored."""
    expect(page.locator("html")).to_have_attribute("data-restored", "true")
    expect(page.get_by_role("tab", name=tab.title(), exact=True)).to_have_attribute("aria-selected", "true")
    expect(lane(page, "emulate")).to_be_attached()


def reload(page, tab="emulate"):
    page.reload()
    wait_until_open(page, tab)


def drop(page, *paths):
    """Drags files onto the page."""
    files = [(path.name, list(path.read_bytes())) for path in paths]
    page.evaluate(
        """(files) => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        files,
    )


def lane(page, name):
    return page.locator(f'[data-lane="{name}"]')


def output(page, name):
    return lane(page, name).locator("[data-output]")


def reach(page, name, state, timeout=20_000):
    expect(lane(page, name)).to_have_attribute("data-state", state, timeout=timeout)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).filter(visible=True).first.click()


def unfold(page, name):
    page.get_by_role("button", name=name).filter(visible=True).first.click()


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def fill(page, label, value):
    page.get_by_label(label, exact=True).filter(visible=True).fill(str(value))


def choose(page, label, option):
    page.get_by_label(label, exact=True).filter(visible=True).click()
    page.get_by_role("option", name=option).first.click()


def upload(page, button, *paths):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files(paths)


def cells(page, table, row):
    """The texts in one row of one of the player's tables."""
    found = page.get_by_role("group", name=table).filter(visible=True).locator("tbody tr").filter(has_text=row).first
    found.wait_for()
    return found.locator("td").all_text_contents()
