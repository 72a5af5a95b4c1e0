"""Generate, Compare and the chat prototype, on the light pair."""

import re

from playwright.sync_api import expect

from emulator.records.trace import load_trace
from routing.settings import LARGE_MODEL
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
    running_playground,
    unfold,
    upload,
)

ENDLESS = "Write a very long story about a dragon, in twenty chapters."


def start_generating(page, prompt, mode="Small", max_tokens=24):
    open_tab(page, "Generate")
    fill(page, "Prompt", prompt)
    page.get_by_role("radio", name=mode, exact=True).filter(visible=True).check()
    fill(page, "Max tokens", max_tokens)
    press(page, "Generate")


def saved_run(page, path):
    with page.expect_download() as download:
        press(page, "Save the trace")
    download.value.save_as(path)
    return load_trace(path)[0]


def test_compare_races_a_routed_run_against_its_twin_and_closes_the_loop(visit, tmp_path):
    page = visit(tab="compare", prompt="Describe Paris.", mode="routed", share=0.3, max_tokens=40, autoplay=1)
    reach(page, "real", "done", LOADING_MS)
    reach(page, "twin", "done")
    run = saved_run(page, tmp_path / "trace.json")
    assert output(page, "real").text_content() == output(page, "twin").text_content() == run.text
    assert output(page, "real").locator('[data-source="large"]').count() == run.escalated_tokens() > 0
    assert cells(page, "Emulated against measured", "E2E")[2].endswith("%")
    expect(page.get_by_role("columnheader", name="Noise floor")).to_be_visible()
    expect(page.get_by_role("img", name="Gaps between tokens").filter(visible=True)).to_be_visible()

    output(page, "real").locator('[data-source="large"]').filter(has_text=re.compile(r"\w")).first.hover()
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile("score.*Took.*small model would have", re.DOTALL))

    upload(page, "Load a trace or a profile", tmp_path / "trace.json")
    expect(page.get_by_label("Real lane")).to_have_value(re.compile("trace.json"))
    choose(page, "Emulated lane", "My sliders")
    fill(page, "TTFT (ms)", 70)
    press(page, "Race")
    expect(lane(page, "twin")).to_contain_text("My sliders")
    assert cells(page, "Emulated against measured", "TTFT")[0] == "70.0 ms"

    press(page, "Send the profile to Emulate")
    expect(page.get_by_text("It is in lane A")).to_be_visible()
    expect(page.get_by_label("TTFT (ms)", exact=True).filter(visible=True)).to_have_value("70")


def test_one_click_races_all_four_modes(visit, tmp_path):
    page = visit(tab="compare", prompt="Count from 1 to 9, three times over.", mode="speculative", max_tokens=32)
    expect(page.get_by_label("Prompt", exact=True).filter(visible=True)).to_have_value(re.compile("Count"))
    choose(page, "Draft length", "2")
    press(page, "Race all four modes")
    for mode in ("large", "speculative", "routed", "small"):
        reach(page, mode, "done", LOADING_MS)
    saved_run(page, tmp_path / "four.json")
    runs = load_trace(tmp_path / "four.json")
    assert [output(page, run.settings["mode"]).text_content() for run in runs] == [run.text for run in runs]
    assert [run.concurrency for run in runs] == [1] * 4
    drafts = output(page, "speculative").locator('[data-source="draft"]').all_text_contents()
    drafted = [event.text for event in runs[2].events if event.source == "draft"]
    assert drafted and len(drafts) in (len(drafted), len(drafted) - 1)  # One may be marked as the parting.
    assert (
        cells(page, "The four modes", "Speculative")[-1] == f"{len(drafted) / runs[2].metrics.output_tokens:.0%} drafts"
    )


