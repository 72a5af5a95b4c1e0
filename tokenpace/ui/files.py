"""A file that is dropped or chosen anywhere on the page goes to the tab that can use it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import gradio as gr

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import read_text
from tokenpace.emulator.importers.detect import UnknownFormatError
from tokenpace.emulator.text.prompts import holds_prompts
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.turns import conversation
from tokenpace.study.votes import holds_votes
from tokenpace.ui.downloads import uploaded
from tokenpace.ui.handover import FileKind, Handover, TabName
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.scripts import unseen
from tokenpace.ui.widgets import QUIET, Updates, errors_as_toasts

_TEXT_SUFFIXES = (".txt", ".md", ".markdown")
_TAKE_PROFILES: tuple[TabName, ...] = ("emulate", "compare", "serve")
_TAKE_RUNS: tuple[TabName, ...] = ("measure", "emulate", "compare", "serve")
"""A file goes to the first of these, unless it was dropped on another of them."""


class Files:
    def __init__(self, handover: Handover, items: gr.State, limit_bytes: int) -> None:
        self._handover = handover
        self._items = items
        drop = unseen("files", limit=limit_bytes)
        drop.submit(self._dropped, items, handover.outputs, **QUIET)

    def button(self, label: str, tab: TabName, **options: Any) -> gr.UploadButton:
        def chosen(paths: list[str], items: SavedItems) -> Updates:
            with errors_as_toasts():
                return self._route([Path(path) for path in paths], tab, items)

        button = gr.UploadButton(label, file_count="multiple", **options)
        button.upload(chosen, [button, self._items], self._handover.outputs, **QUIET)
        return button

    def _dropped(self, items: SavedItems, sent: gr.EventData) -> Updates:
        with errors_as_toasts():
            if sent.problem:
                raise InputError(str(sent.problem))
            tab: TabName = sent.tab if sent.tab in get_args(TabName) else "emulate"
            return self._route([uploaded(path) for path in sent.paths], tab, items)

    def _route(self, paths: Sequence[Path], tab: TabName, items: SavedItems) -> Updates:
        """Every run and profile is saved. The page then shows the last file, or the tally of all the votes."""
        updates: Updates = gr.skip()
        votes = [path for path in paths if holds_votes(read_text(path))]
        for path in paths:
            updates = self._handover.send_files("votes", votes) if path in votes else self._open(path, tab, items)
        return updates

    def _open(self, path: Path, tab: TabName, items: SavedItems) -> Updates:
        try:
            key = items.add_file(path)
        except InputError as error:
            kind = _other_kind(path, tab, error)
            if not kind:
                raise
            return self._handover.send_files(kind, [path])
        if items.turns(key) and not (tab in ("measure", "compare", "serve") and items.get(key)):
            return self._handover.send("emulate", key)
        takers = _TAKE_PROFILES if isinstance(items.get(key), Profile) else _TAKE_RUNS
        here = tab in takers and self._handover.is_received(tab)
        return self._handover.send(tab if here else takers[0], key)


def _other_kind(path: Path, tab: TabName, error: InputError) -> FileKind | None:
    """What a file that holds no runs and no profile is."""
    text = read_text(path)
    if json.dumps("tokenpace.script") in text:
        return "script"
    if text.lstrip().casefold().startswith(f"format: {conversation.FORMAT}"):
        return "text"
    if path.suffix.lower() in _TEXT_SUFFIXES and tab == "emulate":
        return "text"
    # Results with a bad cell may have a column of prompts too, and must keep their error.
    are_lines = path.suffix.lower() == ".txt" and tab == "measure"
    return "prompts" if isinstance(error, UnknownFormatError) and (are_lines or holds_prompts(path)) else None
