"""What Gradio keeps for each open window: cheap enough for a crowd, and made again from the store after a restart.

Gradio has no public way to do this, so its minor version is capped, and the browser tests fail on a change.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any, cast

from gradio import Blocks
from gradio.routes import App
from gradio.state_holder import SessionState, StateHolder

from tokenpace.ui.saved_items import SavedItemMenus, SavedItems


class _Session(SessionState):
    def __init__(self, page: Blocks, menus: SavedItemMenus, window: str) -> None:
        # Gradio would describe every component again for each window and each update, while all others wait.
        # Only its deep links read that, and the page has none.
        super().__init__(cast(Blocks, SimpleNamespace(default_config=page.default_config, blocks={})))
        vars(self.blocks_config)["config_for_block"] = lambda *_: {}
        self._menus = menus
        self._menu_ids = {menu._id for menu in menus.dropdowns}
        self._window = window

    def __getitem__(self, key: int) -> Any:
        if key == self._menus.state._id and key not in self.state_data:
            self.state_data[key] = SavedItems(self._menus.store, window=self._window)
        found = super().__getitem__(key)
        if key in self._menu_ids:
            # The store judges a choice. Gradio knows only those that it has offered since it started.
            found.preprocess = lambda chosen: str(chosen or "")
        return found


class Sessions(StateHolder):
    def __init__(self, menus: SavedItemMenus) -> None:
        super().__init__()
        self._menus = menus

    def __getitem__(self, session_id: str) -> SessionState:
        if session_id not in self.session_data:
            self.session_data[session_id] = _Session(self.blocks, self._menus, session_id)
        return super().__getitem__(session_id)

    @asynccontextmanager
    async def installed(self, app: App) -> AsyncIterator[None]:
        """As the app's lifespan, it takes over before the first visitor."""
        self.set_blocks(app.get_blocks())
        app.state_holder = self
        yield
