import subprocess
import sys

import pytest
from playwright.sync_api import expect

from emulator.files.assets import asset_path
from tests.browser.conftest import (
    LOADING_MS,
    cells,
    choose,
    fill,
    lane,
    open_tab,
    output,
    press,
    reach,
    upload,
)
from tests.conftest import HOSTILE
from tests.scripted_server import delta, sse
from tests.server.test_process import FETCH


@pytest.mark.tokenpace(ttft_ms=50, tps=400, api_key="page-secret")
def test_an_endpoint_is_measured_and_its_twin_is_checked_and_served(visit, playground, tokenpace_mock, tmp_path):
    page = visit()
    open_tab(page, "Measure")
    fill(page, "URL", tokenpace_mock.url)
    fill(page, "Model name", "theirs")
    press(page, "Measure")
    expect(page.get_by_role("alert")).to_contain_text("refused the key")
    page.locator("input[type=password]").fill("page-secret")
    page.get_by_label("Concurrency").fill("1, 3")
    press(page, "Measure")
    expect(page.get_by_text("12 of 12 runs complete")).to_be_visible()
    expect(page.get_by_role("img", name="Each user's").filter(visible=True)).to_be_visible()
    page.get_by_role("img", name="Requests over time").filter(visible=True).click(position={"x": 100, "y": 3})
    expect(lane(page, "measure")).to_contain_text("Request 12 of 12")
    with page.expect_download() as download:
        press(page, "Save the trace")
    assert "secret" not in download.value.path().read_text()

    press(page, "Fit and check a twin")
    expect(page.get_by_text("The error is held out")).to_be_visible()
    expect(page.get_by_role("columnheader", name="Noise floor")).to_be_visible()
    choose(page, "Real lane", "Groq")
    choose(page, "Emulated lane", "12 runs")
    press(page, "Race")
    expect(page.get_by_text("Medians side by side")).to_be_visible()

    open_tab(page, "Serve")
    expect(page.get_by_label("Base URL")).to_have_text(f"{playground}/v1")
    choose(page, "Timing", "Twin of theirs")
    press(page, "Serve this")
    expect(page.get_by_text("Serving Twin of theirs")).to_be_visible()
    press(page, "Send a request from this page")
    expect(page.get_by_role("group", name="Latest requests")).to_contain_text("done40")

    choose(page, "Timing", "Groq")
    press(page, "Serve this")
    expect(page.get_by_text("Serving Hosted: Groq")).to_be_visible()
    open_tab(page, "Measure")
    press(page, "Serve a twin")
    expect(page.get_by_text("Serving Twin of theirs")).to_be_visible()


def test_stop_keeps_what_was_measured_and_a_servers_text_stays_text(visit, scripted):
    page, server = visit(), scripted([(0, sse(delta(content=HOSTILE))), (3000, b"")])
    open_tab(page, "Measure")
    fill(page, "URL", server.url)
    fill(page, "Model name", HOSTILE)
    press(page, "Measure")
    expect(page.get_by_text("Measuring 6 requests")).to_be_visible()
    press(page, "Stop")
    expect(output(page, "measure")).to_have_text(HOSTILE)
    assert len(server.requests) < 7


def test_a_file_is_imported_and_its_twin_goes_to_emulate(visit, tmp_path):
    page = visit()
    open_tab(page, "Measure")
    (tmp_path / "mine.csv").write_text("TTFT (ms);E2E (s);Output tokens\n300;1,3;21\n300;0,8;11\n", "utf-16")
    upload(page, "Import a file", tmp_path / "mine.csv")
    reach(page, "measure", "done")
    assert cells(page, "2 of 2 runs complete", "TPOT")[1] == "50.0 ms"
    press(page, "Send a twin to Emulate")
    expect(page.get_by_label("Output tokens per second", exact=True).filter(visible=True)).to_have_value("20")


def test_the_local_engine_is_put_under_load(visit):
    page = visit()
    open_tab(page, "Measure")
    choose(page, "Measure", "The local engine")
    fill(page, "Max tokens", 8)
    page.get_by_label("Concurrency").fill("3")
    press(page, "Measure")
    expect(page.get_by_text("6 of 6 runs complete")).to_be_visible(timeout=LOADING_MS)
    assert cells(page, "KV memory", "Most blocks in use")


def test_the_snippets_work_and_another_page_gets_a_stream_unbuffered(playground, new_page, scripted):
    page = new_page()
    page.goto(scripted().url)
    assert len(page.evaluate(FETCH, f"{playground}/v1/chat/completions")) > 3
    for name, runner in (("openai.txt", sys.executable), ("anthropic.txt", sys.executable), ("curl.sh", "sh")):
        code = asset_path("clients", name).read_text().replace("ORIGIN", playground)
        quick = code.replace('"tokenpace"', '"groq-2023"')
        assert "light" in subprocess.run([runner, "-c", quick], capture_output=True, text=True, check=True).stdout
    page.evaluate(f"async () => {{ {asset_path('clients', 'fetch.js').read_text().replace('ORIGIN', playground)} }}")
