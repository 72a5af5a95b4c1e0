import base64
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulator.errors import InputError
from emulator.timing.presets import presets
from tests.conftest import HOSTILE, ROOT
from tokenpace.studio.display import DisplayPolicy, Look
from tokenpace.studio.links import setup_from_link, setup_from_query, setup_query
from tokenpace.studio.setup import LaneSetup, Setup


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
        assert setup_from_query(query).lanes
