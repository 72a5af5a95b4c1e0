import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from emulator.timing.emulation import sample_text
from tests.browser.conftest import (
    cells,
    choose,
    fill,
    lane,
    open_tab,
    output,
    press,
    reach,
    running_playground,
    unfold,
    upload,
)
from tests.conftest import HOSTILE, ROOT

PAINTED = "Expected against what the browser painted"
TABS = ("Emulate", "Generate", "Compare", "Measure", "Serve")


def test_a_link_plays_exactly_its_text_and_reports_what_was_painted(visit):
    text = f"{HOSTILE}\n\n雪が降る 👩‍👩‍👧 e\u0301\ttab  two"
    page = visit(ttft_ms=500, tps=200, text=text, autoplay=1)
    reach(page, "emulate", "done")
    assert output(page, "emulate").text_content() == text
    expect(page.get_by_text("Reader waits")).to_be_visible()
    expected, actual = (float(re.sub(r"[^\d.]", "", cell)) for cell in cells(page, PAINTED, "TTFT"))
    assert expected == 500 <= actual


def test_the_defaults_play_and_a_value_beyond_the_slider_can_be_typed(visit):
    page = visit()
    assert cells(page, PAINTED, "TTFT")[0] == "1,000 ms"
    fill(page, "Output tokens per second", 5000)
    press(page, "Play")
    reach(page, "emulate", "done")
    assert output(page, "emulate").text_content() == sample_text()
    assert cells(page, PAINTED, "Tokens per second")[0] == "5,000.0"


def test_ttft_can_come_from_the_prompt_and_bad_values_are_named(visit):
    page = visit(text="Hi there")
    page.get_by_label("Take TTFT from the prompt's length").filter(visible=True).check()
    fill(page, "Prompt tokens", 100)
    fill(page, "Prefill tokens per second", 400)
    press(page, "Play")
    reach(page, "emulate", "done")
    assert cells(page, PAINTED, "TTFT")[0] == "250 ms"
    fill(page, "Output tokens per second", 0)
    press(page, "Play")
    expect(page.get_by_role("alert")).to_contain_text("Output tokens per second")


def test_pause_stops_at_once_and_keeps_the_text(visit):
    page = visit(ttft_ms=0, tps=1, autoplay=1)
    reach(page, "emulate", "streaming")
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    shown = output(page, "emulate").text_content()
    page.wait_for_timeout(1200)
    assert output(page, "emulate").text_content() == shown != ""


@pytest.mark.parametrize("query", [{"setup": "damaged"}, {"tps": "NaN"}])
def test_a_malformed_link_gets_a_message_and_the_defaults(visit, query):
    page = visit(**query)
    expect(page.get_by_role("alert")).to_contain_text("these are the defaults")
    assert cells(page, PAINTED, "TTFT")[0] == "1,000 ms"


def test_a_race_is_restored_from_its_link_by_another_server(visit, playground):
    page = visit(ttft_ms=100, tps=500, text="One two. Three four.")
    page.get_by_role("radio", name="2", exact=True).check()
    expect(page.get_by_role("tab", name="Lane B")).to_have_attribute("aria-selected", "true")
    choose(page, "Start from", "Groq")
    expect(page.get_by_text("December 2023")).to_be_visible()
    unfold(page, "Display policy")
    choose(page, "Show text", "Sentence by sentence")
    open_tab(page, "Share and export")
    unfold(page, "The display policy as code")
    page.get_by_role("radio", name="B", exact=True).check()
    expect(page.get_by_text('"sentence"')).to_be_visible()
    press(page, "Make a link")
    box = page.get_by_label("Link to this set-up")
    expect(box).to_have_text(re.compile(f"^{playground}.*setup="))
    with running_playground() as other:
        page.goto(box.text_content().replace(playground, other))
        for _ in ("from the link", "from the restored controls"):
            reach(page, "emulate-2", "done")
            expect(lane(page, "emulate-2")).to_contain_text(re.compile("Groq.*Sentence by sentence"))
            expect(lane(page, "emulate")).to_contain_text("TTFT 100 ms · 500.0 tok/s")
            played = lane(page, "emulate-2").element_handle()
            press(page, "Play")
            played.wait_for_element_state("hidden")  # A new scene replaces the lane.
        page.close()


