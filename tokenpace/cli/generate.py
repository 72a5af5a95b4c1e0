"""`tokenpace generate` and `tokenpace prepare`"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tokenpace.cli.engine_options import DecodingFlags, ModelFlags
from tokenpace.cli.saving import deliver
from tokenpace.cli.terminal import (
    JsonOption,
    OutOption,
    loading_display,
    say,
    say_load_time,
    say_tables,
    show_event,
    show_figures,
    warn,
    writable,
)
from tokenpace.emulator.progress import Progress
from tokenpace.emulator.timing.profile import save_profile
from tokenpace.jobs import loading
from tokenpace.jobs.compare import CompareRequest, compare_live
from tokenpace.jobs.generate import GenerateRequest, first_downloads
from tokenpace.jobs.generate import generate as generate_reply
from tokenpace.jobs.watching import LiveRun, Watcher
from tokenpace.reports.comparison import TwinReport, comparison_tables
from tokenpace.reports.formatting import models_label
from tokenpace.reports.one_run import generation_figures, generation_tables
from tokenpace.reports.profiles import describe_profile
from tokenpace.routing.settings import Generation, Sampling, check_prompt

if TYPE_CHECKING:
    from tokenpace.routing.batching.stream import Stream


def generate(
    models: ModelFlags,
    decoding: DecodingFlags,
    prompt: Annotated[str, Argument(help="What to ask, or with --raw the text to continue.")],
    tokens_per_call: Annotated[int, Option(help="Ask a large model's server for this many at once.")] = 1,
    on_failure: Annotated[
        Literal["fail", "small"], Option(help="When a call fails twice: end the run, or let the small model write.")
    ] = "fail",
    chat: Annotated[bool, Option("--chat/--raw", help="Use the chat template, or continue the prompt.")] = True,
    stream: Annotated[bool, Option(help="Print tokens as they come, or all at the end.")] = True,
    max_tokens: Annotated[int, Option(help="The longest reply.")] = Sampling().max_tokens,
    temperature: Annotated[float, Option(help="0 is greedy.")] = 0,
    top_k: Annotated[int, Option(help="Sample among this many tokens; 0 for all.")] = 0,
    top_p: Annotated[float, Option(help="Sample within this much probability.")] = 1,
    repetition_penalty: Annotated[float, Option(help="1 for none.")] = 1,
    stop: Annotated[list[str] | None, Option(help="End before this text. May be repeated.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same sample.")] = None,
    twin: Annotated[
        bool, Option("--twin", help="Calibrate on other prompts, and state how far off the twin is.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a prompt with real models on this machine. The mode is routed, or with a --draft flag speculative."""
    generation = decoding.generation(
        models,
        "routed",
        tokens_per_call=tokens_per_call,
        on_failure=on_failure,
        chat=chat,
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
        stop=stop or (),
        seed=seed,
    )
    asked = GenerateRequest(prompt, generation)
    check_prompt(prompt)
    with _watching(first_downloads(generation), prints_tokens=stream and not as_json) as watcher:
        report = compare_live(CompareRequest(asked), watcher) if twin else generate_reply(asked, watcher)
    run = report.run
    if not as_json:
        for event in () if stream else run.events:
            show_event(event)
        say("")
        show_figures(generation_figures(run))
        say_tables(generation_tables(run))
    if isinstance(report, TwinReport) and report.comparison:
        say_tables(comparison_tables(report.comparison))
        warn(report.comparison.notes)
    say_load_time(report.load_ms)
    warn(run.notes)
    deliver([run], out, as_json)


def prepare(
    models: ModelFlags,
    out: Annotated[Path | None, Option(help="Save the routed profile to this file.", callback=writable)] = None,
) -> None:
    """Download, convert and calibrate both models, so that a demo starts at once."""
    with loading_display(loading.download_sizes(Generation(models=models))) as on_progress:
        for mode, profile, notes in loading.prepare(models, on_progress):
            warn(notes)
            print(f"{mode}: {describe_profile(profile)}", flush=True)
            if out and mode == "routed":
                save_profile(profile, out)


@contextmanager
def _watching(download_sizes: dict[str, int], prints_tokens: bool) -> Iterator[Watcher]:
    previews: list[Stream] = []
    with ExitStack() as getting_ready:
        show_progress = getting_ready.enter_context(loading_display(download_sizes))

        def say_finished_preview() -> None:
            if previews and (run := previews[0].wait(0)):
                previews.clear()
                if run.text:
                    say(f"The large model is not ready yet. Meanwhile, {models_label(run.model_names)} says:")
                    say(f"{run.text}\n")

        def on_progress(progress: Progress) -> None:
            say_finished_preview()
            show_progress(progress)

        def on_run(live: LiveRun) -> None:
            getting_ready.close()
            _follow(live.stream, prints_tokens)

        yield Watcher(on_progress, previews.append, on_run)


def _follow(stream: "Stream", prints_tokens: bool) -> None:
    """Until the run ends. Ctrl-C ends it early, and keeps its text."""
    shown, ended = 0, False
    while not ended:
        try:
            ended = bool(stream.wait(0.2, beyond_events=shown if prints_tokens else None))
            for event in stream.events[shown:] if prints_tokens else ():
                shown += 1
                show_event(event)
        except KeyboardInterrupt:
            stream.cancel()
