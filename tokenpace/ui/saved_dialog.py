"""The list in which a person names, downloads and deletes what is saved. `assets/page/saved.js` is the other end."""

import re

import gradio as gr

from tokenpace.emulator.validation import Text
from tokenpace.store.database import disk_lasts
from tokenpace.store.saved import MAX_NAME_CHARACTERS, Store
from tokenpace.ui.downloads import download_of
from tokenpace.ui.page_calls import Answer, PageCall, server_function
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import describe_kind
from tokenpace.ui.scripts import mounted
from tokenpace.ui.widgets import QUIET


class ItemCall(PageCall):
    key: str


class RenameCall(ItemCall):
    name: Text


def add_saved_dialog(playground: Playground) -> None:
    """Call once every tab has been built."""
    menus = playground.menus
    functions = [server_function(playground, each) for each in (list_saved, rename_saved, delete_saved, download_saved)]
    options = mounted("saved", longest_name=MAX_NAME_CHARACTERS)
    dialog = gr.HTML(html_template="<div></div>", server_functions=functions, **options)
    dialog.submit(menus.refreshed, menus.state, menus.dropdowns, **QUIET)


def list_saved(playground: Playground, call: PageCall) -> Answer:
    store = playground.menus.store
    rows = [
        {"key": each.key, "name": each.name, "kind": describe_kind(each), "saved_at_ms": 1000 * each.saved_at}
        for each in playground.menus.items_of(call.browser).own()
    ]
    return {"items": rows, "terms": _terms(store), "error": store.problem()}


def rename_saved(playground: Playground, call: RenameCall) -> Answer:
    playground.menus.store.rename(call.browser, call.key, call.name)
    return {}


def delete_saved(playground: Playground, call: ItemCall) -> Answer:
    playground.menus.store.delete(call.browser, call.key)
    return {}


def download_saved(playground: Playground, call: ItemCall) -> Answer:
    items = playground.menus.items_of(call.browser)
    stem = "-".join(re.findall(r"\w+", items.name(call.key).removesuffix(".json")))[:50] or "saved"
    return {"path": str(download_of(stem, items.content(call.key)))}


def _terms(store: Store) -> str:
    if not (quota := store.quota):
        return f"They are kept in {store.path} until you delete them."
    until = "" if disk_lasts(store.path) else ", or until this playground sleeps or restarts"
    return (
        f"Only this browser can open them. They are kept for {quota.days} days{until}. Past {quota.items_each} of them "
        f"or {quota.bytes_each // 10**6} MB the oldest go, and those that you have renamed go last."
    )