def test_a_trace_plays_in_a_lane_and_a_malformed_one_gets_a_message(visit, tmp_path):
    page = visit()
    unfold(page, "Seed and files")
    (tmp_path / "bad.json").write_text("{")
    upload(page, "Load a trace or a profile into lane A", tmp_path / "bad.json")
    expect(page.get_by_text("bad.json is not JSON")).to_be_visible()
    upload(page, "Load a trace or a profile into lane A", ROOT / "tests/formats/trace-v1.json")
    expect(page.get_by_text("Replays a recorded run")).to_be_visible()
    press(page, "Play")
    reach(page, "emulate", "done")
    expect(lane(page, "emulate")).to_contain_text("Recorded")


def test_an_export_is_downloaded_and_plays_offline(visit, new_page, tmp_path):
    page = visit(ttft_ms=0, tps=500, text=HOSTILE)
    open_tab(page, "Share and export")
    press(page, "Export")
    with page.expect_download() as download:
        page.locator("a[download='tokenpace.html']").click()
    download.value.save_as(tmp_path / "race.html")
    offline = new_page(offline=True)
    offline.goto((tmp_path / "race.html").as_uri())
    reach(offline, "emulate", "done")
    assert output(offline, "emulate").text_content() == HOSTILE


def test_the_chat_prototype_answers_turn_after_turn_from_its_script(visit):
    page = visit(ttft_ms=100, tps=1000)
    open_tab(page, "Chat prototype")
    for message, reply in ((f"hello {HOSTILE}", "scripted stand-in"), ("a recipe?", "tomato soup")):
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        fill(page, "Your message", message)
        page.keyboard.press("Enter")
        expect(output(page, "chat")).to_contain_text(reply)
        reach(page, "chat", "done")
    expect(lane(page, "chat")).to_contain_text(f"hello {HOSTILE}Hello!")


def test_a_blind_test_hides_the_settings_and_ends_in_a_tally(visit, cli, tmp_path):
    page = visit(ttft_ms=0, tps=1000, text="Short.")
    open_tab(page, "Blind A/B")
    press(page, "Start a blind test")
    for number, pick in enumerate(("Reply 1", "No preference"), 1):
        expect(page.get_by_text(f"Round {number}.")).to_be_visible()
        assert not re.search("tok/s|TTFT", page.locator("body").inner_text())
        press(page, pick)
    expect(page.get_by_text("Round 3.")).to_be_visible()
    press(page, "Finish and reveal")
    expect(page.get_by_text("No clear preference yet.")).to_be_visible()
    with page.expect_download() as download:
        page.locator("a[download^=votes]").click()
    download.value.save_as(tmp_path / "votes.csv")
    assert "No preference: 1" in cli("votes", tmp_path / "votes.csv").out


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_every_tab_passes_axe_and_fits_the_screen(visit, scheme, width):
    context = {"color_scheme": scheme, "viewport": {"width": width, "height": 800}}
    page = visit(context=context, ttft_ms=0, tps=2000, autoplay=1)
    reach(page, "emulate", "done")
    for tab in TABS:
        open_tab(page, tab)
        page.wait_for_timeout(700)
        results = Axe().run(page, options={"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]})
        assert not results.violations_count, f"{tab}: {results.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, tab


def test_a_plain_visit_goes_idle_and_runs_no_model(visit):
    page = visit()
    page.evaluate(
        "() => { const ask = requestAnimationFrame; requestAnimationFrame = (f) => (window.asked++, ask(f)); }"
    )
    page.wait_for_function("() => { const idle = window.asked === 0; window.asked = 0; return idle; }", polling=1000)
    open_tab(page, "Compare")
    reach(page, "recorded-large", "done")
    assert not lane(page, "real").count()
