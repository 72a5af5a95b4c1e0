"""What Gradio keeps for each open tab, made cheap enough for a crowd.

Gradio has no public way to do this, so its minor version is capped, and tests/browser/test_public.py fails on a change.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import cast

from gradio import Blocks
from gradio.routes import App
from gradio.state_holder import SessionState, StateHolder


class _Session(SessionState):
    """Gradio describes every component again for each tab and each update, and all other tabs wait meanwhile.

    Only its deep links read that, and they are closed in public.
    """

    def __init__(self, page: Blocks) -> None:
        super().__init__(cast(Blocks, SimpleNamespace(default_config=page.default_config, blocks={})))
        vars(self.blocks_config)["config_for_block"] = lambda *_: {}


class Sessions(StateHolder):
    def __getitem__(self, session_id: str) -> SessionState:
        if session_id not in self.session_data:
            self.session_data[session_id] = _Session(self.blocks)
        return super().__getitem__(session_id)

    @asynccontextmanager
    async def installed(self, app: App) -> AsyncIterator[None]:
        """As the app's lifespan, it takes over before the first visitor."""
        self.set_blocks(app.get_blocks())
        app.state_holder = self
        yield
