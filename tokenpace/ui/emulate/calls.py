"""What the Emulate tab asks of the server. `Workspace.call` in assets/page/emulate/workspace.js is the other end."""

from contextlib import suppress

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.turns.silence import usual_silence_ms
from tokenpace.scene.race import race
from tokenpace.scene.scene import Lane, Scene
from tokenpace.scene.turn_race import lane_traces
from tokenpace.setup.display import Look
from tokenpace.setup.links import read_link, setup_query
from tokenpace.setup.setup import LANE_LETTERS, LaneSetup, Setup, lane_name
from tokenpace.ui.emulate.draft import Draft, draft_of
from tokenpace.ui.emulate.recordings import opening_part, recording_parts
from tokenpace.ui.emulate.resolving import LaneError, resolve_draft
from tokenpace.ui.page_calls import Answer, PageCall
from tokenpace.ui.playground import Playground, is_on
from tokenpace.ui.saved_items import SavedItems, with_held


class DraftCall(PageCall):
    draft: Draft

    def setup(self, playground: Playground) -> Setup:
        return resolve_draft(self.draft, playground.menus.items_of(self.browser), playground).setup


class LinkCall(PageCall):
    link: dict[str, str]


def play(playground: Playground, call: DraftCall) -> Answer:
    items = playground.menus.items_of(call.browser)
    saved = _menus(items, call.draft)
    try:
        setup, about = resolve_draft(call.draft, items, playground)
        runs, turns = setup.trace()
        scene = race(runs, turns)
    except TokenpaceError as error:
        at_fault = error.index if isinstance(error, LaneError) else None
        return saved | {"error": str(error), "lane": at_fault, "scene": _empty_scene(call.draft).packed()}
    lanes = [
        {
            "title": shown.title,
            "about": small_print,
            "prompt_tokens": lane.prompt_tokens,
            "reads_prompt": _depends_on_prompt(lane),
            "varies": bool(lane.profile.ttft_spread or lane.profile.pace_spread),
            "pace": None if turns else _pace(shown.title, runs[index]),
            "silence_ms": usual_silence_ms(lane_traces([], turns)[index].turns) if turns else None,
            "profile": None if lane.run else lane.profile.as_setting(),
        }
        for index, (lane, shown, small_print) in enumerate(zip(setup.lanes, scene.lanes, about, strict=True))
    ]
    # What a profile or an estimate rests on is long, so it goes under "Figures".
    notes = [
        f"{shown.title}: {note}"
        for lane, shown in zip(setup.lanes, scene.lanes, strict=True)
        for note in (lane.profile.source if lane.hardware else "", *lane.profile.notes)
        if note
    ]
    return saved | {
        "lanes": lanes,
        "scene": scene.changed(report=scene.report.changed(notes=[*scene.report.notes, *notes])).packed(),
    }


def _empty_scene(draft: Draft) -> Scene:
    """It has the draft's look, so that the controls under it stay where they are."""
    scene = Scene(lanes=[Lane(name=lane_name(at), title=f"Lane {LANE_LETTERS[at]}") for at in range(len(draft.lanes))])
    with suppress(InputError):
        return scene.changed(look=Look.checked(**draft.look | {"prompt": "", "voice_clips": ()}))
    return scene


def _depends_on_prompt(lane: LaneSetup) -> bool:
    profile = lane.profile
    return not lane.run and bool(profile.prefill_tps or profile.prefill_curve_ms or profile.context_tpot_ms)


def _menus(items: SavedItems, draft: Draft) -> Answer:
    """What the draft may choose among. Only a profile can time turns."""
    held = [lane.saved for lane in draft.lanes if lane.source == "saved"]
    traces = [draft.recording] if draft.plays == "recording" else []
    offered = items.choices(lambda listing: draft.plays == "text" or listing.kind == "profile")
    parts = recording_parts(items.turns(draft.recording) if draft.plays == "recording" else [])
    return {
        "saved": with_held(offered, held, items),
        "recordings": with_held(items.recordings(), traces, items),
        "gone": any(key not in items for key in (*held, *traces)),
        "parts": [(part.label, key) for key, part in parts.items()],
        "opening_part": opening_part(parts),
    }


def _pace(title: str, run: Run) -> Answer | None:
    """What the lane plays, as the plainest profile that does the same."""
    metrics = run.metrics
    if not metrics.tokens_per_s:
        return None
    return {"name": title, "ttft_ms": metrics.ttft_ms, "tokens_per_s": float(f"{metrics.tokens_per_s:.3g}")}


def open_link(playground: Playground, call: LinkCall) -> Answer:
    try:
        setup, notes = read_link(call.link)
        if setup and playground.public and setup.tokenizer not in playground.tokenizers:
            notes.append(
                f"This playground offers only {', '.join(playground.tokenizers)}, so the tokenizer is the first."
            )
            setup = setup.changed(tokenizer=playground.tokenizers[0])
        draft = setup and draft_of(setup, playground.menus.items_of(call.browser)).model_dump()
    except InputError as error:
        return {"error": f"This link cannot be used, so it is left aside. {error}"}
    return {"draft": draft, "notes": notes} | {name: is_on(call.link, name) for name in ("autoplay", "present")}


def share(playground: Playground, call: DraftCall) -> Answer:
    setup = call.setup(playground)
    snippets = [
        (f"Lane {letter}", lane.policy.snippet(setup.look.locale))
        for letter, lane in zip(LANE_LETTERS, setup.lanes, strict=False)
    ]
    try:
        return {"query": setup_query(setup), "snippets": snippets}
    except InputError as error:
        return {"error": str(error), "snippets": snippets}
