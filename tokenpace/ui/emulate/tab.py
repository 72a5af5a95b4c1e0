"""Emulate: race a set-up, chat under it, test it blind, and take it away.

Its controls are one custom component, assets/page/emulate/tab.js. As Gradio's own they would be hundreds, and each
move of a slider would cost the player whole frames.
"""

import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from tokenpace.emulator.files.reading import read_text
from tokenpace.emulator.timing.emulation import check_text, sample_text
from tokenpace.emulator.timing.presets import hosted_presets
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.turns.script import load_script
from tokenpace.emulator.validation import validate
from tokenpace.reports.verdicts import USE_NAMES
from tokenpace.scene.scene import Scene, packed
from tokenpace.setup.display import POLICY_NAMES
from tokenpace.setup.samples import CONVERSATIONS, SAMPLES, sample_conversation
from tokenpace.setup.setup import MAX_LANES
from tokenpace.study.votes import read_votes
from tokenpace.ui.emulate import blind, calls, chat, conversations, hardware, hosted, verdicts
from tokenpace.ui.emulate.draft import LaneDraft
from tokenpace.ui.emulate.examples import examples
from tokenpace.ui.emulate.export import make_file
from tokenpace.ui.emulate.relays import add_job_relay
from tokenpace.ui.emulate.voice import make_clips
from tokenpace.ui.jobs import LONG_WORK, job_for, unless_replaced
from tokenpace.ui.page_calls import server_function
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.scripts import mounted, unseen
from tokenpace.ui.streaming import streamed
from tokenpace.ui.widgets import QUIET, Updates, errors_as_toasts

_ANSWERS: list[Any] = [
    calls.play,
    calls.open_link,
    calls.share,
    verdicts.judge_lane,
    hosted.todays_hosted,
    hosted.keep_profile,
    conversations.conversation_entries,
    conversations.set_silence,
    blind.blind_round,
    blind.study_setup,
    blind.count_votes,
    chat.chat_download,
    hardware.find_hardware,
    hardware.this_computer,
    hardware.correct,
]


class EmulateTab:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        functions = [server_function(playground, answer) for answer in _ANSWERS]
        gr.HTML(
            html_template="<div></div>", server_functions=functions, **mounted("emulate/tab", **_options(playground))
        )
        self._chat = unseen("relay", name="chat")
        self._arrivals = unseen("relay", name="arrivals")
        self._chat.submit(self._reply, None, self._chat, **LONG_WORK)
        unseen("relay", name="pace").submit(self._send_pace, None, playground.handover.outputs, **QUIET)
        add_job_relay(playground, "export", make_file)
        add_job_relay(playground, "voice", make_clips)
        playground.handover.receive("emulate", self._receive_item, [self._arrivals])
        playground.handover.receive("votes", self._receive_votes, [self._arrivals])
        playground.handover.receive("script", self._receive_script, [self._arrivals])
        playground.handover.receive("text", self._receive_text, [self._arrivals])

    @streamed
    def _reply(self, sent: gr.EventData, request: gr.Request) -> Iterator[Updates]:
        with errors_as_toasts():
            turn = validate(chat.ChatCall, sent.content)
        try:
            with job_for(request, "chat", self._playground.public and turn.source == "model") as job:
                for scene in unless_replaced(job, chat.reply(self._playground, job, turn)):
                    yield {self._chat: scene}
        except gr.Error as refusal:
            yield {self._chat: chat.failure(turn, refusal.message)}

    def _send_pace(self, sent: gr.EventData) -> Updates:
        with errors_as_toasts():
            return self._playground.handover.send_pace(validate(Profile, sent.content))

    def _receive_item(self, key: str, items: SavedItems) -> Updates:
        if items.turns(key):
            return self._arrival("recording", key)
        return self._arrival("run" if items.holds_runs(key) else "profile", key)

    def _receive_votes(self, paths: list[Path], _: SavedItems) -> Updates:
        return self._arrival("votes", [vote for path in paths for vote in read_votes(path)])

    def _receive_script(self, paths: list[Path], _: SavedItems) -> Updates:
        return self._arrival("script", load_script(paths[0]).model_dump(), name=paths[0].name)

    def _receive_text(self, paths: list[Path], _: SavedItems) -> Updates:
        text = read_text(paths[0])
        check_text(text)
        return self._arrival("text", text)

    def _arrival(self, kind: str, content: Any, **details: Any) -> Updates:
        """The id makes it a change, even if the same thing came last."""
        return {self._arrivals: packed({"id": uuid.uuid4().hex, "kind": kind, "content": content, **details})}


def _options(playground: Playground) -> dict[str, Any]:
    """What the tab offers, and what it starts from."""
    return {
        "examples": {name: draft.model_dump() for name, draft in examples(playground.menus.items_of("")).items()},
        "lane": LaneDraft().model_dump(),
        "hosted": [(profile.name, key) for key, profile in hosted_presets().items()],
        "uses": [(name, use) for use, name in USE_NAMES.items()],
        "max_lanes": MAX_LANES,
        "samples": {
            name: {"label": sample.label, "text": sample_text(name), "look": sample.look()}
            for name, sample in SAMPLES.items()
        },
        "conversations": {
            name: {"label": label, "text": sample_conversation(name)} for name, label in CONVERSATIONS.items()
        },
        "policies": [(name, kind) for kind, name in POLICY_NAMES.items()],
        "tokenizers": playground.tokenizers,
        "public": playground.public,
        "blank_chat": Scene(lanes=[chat.BLANK_LANE]).model_dump(),
        **hardware.catalogues(),
    }
