"""The blind test's rounds and tallies. The browser keeps the votes."""

import hashlib
import random
from collections import defaultdict

from pydantic import Field

from emulator.errors import InputError
from emulator.files.sheet import label_key
from emulator.records.playable import playable_events
from tokenpace.studio.race import describe_timing
from tokenpace.studio.scene import Scene
from tokenpace.studio.scenes import lane
from tokenpace.studio.setup import LaneSetup, Setup
from tokenpace.studio.votes import Vote, tally, votes_csv
from tokenpace.ui.emulate.calls import Answer, Call, DraftCall
from tokenpace.ui.site import Site


class RoundCall(DraftCall):
    round: int = Field(ge=1, le=1_000_000)


class VotesCall(Call):
    votes: list[Vote]


def blind_round(site: Site, call: RoundCall) -> Answer:
    setup = call.setup(site)
    if len(setup.lanes) < 2:
        raise InputError("A blind test needs two lanes. Add one.")
    sides = dict(zip("AB", setup.lanes, strict=False))
    order = random.choice(("AB", "BA"))
    this_round = setup.changed(seed=setup.seed + call.round - 1)
    lanes = []
    for number, side in enumerate(order, 1):
        events = playable_events(this_round.run_of(sides[side]))
        shown = lane(f"blind-{number}", f"Reply {number}", events, markdown=setup.look.markdown)
        lanes.append(shown.changed(policy=sides[side].policy, marks={}))
    scene = Scene(lanes=lanes, look=setup.look, autoplay=True, blind=True)
    return {
        "scene": scene.packed(),
        "order": order,
        "a": _describe(setup, sides["A"]),
        "b": _describe(setup, sides["B"]),
    }


def count_votes(site: Site, call: VotesCall) -> Answer:
    """A tally for each pair that was tested, the latest first."""
    by_pair = defaultdict(list)
    for vote in call.votes:
        by_pair[frozenset(map(label_key, (vote.a, vote.b)))].append(vote)
    tallies = []
    for votes in reversed(by_pair.values()):
        result = tally(votes)
        tallies.append({"figures": result.figures(), "notes": result.notes(), "csv": votes_csv(votes)})
    return {"tallies": tallies}


def _describe(setup: Setup, side: LaneSetup) -> str:
    """Readable, and with a digest of every setting, so that only votes on the same pair merge."""
    settings = side.model_dump_json(
        exclude={"label": True, "profile": {"fitted_on", "fitted_prompts"}, "run": {"events"}}
    )
    digest = hashlib.sha256(settings.encode()).hexdigest()[:6]
    return f"{describe_timing(setup.run_of(side))} · {side.policy.describe()} [{digest}]"
