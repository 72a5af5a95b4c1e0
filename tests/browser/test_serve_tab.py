import re
import shutil
import subprocess

import httpx2
import pytest
from playwright.sync_api import expect
from tokenpace.emulator.files.assets import asset_path

from tests.browser.conftest import choose, drop, fill, lane, open_tab, press, reload, running_playground, unfold
from tests.browser.tabs import alert, button, check_axe, control, delete_saved, radio, shown, tab_to
from tests.conftest import ROOT
from tests.server.test_process import FETCH


@pytest.fixture(scope="module")
def own_playground():
    """These tests change what is served, which other tests of the shared playground would meet."""
    with running_playground() as url:
        yield url


def ask(url, key="", **headers):
    body = {"max_tokens": 3, "messages": [{"role": "user", "content": "Echo me"}]}
    return httpx2.post(f"{url}/v1/chat/completions", json=body, headers={"x-api-key": key} | headers, timeout=30)


def test_the_tab_key_closes_a_menu_and_goes_to_the_next_control(visit, own_playground):
    page = visit(own_playground, tab="serve")
    control(page, "Timing").focus()
    expect(page.get_by_role("option", name="My sliders", exact=True)).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_role("spinbutton", name="Wait for the first word")).to_be_focused()
    expect(page.get_by_role("option", name="My sliders", exact=True)).to_be_hidden()


def test_the_controls_and_measure_follow_what_is_served(visit, own_playground, tmp_path):
    page = visit(own_playground, tab="measure")
    press(page, "Serve its twin")
    expect(shown(page, "Serving Twin of the recorded endpoint")).to_be_in_viewport()
    expect(control(page, "Base URL")).to_have_text(f"{own_playground}/v1")
    expect(control(page, "Tokens a second")).to_be_hidden()
    tab_to(page, button(page, "Send a request from this page"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="Latest requests")).to_contain_text(re.compile("done.*tokenpace40"))
    elsewhere = visit(own_playground, tab="serve")
    expect(control(elsewhere, "Timing")).to_have_value(re.compile("Twin of the recorded endpoint"))
    elsewhere.close()

    drop(page, shutil.copy(ROOT / "tests/formats/trace-v1.json", tmp_path / "served.json"))
    expect(control(page, "Timing")).to_have_value(re.compile(r": served\.json$"))  # Not a second copy of it.
    delete_saved(page, "served.json")
    press(page, "Serve this")
    expect(control(page, "Timing")).to_have_value("No longer saved")
    expect(shown(page, "Serving a replay of “served.json”")).to_be_visible()

    choose(page, "Timing", "Recorded: an endpoint")
    press(page, "Serve this")
    expect(shown(page, "Serving a replay of “Recorded: an endpoint”")).to_be_visible()
    open_tab(page, "Measure")
    radio(page, "This playground's mock").check()
    unfold(page, "More")
    fill(page, "Max tokens", 4)
    press(page, "Measure")
    expect(lane(page, "measure")).to_contain_text("a replay of “Recorded: an endpoint”")


@pytest.mark.tokenpace(ttft_ms=0, tps=1000, api_key="upstream-secret")
def test_it_has_the_commands_faults_cap_key_and_upstream(visit, own_playground, tokenpace_mock):
    page = visit(own_playground, tab="serve", context={"color_scheme": "dark"})
    choose(page, "Timing", "My sliders")
    fill(page, "Wait for the first word (TTFT, ms)", 20)
    fill(page, "Tokens a second", 500)
    unfold(page, "More")
    fill(page, "429, rate limit", 100)
    fill(page, "Stall", 5)
    press(page, "Serve these settings")
    expect(alert(page)).to_contain_text("add up to 100% at most")
    fill(page, "Stall", 0)
    fill(page, "Requests served at once", 2)
    page.get_by_label("Percentile").fill("95")
    fill(page, "Wait at p95 (ms)", 60)
    control(page, "Callers must send a key").check()
    fill(page, "The callers' key", "caller-secret")
    press(page, "Serve these settings")
    expect(shown(page, "the first word after 20 ms, then 500 tokens/s")).to_be_visible()
    assert [ask(own_playground, key).status_code for key in ("", "caller-secret")] == [401, 429]

    reload(page, "serve")
    unfold(page, "More")
    expect(control(page, "Wait at p95 (ms)")).to_have_value("60")
    for label, value in {"Tokens a second": "500", "429, rate limit": "100", "Requests served at once": "2"}.items():
        expect(control(page, label)).to_have_value(value)
    expect(shown(page, "served at percentile 95")).to_be_visible()
    check_axe(page)
    fill(page, "429, rate limit", 0)
    page.get_by_label("Upstream URL").fill(f"{tokenpace_mock.url}?key=query-secret")
    fill(page, "Upstream key", "upstream-secret")
    press(page, "Serve these settings")
    expect(shown(page, f"Serving {tokenpace_mock.url}")).to_be_visible()
    assert [ask(own_playground, key).status_code for key in ("", "caller-secret")] == [401, 200]
    assert "secret" not in page.evaluate("JSON.stringify(localStorage)")
    reload(page, "serve")
    unfold(page, "More")
    expect(page.get_by_label("Upstream URL")).to_have_value(tokenpace_mock.url)
    assert "query-secret" not in page.content()


def test_two_windows_share_the_server_and_each_changes_only_what_was_edited_in_it(visit, own_playground):
    first, second = (visit(own_playground, tab="serve") for _ in "ab")
    for page in (first, second):
        unfold(page, "More")
    open_tab(second, "Measure")  # It does not follow the server while it looks elsewhere.
    choose(first, "Timing", "My sliders")
    fill(first, "Wait for the first word (TTFT, ms)", 10)
    first.get_by_label("Upstream URL").fill("")
    fill(first, "Stall", 100)
    fill(first, "A stall (ms)", 20)
    control(first, "Callers must send a key").check()
    fill(first, "The callers' key", "first-secret")
    press(first, "Serve these settings")
    expect(shown(first, "Stall: 100%")).to_be_visible()
    open_tab(second, "Serve")
    fill(second, "Tokens a second", 321)
    press(second, "Serve this")
    for page in (second, first):
        expect(shown(page, "after 10 ms, then 321 tokens/s")).to_be_visible()
        expect(shown(page, "Stall: 100%")).to_be_visible()
        expect(control(page, "Callers must send a key")).to_be_checked()
        expect(control(page, "Tokens a second")).to_have_value("321")
    assert ask(own_playground).status_code == 401
    for fault, listed in (("stall", "stalled"), ("malformed", "malformed")):
        ask(own_playground, "first-secret", **{"x-tokenpace-fault": fault})
        expect(first.get_by_role("group", name="Latest requests").get_by_role("row").nth(1)).to_contain_text(listed)


def test_the_snippets_work_and_another_page_gets_a_stream_unbuffered(playground, new_page, scripted, capsys):
    page = new_page()
    page.goto(scripted().url)
    assert len(page.evaluate(FETCH, f"{playground}/v1/chat/completions")) > 3

    def snippet(name):
        return (
            asset_path("clients", name).read_text().replace("ORIGIN", playground).replace('"tokenpace"', '"groq-2023"')
        )

    assert (
        "light" in subprocess.run(["sh", "-c", snippet("curl.sh")], capture_output=True, text=True, check=True).stdout
    )
    for client in ("openai", "anthropic", "gemini", "ollama"):
        exec(snippet(f"{client}.txt"), {})
        assert "light" in capsys.readouterr().out
    page.evaluate(f"async () => {{ {asset_path('clients', 'fetch.js').read_text().replace('ORIGIN', playground)} }}")
