"""Compare, on the light pair."""

import re

import pytest
from playwright.sync_api import expect
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import save_trace

from tests import tiny
from tests.browser.conftest import (
    LOADING_MS,
    cells,
    choose,
    drop,
    fill,
    lane,
    open_tab,
    output,
    press,
    reach,
    reload,
    running_playground,
    unfold,
)
from tests.browser.tabs import (
    alert,
    button,
    chart_texts,
    check_axe,
    control,
    delete_saved,
    open_figures,
    radio,
    saved_runs,
    shown,
    tab_to,
    watch_canvases,
)

ERROR = re.compile(r"The twin finished (within )?[\d,]+%.* It had never seen this prompt\.")
UNTOLD = "Add the twin that is told only the text"


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 844)])
def test_it_opens_on_a_recorded_run_beside_its_twin(visit, width, height):
    page = visit(tab="compare", context={"viewport": {"width": width, "height": height}})
    watch_canvases(page)
    expect(output(page, "recorded-twin")).to_contain_text(re.compile(r"\w"))
    in_sight = [lane(page, "recorded-real"), lane(page, "recorded-twin"), shown(page, ERROR), button(page, "Run")]
    for part in [*in_sight, shown(page, "Recorded earlier, on")]:
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(lane(page, "recorded-twin")).to_contain_text(re.compile("routed, .* told the text and each model call"))
    question = control(page, "Prompt").input_value()
    for name in ("recorded-real", "recorded-twin"):
        expect(lane(page, name).get_by_text(question)).to_be_visible()
    control(page, UNTOLD).check()
    expect(lane(page, "recorded-twin-untold")).to_contain_text("told only the text")
    assert {"Time (s)", "Tokens"} <= set(chart_texts(page, "Tokens over time"))
    press(page, "Stop")
    expect(button(page, "Stop")).to_be_hidden()


def test_with_reduced_motion_the_recording_waits_behind_play(visit):
    page = visit(tab="compare", context={"reduced_motion": "reduce"})
    expect(shown(page, ERROR)).to_be_visible()
    page.wait_for_timeout(1000)
    reach(page, "recorded-real", "idle")
    tab_to(page, button(page, "Play"))
    page.keyboard.press("Enter")
    expect(output(page, "recorded-real")).to_contain_text(re.compile(r"\w"))


def test_a_routed_run_races_its_told_twin_and_closes_the_loop(visit, tmp_path):
    page = visit(tab="compare", prompt="Describe Paris.", mode="routed", share=0.3, max_tokens=40, autoplay=1)
    reach(page, "real", "done", LOADING_MS)
    reach(page, "twin", "done")
    [run] = saved_runs(page, tmp_path / "trace.json")
    assert output(page, "real").text_content() == output(page, "twin").text_content() == run.text
    for name in ("real", "twin"):
        assert output(page, name).locator('[data-source="large"]').count() == run.escalated_tokens() > 0
    expect(shown(page, ERROR)).to_be_visible()
    open_figures(page)
    expect(page.get_by_role("columnheader", name="Noise floor")).to_be_visible()
    told_error = float(cells(page, "Emulated against measured", "E2E")[2].rstrip("%"))
    assert int(re.search(r"\d+", shown(page, ERROR).text_content())[0]) == pytest.approx(told_error, abs=1.05)
    output(page, "real").locator('[data-source="large"]').filter(has_text=re.compile(r"\w")).first.hover()
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile("score.*Took.*small model would have", re.DOTALL))

    fill(page, "Prompt", " ")
    press(page, "Run")
    expect(alert(page)).to_contain_text(re.compile("The prompt is empty.*show your last result"))
    expect(output(page, "twin")).to_have_text(run.text)
    radio(page, "Small").check()
    reload(page, "compare")
    expect(output(page, "twin")).to_have_text(run.text)
    expect(radio(page, "Small")).to_be_checked()

    # The form now says Small, and the stored run must still meet a routed twin.
    drop(page, tmp_path / "trace.json")
    expect(shown(page, "It has no twin yet")).to_be_visible()
    unfold(page, "Use a saved run or profile")
    press(page, "Race")
    expect(lane(page, "twin")).to_contain_text("routed, SmolLM2 135M + 360M", timeout=LOADING_MS)
    expect(shown(page, ERROR)).to_be_visible()

    choose(page, "Emulated lane", "My sliders")
    fill(page, "Wait for the first word (TTFT, ms)", 70)
    press(page, "Race")
    expect(lane(page, "twin")).to_contain_text("My sliders")
    expect(shown(page, "The emulated lane follows your sliders")).to_be_visible()
    open_figures(page)
    assert cells(page, "Emulated against measured", "TTFT")[0] == "70.0 ms"
    unfold(page, "More")
    check_axe(page)
    press(page, "Send the profile to Emulate")
    expect(lane(page, "emulate")).to_contain_text("first word 70 ms")


