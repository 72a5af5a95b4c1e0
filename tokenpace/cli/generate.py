"""`tokenpace generate` and `tokenpace prepare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from emulator.errors import require_extra
from emulator.progress import format_bytes
from emulator.records.call import Mode
from emulator.records.run import Run
from emulator.timing.profile import save_profile
from routing.settings import DEFAULT_SHARE, Draft, Drafting, Generation, ModelPair, Routing, Sampling, implied_mode
from tokenpace.cli.model_options import with_model_options
from tokenpace.cli.terminal import (
    JsonOption,
    OutOption,
    deliver,
    format_table,
    progress_display,
    say,
    show_event,
    show_figures,
    warn,
    writable,
)
from tokenpace.reports.formatting import duration
from tokenpace.reports.one_run import generation_figures, generation_tables
from tokenpace.reports.profiles import describe_profile

if TYPE_CHECKING:
    from routing.engine.thread import Stream
    from routing.workbench import Prepared

ModeOption = Annotated[
    str | None,
    Option(
        metavar="small|large|routed|speculative",
        help="One model alone; the small one with help; or the large one, checking drafts.",
    ),
]
DraftOption = Annotated[
    Draft | None, Option(help="Who drafts. `mix` is n-gram lookup and the small model.", show_default="mix")
]
DraftLengthOption = Annotated[int | None, Option(help="Draft this many tokens a step.", show_default="adaptive")]
DraftHeadOption = Annotated[
    str | None, Option(metavar="FILE", help="A head from `head train`, or an EAGLE checkpoint.")
]
ThresholdOption = Annotated[float | None, Option(help="Escalate tokens scored below this: 0 none, 1 all.")]
ShareOption = Annotated[
    float | None, Option(help="Pick the threshold that escalates about this share.", show_default=str(DEFAULT_SHARE))
]
RouterOption = Annotated[
    str,
    Option("--router", "--mlp-model", envvar="MLP_MODEL", help="mlp, top1, entropy, margin, random, or a router file."),
]


@with_model_options
def generate(
    models: ModelPair,
    prompt: Annotated[str, Argument(help="What to ask, or with --raw the text to continue.")],
    mode: ModeOption = None,
    threshold: ThresholdOption = None,
    share: ShareOption = None,
    router: RouterOption = "mlp",
    draft: DraftOption = None,
    draft_length: DraftLengthOption = None,
    draft_head: DraftHeadOption = None,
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
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a prompt with real models on this machine. The mode is routed, or with a --draft flag speculative."""
    sampling = Sampling.checked(
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
        stop=stop or (),
        seed=seed,
    )
    routing = Routing.checked(
        router=router, threshold=threshold, share=share, tokens_per_call=tokens_per_call, on_failure=on_failure
    )
    drafting = Drafting.checked(draft=draft, length=draft_length, head=draft_head)
    require_extra("app", "Running a model")
    from routing.workbench import check_prompt, shared_workbench

    check_prompt(prompt)
    mode = mode or implied_mode(draft, draft_length, draft_head) or "routed"
    prepared = load(
        Generation.checked(mode=mode, models=models, routing=routing, drafting=drafting, sampling=sampling, chat=chat)
    )
    run = prepared.annotate(_follow(shared_workbench().start(prepared, prompt), live=stream and not as_json))
    if not as_json:
        for event in () if stream else run.events:
            show_event(event)
        say("")
        show_figures(generation_figures(run))
        for table in generation_tables(run):
            say("\n" + format_table(table))
    warn(run.notes)
    deliver([run], out, as_json)


@with_model_options
def prepare(
    models: ModelPair,
    out: Annotated[Path | None, Option(help="Save the routed profile to this file.", callback=writable)] = None,
) -> None:
    """Download, convert and calibrate both models, so that a demo starts at once."""
    require_extra("app", "Running a model")
    from routing.calibration import machine_profile
    from routing.workbench import shared_workbench

    modes: tuple[Mode, ...] = ("routed", "small", "large", "speculative")
    for mode in modes[:2] if models.large_is_remote else modes:
        prepared = load(Generation(mode=mode, models=models), refresh=True)
        with progress_display() as on_progress:
            profile = machine_profile(shared_workbench(), prepared, on_progress, refresh=True)
        warn(prepared.notes)
        print(f"{mode}: {describe_profile(profile)}", flush=True)
        if out and mode == "routed":
            save_profile(profile, out)


def load(generation: Generation, refresh: bool = False) -> "Prepared":
    from routing.workbench import shared_workbench

    workbench = shared_workbench()
    for name, size in workbench.download_bytes(generation).items():
        say(f"{name} is a download of {format_bytes(size)}, needed once.")
    with progress_display() as on_progress:
        prepared = workbench.prepare(generation, on_progress, refresh)
    if prepared.load_ms >= 50:
        say(f"Ready in {duration(prepared.load_ms)}, which is not part of TTFT.")
    return prepared


def _follow(stream: "Stream", live: bool) -> Run:
    shown, run = 0, None
    while not run:
        try:
            run = stream.wait(0.2, beyond_events=shown if live else None)
            for event in stream.events[shown:] if live else ():
                shown += 1
                show_event(event)
        except KeyboardInterrupt:
            stream.cancel()
    return run
