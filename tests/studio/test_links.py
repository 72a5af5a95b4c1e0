import base64
import json
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.timing.presets import presets

from tests.conftest import HOSTILE, ROOT
from tokenpace.setup.display import DisplayPolicy, Look
from tokenpace.setup.links import read_link, setup_from_link, setup_from_query, setup_query
from tokenpace.setup.setup import LaneSetup, Setup


def packed(data):
    return {"setup": base64.urlsafe_b64encode(zlib.compress(data)).decode()}


def test_a_link_holds_the_whole_setup():
    lanes = [LaneSetup(profile=presets()["poor-mobile"], policy=DisplayPolicy(kind="adaptive")), LaneSetup()]
    setup = Setup(text=f"{HOSTILE} 雪", seed=7, look=Look(frame="phone", fade=True), lanes=lanes)
    assert setup_from_link(f"http://localhost/?{setup_query(setup)}&autoplay=1") == setup


def test_a_version_1_link_opens_whole():
    setup = setup_from_link((ROOT / "tests/formats/link-v1.txt").read_text().strip())
    assert (setup.text, setup.seed, setup.look.frame) == ("Hello, 雪", 7, "phone")
    assert [(lane.profile.ttft_ms, lane.policy.kind) for lane in setup.lanes] == [(250, "adaptive"), (1000, "raw")]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (packed(b'{"format": "tokenpace.link", "version": 2}'), "Upgrade tokenpace"),
        (packed(b" " * 50_000_000), "damaged"),
        ({"setup": setup_query(Setup())[6:-9]}, "cut short"),
        ({"profile": "/etc/passwd"}, "no preset"),
        ({"ttft_ms": "-1"}, "TTFT"),
    ],
    ids=["newer", "bomb", "cut", "path", "negative"],
)
def test_a_bad_link_gets_a_message(query, message):
    with pytest.raises(InputError, match=message):
        setup_from_query(query)


@given(st.dictionaries(st.sampled_from(["setup", "tps", "ttft_ms", "text", "seed", "prompt_tokens"]), st.text()))
def test_any_query_opens_or_gets_our_own_error(query):
    with suppress(InputError):
        read_link(query)
        assert setup_from_query(query).lanes


def test_unknown_parts_of_a_packed_link_are_named_and_the_rest_is_kept():
    lanes = [{"profile": {"ttft_ms": 250, "warp": 9}, "policy": {"kind": "morse"}}]
    document = {"format": "tokenpace.link", "version": 1, "text": "Kept", "sound": True, "lanes": lanes}
    setup, [note] = read_link(packed(json.dumps(document).encode()))
    assert (setup.text, setup.lanes[0].profile.ttft_ms, setup.lanes[0].policy.kind) == ("Kept", 250, "raw")
    assert all(name in note for name in ("sound", "lanes.profile.warp", "lanes.policy.kind"))


def test_a_bad_parameter_is_named_and_the_rest_is_kept():
    setup, [note] = read_link({"ttft_ms": "70", "tps": "NaN", "utm_source": "mail", "autoplay": "1"})
    assert (setup.lanes[0].profile.ttft_ms, setup.lanes[0].profile.tokens_per_s) == (70, 10)
    assert "“tps” is left out" in note
    assert read_link({"__theme": "dark"}) == (None, [])


def test_a_link_names_hardware_as_people_do():
    [lane] = setup_from_query({"device": "4090", "model": "llama3.1:8b", "quant": "q8_0"}).lanes
    assert lane.profile.name == "Llama 3.1 8B Q8_0 on NVIDIA RTX 4090"


@pytest.mark.parametrize(
    ("query", "message"),
    [("", "holds no set-up"), ("tab=compare&text=Hi", "holds no set-up"), ("ttft=300&tps=20", "“ttft” cannot")],
)
def test_a_command_refuses_a_link_that_would_play_the_defaults_in_its_place(cli, tmp_path, query, message):
    link = f"http://127.0.0.1:7860/?{query}"
    for result in (cli("export", link, "--out", tmp_path / "a.html"), cli("study", "new", link, link)):
        assert (result.status, message in result.err) == (2, True)
