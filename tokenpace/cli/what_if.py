"""`tokenpace what-if`, for turns or for a run of two models."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tokenpace.cli.commands import Flags, panel
from tokenpace.cli.importing import TurnOption
from tokenpace.cli.saving import saved
from tokenpace.cli.terminal import OutOption, format_table, prints_trace, show_lines, show_parts, warn
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.detect import import_runs, import_trace
from tokenpace.emulator.judging.verdict import Verdict
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.timing.presets import is_profile_file, load_profile, presets
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.retiming import Scenario
from tokenpace.emulator.turns.changes import Changes
from tokenpace.jobs.conversation import replay_turns
from tokenpace.jobs.retime import retime
from tokenpace.reports.retiming import Retiming, retiming_notes, retiming_table, retiming_verdict
from tokenpace.reports.turns import change_table, chosen_turns, waterfalls
from tokenpace.reports.verdicts import fix_table, verdict_sentences

_of_turns = panel("For turns")
_of_pair = panel("For a run of two models")

SpeedOption = Annotated[
    str | None,
    _of_pair("That model's speed: a preset, a profile or a trace.", metavar="NAME|FILE", show_default="as it ran"),
]


def _changes(
    profile: Annotated[str | None, _of_turns("Another model or device.", metavar="NAME|FILE")] = None,
    parallel_tools: Annotated[bool, _of_turns("Start consecutive tools together.", "--parallel-tools")] = False,
    cached: Annotated[bool, _of_turns("A call reads only what is new since the last.", "--cached")] = False,
    thinking_share: Annotated[float, _of_turns("The share of the thinking to keep, from 0 to 1.")] = 1,
    progress: Annotated[str, _of_turns("Show these words when the first tool starts.")] = "",
) -> Changes:
    return Changes.checked(
        profile=load_profile(profile) if profile else None,
        parallel_tools=parallel_tools,
        cached=cached,
        thinking_share=thinking_share,
        progress=progress,
    )


def _scenario(
    small_profile: SpeedOption = None,
    large_profile: SpeedOption = None,
    round_trip_ms: Annotated[float, _of_pair("To the large model and back.")] = Scenario().round_trip_ms,
    server_caches: Annotated[bool, _of_pair("The large model reads only what is new in each call.")] = True,
    cache_block_tokens: Annotated[int, _of_pair("16 for vLLM; 1 for SGLang, llama.cpp and our server.")] = 1,
    input_price: Annotated[float, _of_pair("For a million tokens.")] = 0,
    cached_price: Annotated[float | None, _of_pair("For a million tokens. By default, the input price.")] = None,
    output_price: Annotated[float, _of_pair("For a million tokens.")] = 0,
) -> Scenario:
    return Scenario.checked(
        small=_speed_source(small_profile),
        large=_speed_source(large_profile),
        round_trip_ms=round_trip_ms,
        server_caches=server_caches,
        cache_block_tokens=cache_block_tokens,
        input_price=input_price,
        cached_price=cached_price,
        output_price=output_price,
    )


def what_if(
    trace: Annotated[Path, Argument(help="A trace with turns, or one with a run of two models.")],
    changes: Annotated[Changes, Flags(_changes)],
    scenario: Annotated[Scenario, Flags(_scenario)],
    turn: TurnOption = None,
    out: OutOption = None,
) -> None:
    """Replay turns with a change and rank what would save most, or time a routed run on other hardware."""
    original = import_trace(trace)
    if not original.runs and not original.turns:
        raise InputError(f"{trace.name} has no runs.")
    if not original.turns and turn is None and changes == Changes():
        _show_retiming(retime(original.runs, scenario), out)
    elif scenario == Scenario():
        _show_replay(original, changes, turn, out)
    else:
        raise InputError("The options for a run of two models do not apply to turns. For another model, use --profile.")


def _speed_source(name: str | None) -> Profile | list[Run] | None:
    if name is None:
        return None
    is_file = name not in presets() and Path(name[:255]).is_file()
    return import_runs(name) if is_file and not is_profile_file(Path(name)) else load_profile(name)


def _show_retiming(retiming: Retiming, out: Path | None) -> None:
    runs = [each.run for each in retiming.predictions.listed()]
    with saved(runs, out):
        if not prints_trace(runs, out):
            show_parts(retiming_table(retiming), [retiming_verdict(retiming), *retiming_notes(retiming)])


def _show_replay(trace: Trace, changes: Changes, number: int | None, out: Path | None) -> None:
    original, replay, verdicts, notes = replay_turns(trace, changes)
    chosen = chosen_turns(original.turns, number)
    with saved(replay.runs, out, replay.turns):
        if not prints_trace(replay.runs, out):
            drawn = waterfalls(original.turns, chosen, replay.turns if changes != Changes() else ())
            judged = [_judged(name or "The original", verdict) for name, verdict in verdicts.items()]
            show_lines([*drawn, "", format_table(change_table(original.turns, replay.turns)), *judged])
        warn(notes)


def _judged(name: str, verdict: Verdict) -> str:
    fixes = f"\n{format_table(fix_table(verdict))}" if verdict.fixes else ""
    return f"\n{name}. {verdict_sentences(verdict)}{fixes}"
