"""A page, a site, a link or a study holds only the text that it can show."""

import json
import re

import pytest
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import save_trace
from tokenpace.emulator.records.turn import Span, Turn
from tokenpace.emulator.timing.profile import Profile

from tokenpace.scene.race import race
from tokenpace.setup.display import Look
from tokenpace.setup.links import setup_from_link, setup_query
from tokenpace.setup.samples import sample_conversation
from tokenpace.setup.setup import LaneSetup, RecordedTurns, Setup
from tokenpace.study.rounds import round_scene
from tokenpace.study.studies import Studies

CONVERSATION = """\
System: Walrus rules.
User: Find it.
Thinking: Platypus musings.
Tool lookup (1 s): Looking
Arguments: {"key": "Narwhal"}
Result: Pangolin rows.
Assistant: Here is the Gazelle.
"""
WORDS = ("Walrus", "Platypus", "Narwhal", "Pangolin", "Gazelle", "Ocelot", "lookup")


def words_in(packed):
    """Tokens are joined first, as a reader of the source would join them."""
    joined = re.sub(r'", ?"', "", packed)
    return {word for word in WORDS if word in joined}


def conversation(**look):
    return Setup(conversation=CONVERSATION, lanes=(LaneSetup(), LaneSetup()), look=Look(prompt="Ocelot?", **look))


@pytest.mark.parametrize(
    ("look", "shown"),
    [
        ({"frame": "chat"}, {"Gazelle", "lookup"}),
        ({"waiting": "timer"}, {"Gazelle", "lookup", "Platypus"}),
        ({"figures": False}, {"Gazelle"}),
    ],
)
def test_a_conversation_leaves_with_only_what_its_look_shows(look, shown):
    assert words_in(race(*conversation(**look).trace()).packed()) == shown


def test_a_study_holds_no_thinking_and_no_tools():
    assert words_in(round_scene(conversation(), "AB", 1).packed()) == {"Gazelle"}


@pytest.mark.parametrize(("waiting", "thoughts"), [("dots", set()), ("timer", {"Platypus"})])
def test_a_link_and_a_stored_study_hold_only_what_is_shown_of_a_conversation(tmp_path, waiting, thoughts):
    setup = conversation(waiting=waiting).changed(conversation=f"A note on the Walrus.\n{CONVERSATION}")
    studies = Studies(tmp_path / "studies.sqlite")
    study = studies.for_viewer(studies.make(setup, 1).vote.removeprefix("study/"))
    for shared in (setup_from_link(f"?{setup_query(setup)}"), study.setup()):
        assert words_in(shared.model_dump_json()) == {"Gazelle", "lookup", "Ocelot"} | thoughts
    assert words_in(studies.deal(study, "viewer")[1].packed()) == {"Gazelle"} | thoughts


@pytest.mark.parametrize(
    "text",
    [
        *(f"Mine.\n{sample_conversation(name)}" for name in ("support", "search", "coding", "voice")),
        CONVERSATION,
        CONVERSATION.replace('"Narwhal"', '\n  [1, 2.5, {"雪": null}]').replace("rows.", "rows.\n```\nUser: no\n```"),
        CONVERSATION.replace('"key": "Narwhal"', ""),
        CONVERSATION.replace('"key": "Narwhal"', '"a": 1'),
    ],
    ids=range(8),
)
def test_a_linked_conversation_plays_at_the_times_of_its_author(text):
    setup = Setup(conversation=text, lanes=[LaneSetup(profile=Profile(prefill_tps=500, jitter=0.5))])
    linked = setup_from_link(f"?{setup_query(setup)}")
    assert linked.conversation != text
    mine, theirs = (
        [(run.prompt_tokens, run.text, run.metrics) for run in each.trace().runs] for each in (setup, linked)
    )
    assert mine == theirs


def test_a_link_holds_no_text_of_the_calls_that_never_reached_the_user():
    runs = [
        Run(id="guard", text="Walrus"),
        Run(id="plan", events=[Event(t_ms=50, text="Platypus")]),
        Run(id="reply", events=[Event(t_ms=50, text="Gazelle")]),
    ]
    spans = [
        Span(kind="llm", name="", start_ms=at * 100, end_ms=at * 100 + 50, run=run.id) for at, run in enumerate(runs)
    ]
    spans[-1].output_ms = 250
    setup = Setup(recording=RecordedTurns(runs=runs, turns=[Turn(total_ms=250, spans=spans, answer=2)]))
    linked = setup_from_link(f"?{setup_query(setup)}")
    assert words_in(linked.model_dump_json()) == {"Gazelle"}
    assert race(*linked.trace()).lanes == race(*setup.trace()).lanes


def test_a_text_that_no_lane_plays_stays_out_of_a_link():
    setup = Setup(text="Walrus", lanes=[LaneSetup(run=Run(events=[Event(t_ms=1, text="Gazelle")]))])
    assert words_in(setup_from_link(f"?{setup_query(setup)}").model_dump_json()) == {"Gazelle"}


@pytest.mark.parametrize("output", [("--out", "site/index.html"), ("--site", "site")])
def test_a_recording_is_published_with_its_question_and_answer_alone(cli, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site").mkdir()
    pieces = [("reasoning", "Platy"), ("reasoning", "pus"), ("answer", "Gazelle"), ("tool", "Nar"), ("tool", "whal")]
    events = [Event(t_ms=100 + 10 * at, channel=channel, text=text) for at, (channel, text) in enumerate(pieces)]
    save_trace([Run(origin="remote", events=events, settings={"look": {"prompt": "Ocelot?"}})], "run.json")
    assert cli("export", "run.json", *output).status == 0
    assert words_in((tmp_path / "site" / "index.html").read_text("utf-8")) - {"Ocelot"} == {"Gazelle"}


@pytest.mark.parametrize(("frame", "question"), [("plain", ""), ("chat", "Ocelot?")])
def test_a_question_travels_only_in_a_frame_that_shows_it(frame, question):
    scene = race(Setup(text="Hi", look=Look(frame=frame, prompt="Ocelot?")).runs())
    assert json.loads(scene.packed())["look"]["prompt"] == question


def test_a_recording_shows_its_question_in_the_plain_frame():
    [lane] = race([Run(events=[Event(t_ms=1, text="Blue")], settings={"look": {"prompt": "Sky?"}})]).lanes
    assert lane.prompt == "Sky?"
