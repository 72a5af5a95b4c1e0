"""Records the runs that the page shows before any download, and the README's animation. Run it on a quiet machine."""

import tokenpace
from emulator.client.endpoint import Endpoint
from emulator.files.assets import asset_path
from emulator.measuring.driver import Measurement
from emulator.measuring.endpoint_target import EndpointTarget
from emulator.measuring.plan import Plan
from emulator.text.prompts import DEFAULT_PROMPT, sample_prompts
from routing.engine.engine import Engine
from routing.machine import describe_machine
from routing.settings import SMALL_MODEL, Generation, Sampling
from tokenpace.studio.exporting.export import VideoSettings, export
from tokenpace.studio.views.all_modes import MODES


def main() -> None:
    asset_path("recorded").mkdir(exist_ok=True)
    generations = [Generation(mode=mode, sampling=Sampling(max_tokens=96)) for mode in MODES]
    runs = [Engine.shared(generation).start(DEFAULT_PROMPT).result() for generation in generations]
    tokenpace.save_trace(runs, asset_path("recorded", "modes.json"))

    with tokenpace.mock_server(model=SMALL_MODEL) as server:
        plan = Plan(prompts=tuple(sample_prompts("english") or ()), requests=8, concurrency=(1, 4), max_tokens=40)
        measured = Measurement(EndpointTarget(Endpoint(url=server.url, model=SMALL_MODEL)), plan).run()
    described = [run.changed(machine=describe_machine()) for run in measured]
    tokenpace.save_trace(described, asset_path("recorded", "endpoint.json"))

    export(runs, asset_path().parent / "docs" / "race.gif", VideoSettings(width=960, height=640, fps=15))


if __name__ == "__main__":
    main()
