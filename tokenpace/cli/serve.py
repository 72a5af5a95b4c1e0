"""`tokenpace serve`"""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

import tokenpace
from tokenpace.cli.commands import Flags, panel
from tokenpace.cli.engine_options import Decoding, decoding_of, model_pair
from tokenpace.cli.speed_options import PercentileOption, PrefillOption, ProfileOption, SpeedFlags, chosen_profile
from tokenpace.cli.terminal import loading_display, say, say_load_time, warn, writable
from tokenpace.emulator.client.endpoint import Endpoint, key_from_environment
from tokenpace.emulator.client.secrets import url_without_secrets
from tokenpace.emulator.errors import InputError, require_extra
from tokenpace.emulator.files.reading import read_text
from tokenpace.emulator.protocols import Api
from tokenpace.emulator.text.tokenizing import DEFAULT_TOKENIZER, load_splitter
from tokenpace.emulator.turns.script import load_script
from tokenpace.jobs.loading import download_sizes, load_engine
from tokenpace.routing.settings import Generation, ModelPair
from tokenpace.server.settings import ANY_MODEL, Content, ServerSettings
from tokenpace.server.wording import speed_phrase

if TYPE_CHECKING:
    from tokenpace.routing.paged.engine import PagedEngine
    from tokenpace.server.sources.base import ReplySource

_LAST_WORDS_S = 0.5


_content = panel("What it says")
_session = panel("Record and replay")
_trouble = panel("Faults and load")
_access = panel("Access")


