"""A Space with an empty cache, on tiny models: through the page, Gradio's API and /v1."""

import hashlib
import inspect
import re
from contextlib import ExitStack

import gradio as gr
import pytest
from gradio import state_holder
from playwright.sync_api import expect

from benchmarks.support.visitors import Visitor
from tests import tiny
from tests.browser.conftest import open_tab, output, press, running_playground, upload
from tests.browser.tabs import shown
from tokenpace.store.saved import Store
from tokenpace.ui.public import limits
from tokenpace.ui.public.rationing import visitor_of
from tokenpace.ui.saved_items import SavedItemMenus
from tokenpace.ui.sessions import Sessions


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """Offline, so the light pair cannot be prepared, and the page must answer all the same."""
    root = tmp_path_factory.mktemp("space")
    small, large = (tiny.save_model(root / name, seed=seed) for seed, name in enumerate(("small", "large")))
    environment = {"SPACE_ID": "owner/tokenpace", "GRADIO_SSR_MODE": "true", "HF_HUB_OFFLINE": "1"}
    environment |= {"TOKENPACE_CACHE": str(root / "cache"), "HF_HOME": str(root / "hub")}
    with running_playground("--small", small, "--large", large, "--host", "127.0.0.1", **environment) as url:
        yield url


@pytest.fixture
def visitor(space, addresses=iter(range(1, 250))):  # noqa: B008
    return lambda: Visitor(space, f"192.0.2.{next(addresses)}")


def test_every_tab_shows_a_recorded_run_before_any_download(visit, space):
    page = visit(space, tokenizer="/etc")
    expect(page.locator(".tp-notice[role=status]")).to_contain_text("offers only")
    for tab, name in {"Generate": "generate", "Compare": "twin", "Measure": "measure"}.items():
        open_tab(page, tab)
        expect(output(page, f"recorded-{name}")).to_contain_text(re.compile(r"\w+ \w+"))
        expect(page.get_by_text("Recorded earlier").filter(visible=True)).to_be_visible()
    expect(page.get_by_label("URL", exact=True)).to_be_hidden()
    press(page, "Check its twin")
    expect(shown(page, "It was not fitted on the run that it predicted")).to_be_visible()
    open_tab(page, "Serve")
    expect(page.get_by_role("button", name="Serve this")).to_be_hidden()


def test_the_owners_models_run_and_nothing_else(visitor, tmp_path):
    assert visitor().press("Generate", {"Mode": "speculative", "Max tokens": 8})["lanes"][0]["status"] == "complete"
    own = str(tiny.save_model(tmp_path / "own"))
    as_they_are = "runs its own models as they are"
    refused = [
        ("Generate", {"Large model": own}, "not in the list"),
        ("Generate", {"Small model": own}, "not in the list"),
        ("Generate", {"Router": f"{own}/model.safetensors"}, "not in the list"),
        ("Generate", {"Large model's precision": "fp32"}, as_they_are),
        ("Generate", {"Mode": "speculative", "Drafter": "eagle", "Draft head": own}, as_they_are),
        ("Generate", {"Max tokens": limits.REPLY_TOKENS + 1}, "allows 256 tokens in a reply"),
        ("Run all five", {"Prompt": "x" * (limits.PROMPT_CHARACTERS + 1)}, "allows 4,000 characters"),
        ("Measure", {"Requests at once": "1, 2"}, "measures at one load"),
        ("Measure", {"Requests at once": "5"}, "allows 16 requests in a measurement, and this is 20"),
        ("Measure", {"Max tokens": 400}, "allows 256 tokens in a reply"),
        ("Measure", {"Max tokens": 200, "Requests at once": "4"}, "allows 2,048 tokens in a measurement"),
        ("Race", {"Saved run": "recorded-routed"}, "offers only"),
        ("Measure", {"What to measure": "endpoint"}, "not in the list"),
    ]
    for button, settings, reason in refused:
        assert reason in visitor().press(button, settings)["error"], list(settings)