def test_a_speculative_run_shows_its_drafts_and_what_was_rejected(visit, tmp_path):
    page = visit()
    open_tab(page, "Generate")
    page.get_by_role("radio", name="Speculative").filter(visible=True).check()
    choose(page, "Drafter", "The small model")
    choose(page, "Draft length", "6")
    start_generating(page, "Describe Paris.", "Speculative", 32)
    reach(page, "generate", "done", LOADING_MS)
    assert int(cells(page, "Acceptance by place", "1")[0]) > 0
    rejected = output(page, "generate").locator("[data-rejected]").first
    drawn = "(token) => getComputedStyle(token, '::before').content"
    assert rejected.evaluate(drawn) == "none"
    page.get_by_label("Rejected drafts").filter(visible=True).check()
    assert rejected.evaluate(drawn) != "none"
    assert output(page, "generate").text_content() == saved_run(page, tmp_path / "run.json").text
    unfold(page, "What if it ran elsewhere?")
    press(page, "Race the three")
    assert int(cells(page, "What if", "Speculative")[2]) < 32


def test_two_visitors_each_get_their_own_stream(visit):
    pages = {"Paris": visit(), "Rome": visit()}
    start_generating(pages["Paris"], "What is the capital of France?", "Routed")
    start_generating(pages["Rome"], "What is the capital of Italy?")
    for city, page in pages.items():
        reach(page, "generate", "done", LOADING_MS)
        assert re.findall("Paris|Rome", output(page, "generate").text_content())[0] == city
    assert cells(pages["Paris"], "Where the time went", "Router")[0] != "0 ms"


def test_stop_keeps_the_text_and_closing_the_tab_frees_the_model(visit, tmp_path):
    stopping, leaving = visit(), visit()
    start_generating(stopping, ENDLESS, "Large", 1000)
    reach(stopping, "generate", "streaming", LOADING_MS)
    press(stopping, "Stop")
    run = saved_run(stopping, tmp_path / "stopped.json")
    reach(stopping, "generate", "done")
    assert (run.status, run.text) == ("cancelled", output(stopping, "generate").text_content())

    start_generating(leaving, ENDLESS, "Large", 1000)
    reach(leaving, "generate", "streaming")
    leaving.goto("about:blank")
    start_generating(stopping, "Say hello.")
    expect(stopping.get_by_text("Real, small")).to_be_visible()
    reach(stopping, "generate", "done")
    assert saved_run(stopping, tmp_path / "alone.json").concurrency == 1


def test_a_prompt_past_the_context_gets_both_lengths(visit):
    page = visit()
    start_generating(page, "word " * 3000)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"30\d\d tokens.*2048"), timeout=LOADING_MS)
    reach(page, "generate", "failed")


def test_the_chat_prototype_can_reply_from_the_small_model(visit):
    page = visit(ttft_ms=100, tps=50)
    open_tab(page, "Chat prototype")
    page.get_by_role("radio", name="The small model").check()
    fill(page, "Your message", "What is the capital of France?")
    page.keyboard.press("Enter")
    expect(output(page, "chat")).to_contain_text("Paris", timeout=LOADING_MS)


def test_the_slider_over_the_shipped_curves_sets_the_share(visit):
    with running_playground("--large", LARGE_MODEL) as url:
        page = visit(url)
        open_tab(page, "Generate")
        expect(page.get_by_text("times as fast as the large model")).to_be_visible()
        fill(page, "Escalate this share", 0.35)
        page.keyboard.press("Tab")
        expect(page.get_by_label("Share of tokens to escalate", exact=True).filter(visible=True)).to_have_value("0.35")
        page.close()


def test_a_routed_run_is_raced_under_other_hardware(visit):
    page = visit()
    start_generating(page, "Describe Paris.", "Routed", 12)
    expect(page.get_by_role("button", name="Save the trace")).to_be_visible(timeout=LOADING_MS)
    unfold(page, "What if it ran elsewhere?")
    press(page, "Race the three")
    reach(page, "what-if-2", "done")
    assert output(page, "what-if-2").text_content() == output(page, "generate").text_content()
    assert cells(page, "What if", "Large only")[2] == "1"
    expect(page.get_by_role("img", name="E2E against the round trip")).to_be_visible()
    choose(page, "Run", "Recorded: speculative")
    press(page, "Race the three")
    expect(lane(page, "what-if-2")).to_contain_text("Speculative")
