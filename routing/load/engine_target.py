"""The local engine as the target of a measurement."""

import asyncio
from typing import Self

from routing.load.driver import OnRun
from routing.workbench import Prepared, Workbench


class EngineTarget:
    def __init__(self, workbench: Workbench, prepared: Prepared, reuses_prefix: bool = False) -> None:
        self._workbench, self._prepared, self._reuses_prefix = workbench, prepared, reuses_prefix

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        pass

    async def warm_up(self, prompt: str, max_tokens: int) -> None:
        await self.request(prompt, max_tokens, lambda run: None)

    async def request(self, prompt: str, max_tokens: int, on_run: OnRun) -> None:
        ended, loop = asyncio.Event(), asyncio.get_running_loop()
        stream = self._workbench.start(
            self._prepared,
            prompt,
            self._prepared.generation.sampling.changed(max_tokens=max_tokens),
            reuses_prefix=self._reuses_prefix,
            on_update=lambda update: update.run and loop.call_soon_threadsafe(ended.set),
        )
        try:
            await ended.wait()
        finally:
            stream.cancel()
            run = stream.result()
            run.settings = self._prepared.settings
            on_run(run)
