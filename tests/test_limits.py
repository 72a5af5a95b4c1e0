"""The table of limits, and stored files that are damaged in any one place."""

import base64
import copy
import json
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenpace
from benchmarks.limits import past_the_limits
from emulator.records.trace import trace_json
from emulator.timing.emulation import sample_text
from emulator.timing.profile import profile_json
from emulator.timing.what_if import Scenario, what_if
from tests.conftest import ROOT
from tokenpace.studio.links import setup_from_query
from tokenpace.studio.recordings import recorded_modes
from tokenpace.studio.scenes import race
from tokenpace.studio.views.comparison import against_profile

ODD = [None, True, -1, 0, 0.5, 10**9, 10**30, 1e308, 1e-308, "", "x", "\ud800", [], [0], [[]], {}, {"x": 1}]


def test_each_limit_is_refused_by_name(tmp_path, tokenpace_mock):
    for _, words, work in past_the_limits(tmp_path, tokenpace_mock.url):
        with pytest.raises(tokenpace.TokenpaceError, match=words):
            work()


def damaged(document, data):
    """With one value, at any depth, replaced by an odd one."""
    inner = document = copy.deepcopy(document)
    while True:
        key = data.draw(st.sampled_from(list(inner) if isinstance(inner, dict) else range(len(inner))))
        if not (inner[key] and isinstance(inner[key], dict | list)) or not data.draw(st.integers(0, 7)):
            inner[key] = data.draw(st.sampled_from(ODD))
            return json.dumps(document)
        inner = inner[key]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "file.json"


@given(st.data())
def test_a_damaged_link_plays_or_gets_our_own_error(data):
    packed = (ROOT / "tests" / "formats" / "link-v1.txt").read_text().partition("setup=")[2].partition("&")[0].strip()
    document = json.loads(zlib.decompress(base64.urlsafe_b64decode(packed + "==")))
    document["lanes"] = [document["lanes"][0]]
    text = damaged({key: document[key] for key in ("lanes", "look", "text", "seed", "version", "format")}, data)
    with suppress(tokenpace.InputError):
        setup = setup_from_query({"setup": base64.urlsafe_b64encode(zlib.compress(text.encode())).decode()})
        assert race(setup.runs())["lanes"].encode()


@pytest.mark.parametrize("mode", ["routed", "speculative"])
@given(data=st.data())
def test_a_damaged_trace_is_played_fitted_and_retimed_or_gets_our_own_error(file, mode, data):
    run = recorded_modes()[mode]
    [whole] = json.loads(trace_json([run.changed(events=run.events[:10])]))["runs"]
    part = data.draw(st.sampled_from([whole, {"events": whole["events"]}]))
    file.write_text(f'{{"format": "tokenpace.trace", "version": 1, "runs": [{damaged(part, data)}]}}')
    scenario = Scenario(small=tokenpace.Profile(), large=tokenpace.Profile())
    for use in (race, lambda runs: against_profile(runs, tokenpace.fit(runs)), lambda runs: what_if(runs[0], scenario)):
        with suppress(tokenpace.InputError):
            assert use(tokenpace.import_runs(file))


@given(data=st.data())
def test_a_damaged_profile_is_emulated_or_gets_our_own_error(file, data):
    fitted = tokenpace.fit([recorded_modes()[mode] for mode in ("routed", "speculative")])
    file.write_text(damaged(json.loads(profile_json(fitted)), data))
    with suppress(tokenpace.InputError):
        assert tokenpace.emulate(sample_text(), tokenpace.load_profile(str(file))).text == sample_text()
