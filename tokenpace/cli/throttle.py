"""`tokenpace throttle`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tokenpace.cli.speed_options import PercentileOption, ProfileOption, SpeedFlags, chosen_profile
from tokenpace.cli.terminal import say, warn, writable
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.writing import write_atomically
from tokenpace.emulator.timing.overrides import at_percentile
from tokenpace.export.throttle import bookmarklet_page, throttle_script


def throttle(
    out: Annotated[Path, Option(help="A script, or for a bookmarklet a name ending in .html.", callback=writable)],
    speed: SpeedFlags,
    profile: ProfileOption = None,
    percentile: PercentileOption = None,
    seed: Annotated[int, Option(min=0, max=2**32, help="The same seed gives the same replies their times.")] = 0,
) -> None:
    """Write a script that gives your own chat app's replies a wait and a pace, in the browser."""
    chosen = chosen_profile(profile, speed)
    if percentile is not None:
        if not (chosen.ttft_spread or chosen.pace_spread):
            raise InputError("This speed does not vary, so it has no percentiles. Add --ttft-p95-ms or --tps-p95.")
        chosen = at_percentile(chosen, percentile)
    warn(chosen.unused_voice_notes())
    if out.suffix.lower() == ".html":
        write_atomically(out, bookmarklet_page(chosen, seed))
        say(f"Saved {out}. Open it, and drag its link to your bookmarks bar.")
    else:
        write_atomically(out, throttle_script(chosen, seed))
        say(f'Saved {out}. Load it ahead of your app: <script src="{out.name}"></script>')
