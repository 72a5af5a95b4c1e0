"""The flags that choose a speed, for every command that takes one."""

from typing import Annotated

from typer import Option

from tokenpace.cli.commands import Flags
from tokenpace.cli.terminal import say, warn
from tokenpace.emulator.timing.overrides import Overrides
from tokenpace.emulator.timing.presets import load_profile
from tokenpace.emulator.timing.profile import Profile

PrefillOption = Annotated[float | None, Option(help="Take TTFT from the prompt's length at this rate instead.")]
PercentileOption = Annotated[
    float | None, Option(help="Give every reply the wait and pace of this percentile of the profile's runs.")
]
PROFILE_HELP = "A preset or a profile file. Other flags override its values."
USUAL_SPEED = "1000 ms, then 10 tokens/s"
ProfileOption = Annotated[str | None, Option(metavar="NAME|FILE", help=PROFILE_HELP, show_default=USUAL_SPEED)]


def _speed(
    ttft_ms: Annotated[float | None, Option(help="Time to the first token, at the median (p50).")] = None,
    tps: Annotated[float | None, Option(help="Output tokens per second, at the median (p50).")] = None,
    ttft_p95_ms: Annotated[float | None, Option(help="The wait that 1 reply in 20 exceeds.")] = None,
    tps_p95: Annotated[float | None, Option(help="The pace that 1 reply in 20 falls below.")] = None,
) -> Overrides:
    return Overrides.checked(ttft_ms=ttft_ms, tps=tps, ttft_p95_ms=ttft_p95_ms, tps_p95=tps_p95)


SpeedFlags = Annotated[Overrides, Flags(_speed)]


def chosen_profile(name: str | None, overrides: Overrides) -> Profile:
    profile = load_profile(name) if name else Profile()
    if not profile.fitted_on:  # An estimate's notes say what the figures assume, such as a model that does not fit.
        for note in profile.notes:
            say(f"Note: {note}")
    warn(overrides.warnings())
    return overrides.apply(profile)
