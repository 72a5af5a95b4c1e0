"""What the playground's mock is serving, and under which name. Serve changes it, and Measure times it."""

from typing import NamedTuple

from tokenpace.emulator.client.secrets import url_without_secrets
from tokenpace.emulator.timing.profile import Profile
from tokenpace.server.app import Server
from tokenpace.server.settings import ServerSettings
from tokenpace.ui.saved_items import Item, SavedItems


class Source(NamedTuple):
    """A saved profile or runs that time the replies."""

    key: str
    name: str
    item: Item

    @property
    def replays(self) -> bool:
        return isinstance(self.item, list)


class Serving:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.source: Source | None = None
        """None: the sliders time the replies."""
        self.revision = 0
        """Counts the changes, so that every open window can follow them."""

    @property
    def name(self) -> str:
        source, upstream = self.source, self.server.settings.upstream
        if source and source.replays:
            return f"a replay of “{source.name}”"
        if upstream:
            return f"{url_without_secrets(upstream.url)}, paced by {source.name if source else 'the sliders'}"
        return source.name if source else "the mock"

    def source_of(self, key: str, items: SavedItems) -> Source:
        """What is being served goes on being served after it is deleted."""
        if self.source and self.source.key == key and key not in items:
            return self.source
        return Source(key, items.name(key), items.get(key))

    def serve(self, settings: ServerSettings, source: Source | None = None) -> None:
        item = source.item if source else None
        replay = item if isinstance(item, list) else None
        settings = settings.changed(keeps_wait=replay is not None, keeps_pace=replay is not None)
        self.server.configure(settings.changed(profile=item) if isinstance(item, Profile) else settings, replay)
        self.source = source
        self.revision += 1
