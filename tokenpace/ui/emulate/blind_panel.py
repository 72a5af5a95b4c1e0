"""Blind A/B: lanes A and B in a shuffled order with their settings hidden, and a tally of what the viewer picks."""

import hashlib
import random
import uuid
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import gradio as gr

from emulator.files.writing import write_atomically
from emulator.records.playable import playable_events
from tokenpace.reports.one_run import describe_run
from tokenpace.reports.profiles import describe_profile
from tokenpace.studio.scene import Lane, Report, Scene
from tokenpace.studio.scenes import lane
from tokenpace.studio.setup import LaneSetup, Setup
from tokenpace.studio.votes import Vote, read_votes, tally, votes_csv
from tokenpace.ui.downloads import offer
from tokenpace.ui.emulate.setup_form import SetupForm
from tokenpace.ui.widgets import QUIET, Updates, Values, errors_as_toasts, hint, player


@dataclass
class _Test:
    setup: Setup
    viewer: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    votes: list[Vote] = field(default_factory=list)
    order: str = "AB"

    def next_round(self) -> str:
        self.order = random.choice(("AB", "BA"))
        setup = self.setup.changed(seed=self.setup.seed + len(self.votes))
        lanes: list[Lane] = []
        for number, side in enumerate(self.order, 1):
            chosen = setup.lanes["AB".index(side)]
            events = playable_events(setup.run_of(chosen))
            shown = lane(
                f"blind-{number}", f"Reply {number}", events, policy=chosen.policy, markdown=setup.look.markdown
            )
            lanes.append(shown.changed(marks={}))
        question = f"Round {len(self.votes) + 1}. Which feels better?"
        return Scene(lanes=lanes, look=setup.look, autoplay=True, blind=True, notes=[question]).packed()

    def vote(self, position: int | None) -> None:
        a, b = map(_describe, self.setup.lanes)
        choice = "tie" if position is None else self.order[position]
        self.votes.append(Vote(f"viewer-{self.viewer}", len(self.votes) + 1, a, b, self.order[0], choice))


class BlindPanel:
    def __init__(self, form: SetupForm, controls: gr.Column) -> None:
        self._form, self._controls = form, controls
        self._test = gr.State(None)
        with gr.Column() as self._before:
            hint(
                "Set up lanes A and B, then start. Each round plays both in a shuffled order, with the settings hidden."
            )
            with gr.Row():
                start = gr.Button("Start a blind test", variant="primary")
                merge = gr.UploadButton("Merge viewers' CSV files", file_count="multiple")
        self._player = player(Scene())
        with gr.Row(visible=False) as self._ballot:
            picks = {0: gr.Button("Reply 1", variant="primary"), None: gr.Button("No preference")}
            picks[1] = gr.Button("Reply 2", variant="primary")
            finish = gr.Button("Finish and reveal")
        self._file = gr.File(label="Your votes", visible=False)

        outputs = [self._test, self._player, self._before, self._ballot, self._file, controls]
        start.click(self._start, form.inputs, outputs + form.outputs, **QUIET)
        for position, button in picks.items():
            button.click(partial(_vote, position), self._test, self._player, **QUIET)
        finish.click(self._finish, self._test, outputs, **QUIET)
        merge.upload(_merge, merge, self._player, **QUIET)

    def _start(self, values: Values) -> Updates:
        with errors_as_toasts():
            test = _Test(self._form.read(values, lanes=2))
            first_round = test.next_round()
        lanes = self._form.show_lanes(max(2, values[self._form.lane_count]))
        return self._layout(testing=True) | lanes | {self._test: test, self._player: first_round}

    def _finish(self, test: _Test | None) -> Updates:
        if not test or not test.votes:
            return self._layout(testing=False) | {self._player: Scene(notes=["No votes were cast."]).packed()}
        saved = offer(f"votes-{test.viewer}.csv", partial(write_atomically, content=votes_csv(test.votes)))
        return self._layout(testing=False) | {self._player: _result(test.votes), self._file: saved}

    def _layout(self, testing: bool) -> Updates:
        visible = {self._ballot: testing, self._before: not testing, self._controls: not testing, self._file: False}
        return {part: gr.update(visible=shown) for part, shown in visible.items()}


def _vote(position: int | None, test: _Test | None) -> str:
    if not test:
        raise gr.Error("This test has ended. Press Finish, and start another.", print_exception=False)
    test.vote(position)
    return test.next_round()


def _merge(paths: list[str]) -> str:
    with errors_as_toasts():
        return _result([vote for path in paths for vote in read_votes(Path(path))])


def _result(votes: list[Vote]) -> str:
    result = tally(votes)
    return Scene(report=Report(figures=result.figures(), notes=result.notes())).packed()


def _describe(chosen: LaneSetup) -> str:
    """Readable, and with a digest of every setting, so that only votes on the same pair merge."""
    timing = describe_run(chosen.run) if chosen.run else describe_profile(chosen.profile)
    settings = chosen.model_dump_json(exclude={"profile": {"fitted_on"}, "run": {"events"}})
    return f"{timing} · {chosen.policy.describe()} [{hashlib.sha256(settings.encode()).hexdigest()[:6]}]"