def test_a_race_of_two_saved_runs_goes_when_one_is_deleted(visit, tmp_path):
    page = visit(tab="compare")
    save_trace([Run(events=[Event(t_ms=1, text="My "), Event(t_ms=2, text="secret")])], tmp_path / "secret.json")
    drop(page, tmp_path / "secret.json")
    expect(shown(page, "It has no twin yet")).to_be_visible()
    unfold(page, "Use a saved run or profile")
    choose(page, "Emulated lane", "Recorded: routed")
    press(page, "Race")
    expect(shown(page, "It has no twin yet")).to_be_hidden()
    assert len(saved_runs(page, tmp_path / "both.json")) == 2
    delete_saved(page, "secret.json")
    reload(page, "compare")
    expect(lane(page, "recorded-real")).to_be_visible()
    expect(page.get_by_text("My secret")).to_have_count(0)


def test_run_it_for_real_holds_a_lanes_pace_beside_its_emulation(visit, tmp_path):
    page = visit(tab="compare", max_tokens=16, prompt="Describe Rome.")
    open_tab(page, "Emulate")
    pace = re.search(r"([\d.]+) tokens/s", lane(page, "emulate").locator(".tp-subtitle").text_content())[1]
    title = lane(page, "emulate").locator("strong").first.text_content()
    press(page, "Run it for real")
    [run] = saved_runs(page, tmp_path / "paced.json")
    assert (run.mode, run.settings["target_tps"]) == ("routed", float(pace))
    expect(lane(page, "twin")).to_contain_text(f"Emulated · {title}")
    expect(shown(page, f"Asked for {pace} tokens/s")).to_be_visible()
    expect(control(page, "Pace to hold (tokens a second)")).to_have_value(pace)

    press(page, "Run")
    expect(lane(page, "twin")).to_contain_text("Emulated · its twin", timeout=LOADING_MS)
    expect(shown(page, ERROR)).to_be_visible()
    press(page, "Send the profile to Emulate")
    expect(lane(page, "emulate")).to_contain_text("This machine")
    expect(control(page, "Prompt tokens").first).to_have_value(str(run.prompt_tokens))


def test_all_five_modes_race_from_a_link_whose_unknown_parts_are_named(visit, tmp_path):
    prompt = "Count from 1 to 9, three times over."
    page = visit(tab="compare", prompt=prompt, mode="speculative", max_tokens=24, share=7, colour="red")
    expect(shown(page, re.compile("share was left out.*colour"))).to_be_visible()
    expect(control(page, "Prompt")).to_have_value(prompt)
    unfold(page, "More")
    choose(page, "Draft length", "3")
    unfold(page, "Race all five modes")
    press(page, "Run all five")
    for mode in ("large", "speculative", "cascade", "routed", "small"):
        reach(page, mode, "done", LOADING_MS)
    runs = saved_runs(page, tmp_path / "five.json")
    assert [output(page, run.mode).text_content() for run in runs] == [run.text for run in runs]
    assert [run.concurrency for run in runs] == [1] * 5
    first = min(runs, key=lambda run: run.metrics.e2e_ms)
    expect(shown(page, f"{first.mode.title()} finished first")).to_be_visible()
    drafted = [event for event in runs[3].events if event.source == "draft"]
    open_figures(page)
    written_by = cells(page, "The five modes", "Speculative")[-1]
    assert drafted and written_by == f"{len(drafted) / runs[3].metrics.output_tokens:.0%} drafts"


def test_in_public_a_stored_run_gets_a_twin_only_on_the_owners_models(visit, tmp_path):
    small, large = (tiny.save_model(tmp_path / name, seed=seed) for seed, name in enumerate(("small", "large")))
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "TOKENPACE_CACHE": str(tmp_path / "cache")}
    with running_playground("--public", "--small", small, "--large", large, **offline) as url:
        page = visit(url, tab="compare", prompt="Hello", mode="small", max_tokens=8, autoplay=1)
        [run] = saved_runs(page, tmp_path / "own.json")
        unfold(page, "Use a saved run or profile")
        for name, stored in {
            "fp32": run.changed(models=[run.models[0].model_copy(update={"precision": "fp32"})]),
            "int8": run,
        }.items():
            save_trace([stored], tmp_path / f"{name}.json")
            drop(page, tmp_path / f"{name}.json")
            expect(control(page, "Saved run")).to_have_value(re.compile(name))
            expect(shown(page, "It has no twin yet")).to_be_visible()
            expect(alert(page)).to_have_count(0)
            press(page, "Race")
            expect(shown(page, ERROR if stored is run else "only for runs of its own models")).to_be_visible()
        page.close()
