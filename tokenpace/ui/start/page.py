"""Puts the tabs together and serves them."""

import gc
import os
import signal
import threading
from collections.abc import Sequence

import gradio as gr
from starlette.middleware import Middleware
from starlette.routing import Match
from starlette.types import Scope

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.files.reading import MAX_FILE_BYTES, read_text
from tokenpace.emulator.text.tokenizing import load_splitter
from tokenpace.export.player_files import player_style
from tokenpace.routing.settings import ModelPair
from tokenpace.server.app import Server
from tokenpace.server.running import listen
from tokenpace.server.settings import ServerSettings
from tokenpace.server.uvicorn_http import close_idle_connections
from tokenpace.store.database import database_path
from tokenpace.store.saved import Store
from tokenpace.store.schemas import SAVED
from tokenpace.ui.compare.tab import CompareTab
from tokenpace.ui.downloads import temporary_files
from tokenpace.ui.emulate.tab import EmulateTab
from tokenpace.ui.files import Files
from tokenpace.ui.generate.tab import GenerateTab
from tokenpace.ui.handover import Handover
from tokenpace.ui.jobs import STOP_ROUTE, stop_jobs
from tokenpace.ui.measure.tab import MeasureTab
from tokenpace.ui.memory import BrowserMemory
from tokenpace.ui.playground import Playground, offered_pairs
from tokenpace.ui.public import limits
from tokenpace.ui.public.rationing import Rationing
from tokenpace.ui.public.warming import Warming
from tokenpace.ui.saved_dialog import add_saved_dialog
from tokenpace.ui.saved_items import SavedItemMenus
from tokenpace.ui.scripts import SCRIPT_ROUTES, preloads, unseen
from tokenpace.ui.serve.tab import ServeTab
from tokenpace.ui.serving import Serving
from tokenpace.ui.sessions import Sessions
from tokenpace.ui.start.own_origin import OwnOrigin, own_hosts
from tokenpace.ui.study_routes import study_routes

_BRAND = '<header class="tp-brand"><h1>tokenpace</h1><p>Feel a language model’s speed.</p></header>'
_PUBLIC_MOCK = ServerSettings(
    max_concurrent=limits.MOCK_STREAMS,
    max_queue=limits.QUEUE_LENGTH,
    max_reply_tokens=limits.MOCK_REPLY_TOKENS,
    takes_controls=False,
)


# After every event, Gradio would sum up the last 10,000 for a monitoring page that is off here.
_NO_STATISTICS = {"GRADIO_ANALYTICS_MAX_EVENTS": "1", "GRADIO_ANALYTICS_CACHE_FREQUENCY": str(10**12)}


def build_page(models: ModelPair, router: str, public: bool, server: Server, warming: Warming) -> Playground:
    with gr.Blocks(title="tokenpace", analytics_enabled=False, fill_width=True) as page:
        with gr.Column(elem_classes="tp-shell"):
            gr.HTML(_BRAND, apply_default_css=False, elem_classes=["tp-bare", "tp-masthead"])
            tabs = gr.Tabs(overflow_behavior="wrap", elem_classes="tp-tabs")
        unseen("menus")
        menus = SavedItemMenus(Store(database_path(SAVED), limits.SAVED if public else None))
        handover = Handover(tabs, menus.state)
        memory = BrowserMemory(page, tabs, menus)
        files = Files(handover, menus.state, _upload_bytes(public))
        playground = Playground(
            page, tabs, menus, handover, memory, files, Serving(server), models, router, public, warming
        )
        with tabs:
            with memory.tab("emulate", render_children=True):
                EmulateTab(playground)
            with memory.tab("generate") as tab:
                GenerateTab(playground, tab)
            with memory.tab("compare") as tab:
                CompareTab(playground, tab)
            with memory.tab("measure") as tab:
                MeasureTab(playground, tab)
            with memory.tab("serve") as tab:
                ServeTab(playground, tab)
        add_saved_dialog(playground)
        menus.connect(tabs)
        memory.connect()
        page.unload(stop_jobs)
    page.queue(max_size=limits.QUEUE_LENGTH if public else None, api_open=not public)
    return playground


def _upload_bytes(public: bool) -> int:
    return limits.UPLOAD_BYTES if public else MAX_FILE_BYTES


@temporary_files()
def launch(
    models: ModelPair,
    router: str,
    host: str | None,
    port: int | None,
    public: bool,
    open_browser: bool,
    allowed_hosts: Sequence[str] = (),
) -> None:
    os.environ.update(_NO_STATISTICS)
    _end_as_on_ctrl_c()
    on_a_space = "SPACE_ID" in os.environ
    public = public or on_a_space
    host = host or ("0.0.0.0" if on_a_space else "127.0.0.1")
    listen(host.strip("[]"), port or 0).close()  # Gradio reports every failure to listen as a port in use.
    settings = _PUBLIC_MOCK if public else ServerSettings()
    server = Server(settings)
    warming = Warming(offered_pairs(models) if public else [], router)
    mock_routes = server.routes()

    def is_for_mock(scope: Scope) -> bool:
        """The mock has its own rule for pages, since a developer's own must reach it."""
        return any(route.matches(scope)[0] != Match.NONE for route in mock_routes)

    guards = [Middleware(OwnOrigin, own_hosts(host, allowed_hosts), is_for_mock)]
    if public:
        guards.append(Middleware(Rationing, on_a_space, is_for_mock))
    routes = [STOP_ROUTE, *SCRIPT_ROUTES, *study_routes(models, public), *mock_routes]
    threading.Thread(target=load_splitter, daemon=True).start()  # The first screen cannot play without it.
    playground = build_page(models, router, public, server, warming)
    page = playground.page
    try:
        page.launch(
            server_name=host,
            server_port=port,
            inbrowser=open_browser,
            # With server-side rendering, as Spaces default to, our own routes would never reach Python.
            ssr_mode=False,
            app_kwargs={"routes": routes, "middleware": guards, "lifespan": Sessions(playground.menus).installed},
            theme=_theme(),
            css="".join(map(read_text, sorted(asset_path("page").glob("*.css")))),
            head=_head(),
            max_file_size=_upload_bytes(public),
            prevent_thread_lock=True,
            footer_links=[],
            quiet=True,
            state_session_capacity=limits.SESSIONS if public else 10_000,
            run_history=False,
            enable_monitoring=False,
        )
    except OSError as error:
        raise InputError(f"The playground could not start: {error}") from error
    close_idle_connections(page.server.config, settings.idle_timeout_s)
    print(f"The playground is at {page.local_url}", flush=True)
    gc.freeze()  # A full collection stops every visitor, and the libraries and the page are most of what it scans.
    warming.start()
    page.block_thread()


def _end_as_on_ctrl_c() -> None:
    """So that `kill` and a closed terminal remove the temporary files too. What nohup ignores stays ignored."""
    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)


def _head() -> str:
    """These styles go round Gradio's `css`, which drops container queries."""
    emulate_style = read_text(asset_path("page", "emulate", "emulate.css"))
    return f"<style>{player_style()}{emulate_style}</style>{preloads()}"


def _theme() -> gr.themes.Base:
    # The system's fonts: the page fetches nothing from elsewhere.
    return gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="lg",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    ).set(
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_400",
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_700",
        color_accent="*primary_600",
        block_title_text_color="*neutral_700",
    )