def test_emulate_opens_no_path_or_hub_id_and_keeps_to_its_limits(visitor, tmp_path):
    asking = visitor()
    (own := tmp_path / "own.csv").write_text("ttft_ms,e2e_ms,output_tokens\n30,90,3\n")
    hardware = {"device": "4090", "model": "someone/model"}
    plain = {"text": "Hi", "lanes": [{}]}
    refused = [
        (asking.emulate(tokenizer=str(tmp_path)), "offers only"),
        (asking.emulate(text="x" * (limits.TEXT_CHARACTERS + 1)), "allows 50,000 characters of text"),
        (asking.emulate(text="x" * 2 * limits.UPLOAD_BYTES), "413: This playground takes 2 MB"),
        (asking.emulate({"source": "hardware", "hardware": hardware}), "Hub ids are off"),
        (asking.call("find_hardware", hardware=hardware, seeks="devices", draft=plain), "Hub ids are off"),
        (asking.call("correct", hardware=hardware, upload=str(own), of_this_model=False), "no longer"),
    ]
    for answer, reason in refused:
        assert reason in answer["error"]


def test_gradio_is_not_asked_to_fetch_a_url(visitor, scripted):
    server, asking = scripted(), visitor()
    as_a_file = {"path": server.url, "meta": {"_type": "gradio.FileData"}}
    assert "opens no URL" in asking.emulate(text=as_a_file)["error"]
    for path in (f"file={server.url}", f"file/{server.url}", f"proxy={server.url}", "deep_link?session_hash=x"):
        assert "opens no URL" in asking.http.get(f"/gradio_api/{path}").text
    assert not server.requests


def test_uploads_downloads_and_stop_work_in_public(visit, space, tmp_path):
    page = visit(space)
    open_tab(page, "Measure")
    (tmp_path / "mine.csv").write_text("ttft_ms,e2e_ms,output_tokens\n30,90,3\n")
    page.get_by_role("radio", name="A file").check()
    upload(page, "Import a file", tmp_path / "mine.csv")
    with page.expect_download() as download:
        press(page, "Save the trace")
    assert "tokenpace.trace" in download.value.path().read_text()
    page.get_by_role("radio", name="This playground's mock").check()
    press(page, "Measure")
    with page.expect_response(lambda response: "/stop/" in response.url) as stopped:
        press(page, "Stop")
    assert stopped.value.ok


def test_a_visitor_has_a_ration_of_runs_that_a_new_tab_does_not_renew(visitor, space):
    address = (greedy := visitor()).http.headers["x-forwarded-for"]
    errors = (Visitor(space, address).press("Generate", {"Prompt": ""})["error"] for _ in range(60))
    assert next(at for at, error in enumerate(errors) if "runs a minute" in error) >= limits.JOBS_A_MINUTE_EACH
    assert not greedy.emulate()["error"]
    assert not visitor().press("Generate", {"Mode": "small", "Max tokens": 2})["error"]


def test_the_mock_caps_tokens_streams_and_rate_for_each_visitor(visitor):
    first, second = visitor().http, visitor().http
    quick = {"json": {"prompt": "Hi", "max_tokens": 1}, "headers": {"x-tokenpace-ttft-ms": "0"}}
    assert (
        "4,096"
        in first.post(
            "/v1/completions",
            json={"prompt": "Hi", "max_tokens": 5000},
            headers={"x-tokenpace-natural-length": "false"},
        ).text
    )
    with ExitStack() as streams:
        for _ in range(limits.MOCK_STREAMS_EACH):
            slow = {"prompt": "Hi", "max_tokens": 4000, "stream": True}
            streams.enter_context(first.stream("POST", "/v1/completions", json=slow))
        assert "streams at once" in first.post("/v1/completions", **quick).json()["error"]["message"]
        statuses = (second.post("/v1/completions", **quick).status_code for _ in range(1000))
        assert next(at for at, status in enumerate(statuses) if status == 429) >= limits.MOCK_REQUESTS_A_MINUTE_EACH


