"""A tab's player, and the one job at a time that feeds it."""

from collections.abc import Callable, Iterator
from typing import Any

import gradio as gr

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.scene.scene import Scene
from tokenpace.ui.jobs import Job, job_for, unless_replaced
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.streaming import streamed
from tokenpace.ui.widgets import Updates, Values, player

Shown = Scene | Updates
"""What a job yields: a scene for the player, or updates that may include one."""
Work = Callable[[Values, SavedItems, Job], Iterator[Shown]]
Handler = Callable[[Values, gr.Request], Iterator[Any]]


class Stage:
    def __init__(self, playground: Playground, name: str, opening: Scene) -> None:
        self._playground = playground
        self._name = name
        self.player = player(opening)

    def handler(
        self, work: Work, on_error: Callable[[TokenpaceError, SavedItems], Updates], rationed: bool = True
    ) -> Handler:
        """For an event of Gradio's whose inputs include the saved items. It runs `work` as the stage's job."""

        @streamed
        def updates(values: Values, job: Job) -> Iterator[Updates]:
            items = values[self._playground.menus.state]
            try:
                for shown in work(values, items, job):
                    yield {self.player: shown} if isinstance(shown, Scene) else shown
            except TokenpaceError as error:
                yield on_error(error, items)

        def handle(values: Values, request: gr.Request) -> Iterator[Any]:
            with job_for(request, self._name, rationed and self._playground.public) as job:
                yield from unless_replaced(job, updates(values, job))
                if job.replaced:
                    yield gr.skip()  # Gradio sends a handler's last update again when it ends.

        return handle


def at_rest(scene: Scene) -> Scene:
    """A result that is shown again, at its end."""
    return scene.changed(id=Scene().id, live=None, job=None, autoplay=False, reveal=False, ended=True)
