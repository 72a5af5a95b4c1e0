"""Saved runs through a restart, and what the browser keeps through two windows and an upgrade."""

import json
import sys

from playwright.sync_api import expect
from tokenpace.emulator.records.trace import load_trace

from benchmarks.support.processes import free_port, serving
from tests.browser.conftest import drop, fill, lane, open_tab, output, press, reload, wait_until_open
from tests.browser.emulate_controls import downloaded, expect_header, field, shared_link, type_in
from tests.browser.tabs import button, check_axe, radio, shown
from tests.conftest import HOSTILE, ROOT

TRACE = ROOT / "tests/formats/trace-v1.json"
BACK = "↩ Back to my set-up"


def second_window(page, url):
    other = page.context.new_page()
    other.goto(url)
    wait_until_open(other)
    return other


def open_tab_and_settle(page, name):
    """Until Gradio has no event stream open. It sometimes leaves one open until the end of its next event."""
    streams = set()
    page.on("request", lambda request: "queue/data" in request.url and streams.add(request))
    for ending in ("requestfinished", "requestfailed"):
        page.on(ending, lambda request: streams.discard(request))
    for _ in range(6):
        open_tab(page, name)
        page.wait_for_timeout(2500)
        if not streams:
            return
        open_tab(page, "Emulate")
        page.wait_for_timeout(1000)
    raise AssertionError("An event's stream is still open.")


def test_runs_outlive_a_restart_and_can_be_named_downloaded_and_deleted(visit, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    started = ([sys.executable, ROOT / "app.py", "--port", port], f"{url}/health")
    folders = {"TOKENPACE_DATA": str(tmp_path), "GRADIO_TEMP_DIR": str(tmp_path)}
    with serving(*started, **folders):
        page = visit(url)
        drop(page, TRACE)
        expect_header(page, "emulate", "trace-v1.json")
        link = shared_link(page)
        open_tab_and_settle(page, "Measure")  # If a restart cut an event's stream, Gradio would reload the page.
        page.evaluate("window.stayedOpen = true")
    [left_by_the_kill] = tmp_path.glob("tokenpace-files-*")
    with serving(*started, **folders):
        assert not left_by_the_kill.exists()
        (tmp_path / "later.csv").write_text("ttft_ms,e2e_ms,output_tokens\n30,90,3\n")
        drop(page, tmp_path / "later.csv")
        expect(lane(page, "measure")).to_contain_text("later.csv")
        assert page.evaluate("window.stayedOpen")
        reload(page, "measure")
        expect(lane(page, "measure")).to_contain_text("later.csv")
        open_tab(page, "Emulate")
        expect_header(page, "emulate", "trace-v1.json")

        press(page, "Saved runs and profiles")
        row = page.get_by_role("dialog").get_by_role("listitem").last
        type_in(row, "Name", HOSTILE)
        expect_header(page, "emulate", HOSTILE)
        check_axe(page)
        with page.expect_download() as download:
            button(row, "Download").click()
        assert load_trace(download.value.path()) == load_trace(TRACE)
        button(row, "Delete").click()
        button(row, "Delete for good").click()
        expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_count(1)
        press(page, "Close")
        expect(shown(page, "Lane A: That run or profile is no longer saved")).to_be_visible()
        expect(output(page, "emulate")).to_be_empty()

        page.goto(link)
        expect_header(page, "emulate", "Recorded")
        (tmp_path / "saved.sqlite").unlink()  # As when a Space sleeps.
        reload(page)
        expect_header(page, "emulate", "Recorded")
        page.close()


def test_a_dropped_table_of_prompts_goes_to_measure_and_a_double_click_measures_once(visit, tmp_path):
    page = visit()
    (tmp_path / "mine.csv").write_text('id,Prompt\n1,Why?\n2,"Tell me, please."\n')
    drop(page, tmp_path / "mine.csv")
    expect(shown(page, "The file's prompts are under More")).to_be_visible()
    radio(page, "This playground's mock").check()
    sent = []
    page.on("request", lambda request: sent.append(request.post_data or ""))
    button(page, "Measure").dblclick()
    press(page, "Stop")
    assert sum("Tell me, please." in body for body in sent) == 1


def test_an_earlier_releases_work_opens_and_two_windows_keep_each_others(new_page, playground):
    kept = json.loads((ROOT / "tests/formats/browser-v1.json").read_text("utf-8"))
    entries = [{"name": name, "value": value} for name, value in kept.items()]
    first = new_page(storage_state={"origins": [{"origin": playground, "localStorage": entries}]})
    first.goto(playground)
    wait_until_open(first)
    expect_header(first, "emulate-2", "answer 1.6 s")
    second = second_window(first, playground)

    open_tab(second, "Measure")
    expect(field(second, "URL")).to_have_value("http://127.0.0.1:9/v1")
    fill(second, "URL", "http://127.0.0.1:9/v2?key=made-up-secret")
    second.wait_for_function("localStorage['tokenpace.1.form.measure'].includes('/v2')")
    assert "made-up-secret" not in second.evaluate("JSON.stringify([localStorage, sessionStorage])")
    open_tab(second, "Emulate")

    for window, name in ((first, "first"), (second, "second")):
        press(window, "Text or conversation")
        type_in(window, "Conversation", f"User: Hi\nAssistant: From the {name}.")
        expect(output(window, "emulate")).to_have_text(f"From the {name}.")
        press(window, "Test it on people")
    drop(first, ROOT / "tests/formats/votes-v1.csv")
    expect(second.get_by_role("button", name="Save the votes")).to_have_count(2)
    press(second, "Clear the votes")

    third = second_window(first, playground)
    press(third, "Test it on people")
    press(third, "Bring the votes back")
    expect(third.get_by_role("button", name="Save the votes")).to_have_count(2)
    assert downloaded(third, "Save the votes").path().read_text().count("viewer-1") == 3
    expect(output(third, "emulate")).to_have_text("From the second.")
    for text in ("Pasted first, 雪.", "From the first."):
        press(third, BACK)
        expect(output(third, "emulate")).to_have_text(text)