def test_visitors_see_neither_each_others_runs_nor_their_requests(visitor, visit, space):
    first, second = visitor(), visitor()
    first.press("Generate", {"Prompt": "My secret", "Mode": "small", "Max tokens": 2})
    first.http.post("/v1/responses", json={"input": "My secret", "max_output_tokens": 1})
    assert "My secret" not in second.http.get("/config").text
    page = visit(space)
    # A visitor is an address, and the other tests' browsers share this machine's.
    page.set_extra_http_headers({"x-forwarded-for": "198.51.100.1"})
    page.reload()
    open_tab(page, "Serve")
    press(page, "Send a request from this page")
    requests = page.get_by_role("group", name="Latest requests")
    expect(requests).to_contain_text("/v1/chat/completions")
    expect(requests).not_to_contain_text("/v1/responses")
    for _ in range(3):  # More than the whole server's list holds.
        other = visitor().http
        assert [other.post("/v1/responses", json={}).status_code for _ in range(20)] == [400] * 20
    press(page, "Send a request from this page")
    expect(page.get_by_text("2 requests from you so far").last).to_be_visible()
    expect(requests.get_by_text("/v1/chat/completions")).to_have_count(2)
    assert first.http.post("/control/next", json={"fault": 500}).status_code == 403


def test_a_study_in_public_takes_a_strangers_vote_and_shows_it_to_its_owner_alone(visit, new_page, space):
    page = visit(space, ttft_ms=0, tps=1000, text="Short.")
    press(page, "Add a lane")
    press(page, "Test it on people")
    expect(page.get_by_text(re.compile("disk does not last.*kept for 30 days"))).to_be_visible()
    page.get_by_label("Rounds").fill("1")
    press(page, "Make a vote-only link")
    link = page.get_by_role("group", name="Send this to viewers").text_content()

    viewer = new_page()
    viewer.goto(link)
    press(viewer, "Start")
    expect(output(viewer, "blind-2")).to_have_text("Short.")
    assert "tokens/s" not in viewer.locator("body").inner_text()
    press(viewer, "No preference")
    expect(viewer.get_by_role("heading", name="Thank you")).to_be_visible()
    viewer.goto(link.replace("/study/", "/votes/"))
    expect(viewer.get_by_text("There is no study at this link.")).to_be_visible()

    with page.expect_popup() as popup:
        page.get_by_role("link", name="See the votes").click()
    expect(popup.value.locator(".tp-figures")).to_contain_text("No preference1Viewers1")
    expect(popup.value.get_by_text("deletes the study and its votes on")).to_be_visible()


def test_a_saved_profile_is_its_browsers_alone_and_a_menu_says_when_it_is_gone(visitor):
    first, second = visitor(), visitor()
    key = first.call("keep_profile", profile={"name": "My secret"})["key"]
    assert [each["name"] for each in first.call("list_saved")["items"]] == ["My secret"]
    assert second.call("list_saved")["items"] == []
    assert "no longer saved" in second.call("download_saved", key=key)["error"]
    assert "no longer saved" in second.press("Race", {"Saved run": key})["error"]


def test_the_private_part_of_gradio_that_sessions_builds_on_is_unchanged():
    """On a failure, read the new gradio/state_holder.py against ui/sessions.py, then update the digest."""
    assert hashlib.sha256(inspect.getsource(state_holder).encode()).hexdigest()[:12] == "ba948b898041"


def test_a_new_tab_describes_no_component(monkeypatch, tmp_path):
    with gr.Blocks() as page:
        box = gr.Textbox()
        menus = SavedItemMenus(Store(tmp_path / "saved.sqlite"))
    (states := Sessions(menus)).set_blocks(page)
    monkeypatch.setattr(gr.Textbox, "get_config", lambda self: pytest.fail("Gradio described it again."))
    assert states["new"][box._id] is box
    states["new"][box._id] = box


def test_a_bucket_refills_evenly():
    rate = limits.Rate(2, clock := tiny.VirtualClock())
    assert [rate.allows(name) for name in "aaab"] == [True, True, False, True]
    clock.sleep(30)
    assert [rate.allows("a"), rate.allows("a")] == [True, False]


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "wanted"),
    [
        ("10.0.0.7", "1.2.3.4, 5.6.7.8, 10.1.1.1", "5.6.7.8"),
        ("5.6.7.8", "1.2.3.4", "5.6.7.8"),
        ("10.0.0.7", "not an address", "10.0.0.7"),
        ("2a00:1:2:3:4:5:6:7", "", "2a00:1:2:3::/64"),
    ],
)
def test_a_forged_start_of_the_forwarding_header_does_not_count(peer, forwarded_for, wanted):
    assert visitor_of(peer, forwarded_for) == wanted