def serve(
    speed: SpeedFlags,
    # These would be half of the help, and a mock needs none of them. --model's own help says where they are.
    models: Annotated[ModelPair, Flags(model_pair, hidden=True)],
    decoding: Annotated[Decoding, Flags(decoding_of, hidden=True)],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    prefill_tps: PrefillOption = None,
    jitter: Annotated[float | None, Option(help="0 is steady, 1 ragged.")] = None,
    profile: ProfileOption = None,
    percentile: PercentileOption = None,
    seed: Annotated[int, Option(help="The same seed gives the same requests the same times and faults.")] = 0,
    content: Annotated[Content, _content("Sample text, the user's last message, or a script's reply.")] = "sample",
    file: Annotated[Path | None, _content("The sample text.")] = None,
    script: Annotated[
        Path | None, _content("A script that maps prompts to replies, or a conversation (a file or a sample's name).")
    ] = None,
    exact_length: Annotated[
        bool, _content("Repeat the sample text until it is max_tokens long, for a load test.", "--exact-length")
    ] = False,
    natural_length: Annotated[bool, _content("The default: max_tokens is only a ceiling.", "--natural-length")] = False,
    model: Annotated[
        str | None,
        _content("A real model: a Hub id or a folder. The flags for models and modes in `generate --help` work here."),
    ] = None,
    upstream: Annotated[
        str | None, _session("Pass on this endpoint's real replies, slowed if a speed is given.")
    ] = None,
    upstream_model: Annotated[str, _session("The upstream's model.", show_default="the request's")] = ANY_MODEL,
    upstream_api: Annotated[
        Api | None, _session("The only API that the upstream speaks.", show_default="the request's", metavar="API")
    ] = None,
    record: Annotated[
        Path | None, _session("Add the requests and the upstream's replies to this trace.", callback=writable)
    ] = None,
    replay: Annotated[
        Path | None, _session("Answer each request as it was recorded. A measurement's runs play in turn.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        _trouble("429, 500, 503, 529, hang, stall, error, drop or malformed. May be repeated.", metavar="KIND=RATE"),
    ] = None,
    fault_stall_ms: Annotated[float, _trouble("The length of a stall fault.")] = 5000,
    max_concurrent: Annotated[int | None, _trouble("More requests than this wait in a queue.")] = None,
    max_queue: Annotated[int, _trouble("More than this in the queue get 429.")] = 1000,
    host: Annotated[str, _access("The address to listen on.")] = "127.0.0.1",
    api_key: Annotated[str, _access("Require this key.", envvar="TOKENPACE_SERVER_KEY")] = "",
    allow_origin: Annotated[
        list[str] | None, _access("A site that may use a server with a key, a recording, your text or a real model.")
    ] = None,
    idle_timeout_s: Annotated[float, _access("Close a connection that is idle, half sent or unread this long.")] = 30,
    exit_with_stdin: Annotated[bool, Option("--exit-with-stdin", hidden=True)] = False,
) -> None:
    """Mock the APIs of OpenAI, Anthropic, Gemini, Ollama and the AI SDK at any speed. Prints the base URL."""
    from tokenpace.server import running
    from tokenpace.server.app import Server

    mode = decoding.mode or ("small" if decoding.is_paged else None)
    sources = {"--replay": replay, "--upstream": upstream, "--model": model or mode, "--script": script, "--file": file}
    if len(named := [flag for flag, value in sources.items() if value]) > 1:
        raise InputError(f"Give one of {' and '.join(named)}: each decides what the replies say.")
    if record and not upstream:
        raise InputError("--record saves an upstream's runs, so it needs --upstream.")
    if exact_length and natural_length:
        raise InputError("Give --exact-length or --natural-length, not both.")
    generation = None
    if model or mode:
        role = "large" if mode in ("large", "speculative") else "small"
        generation = decoding.generation(models.changed(**{role: model}) if model else models, "small")
    if generation and percentile is not None:
        raise InputError("--percentile picks among a profile's runs, and a real model has no profile.")
    keeps_wait = not profile and {speed.ttft_ms, speed.ttft_p95_ms, prefill_tps} == {None}
    keeps_pace = not profile and {speed.tps, speed.tps_p95} == {None}
    has_own_times = bool(upstream or replay)
    if jitter is not None and has_own_times and keeps_pace:
        raise InputError("--jitter varies a pace that you set, so it needs --tps or --profile here.")
    if generation and not (keeps_wait and keeps_pace):
        warn(
            ["A real model is served as fast as it writes. To slow it, put a second server before it with --upstream."]
        )
    settings = ServerSettings.checked(
        profile=chosen_profile(profile, speed.changed(prefill_tps=prefill_tps, jitter=jitter)),
        percentile=percentile,
        keeps_wait=has_own_times and keeps_wait,
        keeps_pace=has_own_times and keeps_pace,
        exact_length=exact_length,
        seed=seed,
        tokenizer=models.tokenizer or DEFAULT_TOKENIZER,
        content="script" if script else content,
        text=read_text(file) if file else None,
        script=load_script(script) if script else None,
        upstream=upstream
        and Endpoint.checked(url=upstream, model=upstream_model, api=upstream_api, key=key_from_environment()),
        record=record,
        faults=_fault_rates(fault or []),
        stall_ms=fault_stall_ms,
        max_concurrent=max_concurrent,
        max_queue=max_queue,
        idle_timeout_s=idle_timeout_s,
        api_key=api_key,
        allowed_origins=allow_origin or (),
    )
    if exit_with_stdin:
        running.exit_when_stdin_closes()
    # The port is tried before a long download, and opened after it: a client may take an open port for ready.
    running.listen(host, port).close()
    source = _real_source(generation, exact_length) if generation else _mock_source(settings, replay)
    server = Server(settings, source)
    listener = running.listen(host, port)
    print(running.base_url(listener), flush=True)
    running.run(server, listener)


def _real_source(generation: Generation, exact_length: bool) -> "ReplySource":
    require_extra("app", "Serving a model")
    from tokenpace.server.sources.generated import ModelSource

    with loading_display(download_sizes(generation)) as on_progress:
        engine = load_engine(generation, on_progress)
    say_load_time(engine.load_ms)
    if generation.models.is_paged:
        cast("PagedEngine", engine).on_failure(_end_serving)
    warn(engine.notes)
    say(f"Serving {' + '.join(model.name for model in engine.models.values())} at")
    return ModelSource(engine, exact_length)


def _end_serving(reason: str) -> None:
    """A server whose model has died must not go on looking healthy. Its callers are first sent their errors."""
    say(f"Error: {reason}")
    threading.Timer(_LAST_WORDS_S, os._exit, [1]).start()


def _mock_source(settings: ServerSettings, replay: Path | None) -> "ReplySource":
    from tokenpace.server.sources.choosing import source_for

    runs = tokenpace.import_runs(replay) if replay else None
    source = source_for(settings, runs)
    if not (replay or settings.upstream) and load_splitter(settings.tokenizer).approximate:
        warn([f"{settings.tokenizer} is not cached and the Hub cannot be reached, so tokens are approximate."])
    warn(settings.notes())
    speed = speed_phrase(settings)
    if replay and runs:
        order = "by request" if any(run.recording for run in runs) else "in turn"
        say(f"Replaying {replay.name} {order}, with {speed}, at")
    elif settings.upstream:
        recording = f" and recording into {settings.record.name}" if settings.record else ""
        say(f"Passing on {url_without_secrets(settings.upstream.url)}{recording}, with {speed}, at")
    else:
        say(f"Serving {speed} at")
    return source


def _fault_rates(pairs: list[str]) -> dict[str, float]:
    try:
        return {kind: float(rate) for kind, rate in (pair.split("=") for pair in pairs)}
    except ValueError:
        raise InputError(f"--fault takes a kind and a rate, as in 429=0.1; got {' '.join(pairs)!r:.80}.") from None
