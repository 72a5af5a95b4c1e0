"""A set-up in a query string. The link holds all of it, so it outlives the server that made it."""

import base64
import binascii
import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import ValidationError

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.estimates.estimate import estimate
from tokenpace.emulator.estimates.request import EstimateRequest
from tokenpace.emulator.files.reading import parse_json
from tokenpace.emulator.files.versions import check_format
from tokenpace.emulator.timing.overrides import Overrides
from tokenpace.emulator.timing.presets import listed_presets, presets
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.validation import validate
from tokenpace.setup.hardware import USUAL_HARDWARE, with_estimate
from tokenpace.setup.hidden_text import without_hidden_text
from tokenpace.setup.samples import CONVERSATIONS, sample_conversation
from tokenpace.setup.setup import LaneSetup, Setup
from tokenpace.setup.upgrade import upgraded_setup

FORMAT = "tokenpace.link"
VERSION = 1

# The page sends its query back with every request, and servers refuse request heads from about 64 KB.
MAX_LINK_CHARACTERS = 16_000
_MAX_DECODED_BYTES = 4_000_000
_LANE_PARAMETERS = ("prompt_tokens", "people")
_HARDWARE_PARAMETERS = ("device", "model", "quant", "runtime")
_SETUP_PARAMETERS = ("text", "tokenizer", "seed")
_PLAIN_PARAMETERS = (
    "conversation",
    "cached",
    "profile",
    *Overrides.model_fields,
    *_LANE_PARAMETERS,
    *_HARDWARE_PARAMETERS,
    *_SETUP_PARAMETERS,
)
_PAGE_PARAMETERS = ("tab", "autoplay", "present")
_TRACKING = ("_", "utm_", "fbclid", "gclid", "logs", "embed")
"""The beginnings of what Gradio, the Hub and other sites add to an address."""


def setup_query(setup: Setup) -> str:
    # Defaults are written out too: a later release may have others, and the link must not change with them.
    unseen: Any = {"profile": {"fitted_on", "fitted_prompts"}}
    left_out: Any = {"lanes": {"__all__": unseen}, "look": {"voice_clips"}}
    document = {"format": FORMAT, "version": VERSION, **without_hidden_text(setup).model_dump(exclude=left_out)}
    packed = zlib.compress(json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(), 9)
    query = "setup=" + base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if len(query) > MAX_LINK_CHARACTERS:
        raise InputError(
            f"This set-up needs a link of {len(query):,} characters, and the limit is {MAX_LINK_CHARACTERS:,}. "
            f"{'Choose one turn' if setup.recording else 'Shorten the text'}, or export an HTML file instead."
        )
    return query


def query_of(link: str) -> dict[str, str]:
    """Of a link that a command was given. Any other address would pass for the default set-up."""
    query = dict(parse_qsl(urlsplit(link).query, keep_blank_values=True))
    if query.get("tab", "emulate") != "emulate" or query.keys().isdisjoint({"setup", *_PLAIN_PARAMETERS}):
        raise InputError(f"{link!r:.60} holds no set-up. Copy a link from Share, in the Emulate tab.")
    return query


def setup_from_link(link: str) -> Setup:
    """All of it, or an error."""
    query = query_of(link)
    if unknown := _unknown_names(query):
        raise InputError(f"The link's “{unknown[0]:.40}” cannot be used. Correct it, or leave it out.")
    return setup_from_query(query)


def setup_from_query(query: Mapping[str, str]) -> Setup:
    """A packed `setup`, or the plain parameters that people write by hand."""
    if "setup" in query:
        return validate(Setup, _unpack(query["setup"]), "The link")
    profile = _profile(query)
    conditions = {"prompt_tokens": profile.usual_prompt_tokens, **_present(query, *_LANE_PARAMETERS)}
    lane = LaneSetup.checked(profile=profile, **conditions)
    if hardware := _present(query, *_HARDWARE_PARAMETERS):
        request = EstimateRequest.checked(**USUAL_HARDWARE | hardware, prompt_tokens=lane.prompt_tokens)
        lane = with_estimate(lane, estimate(request, allow_hub=False))
    lane = lane.changed(prefix_cache=query.get("cached", True))
    setup = Setup.checked(lanes=[lane], **_present(query, *_SETUP_PARAMETERS))
    return _with_conversation(setup, query["conversation"]) if "conversation" in query else setup


def _with_conversation(setup: Setup, name_or_text: str) -> Setup:
    """A sample's name, or the conversation itself."""
    text = sample_conversation(name_or_text) if name_or_text in CONVERSATIONS else name_or_text
    if ":" not in text and "：" not in text:
        raise InputError(f"There is no sample conversation {text!r:.60}. The samples: {', '.join(CONVERSATIONS)}.")
    return setup.changed(conversation=text, look=setup.look.changed(frame="chat", markdown=True))


def read_link(query: Mapping[str, str]) -> tuple[Setup | None, list[str]]:
    """As much of the link as can be used, and a note on each part that cannot. None if it sets nothing."""
    unknown = _unknown_names(query)
    notes = [_left_out(unknown)] if unknown else []
    if "setup" in query:
        setup, left_out = _without_unknown_parts(_unpack(query["setup"]))
        return setup, [*notes, _left_out(left_out)] if left_out else notes
    usable = _present(query, *_PLAIN_PARAMETERS)
    with suppress(InputError):
        return setup_from_query(usable) if usable else None, notes
    kept: dict[str, str] = {}
    for name, value in usable.items():
        try:
            setup_from_query(kept | {name: value})
            kept[name] = value
        except InputError as error:
            notes.append(f"The link's “{name}” is left out, and the rest is kept. {error}")
    return setup_from_query(kept) if kept else None, notes


def _unknown_names(query: Mapping[str, str]) -> list[str]:
    known = {"setup"} if "setup" in query else _PLAIN_PARAMETERS
    return [name for name in query if name not in {*known, *_PAGE_PARAMETERS} and not name.startswith(_TRACKING)]


def _left_out(names: Sequence[str]) -> str:
    listed = ", ".join(f"“{name:.40}”" for name in names[:10])
    return f"This playground cannot use the link's {listed}, and has kept the rest."


def _without_unknown_parts(document: dict[str, Any]) -> tuple[Setup, list[str]]:
    """A setting or a value that this release does not have takes its default."""
    try:
        return Setup.model_validate(document), []
    except ValidationError as error:
        places = [problem["loc"] for problem in error.errors()]
    left_out = []
    for *parents, name in filter(None, places):
        with suppress(LookupError, TypeError):
            holder = reduce(getitem, parents, document)  # type: ignore[arg-type]
            if isinstance(name, str) and name != "lanes":
                del holder[name]
                left_out.append(".".join(str(part) for part in (*parents, name) if not isinstance(part, int)))
    return validate(Setup, document, "The link"), list(dict.fromkeys(left_out))


def _profile(query: Mapping[str, str]) -> Profile:
    if "profile" in query and query["profile"] not in presets():
        raise InputError(f"There is no preset {query['profile']!r:.60}. The presets: {', '.join(listed_presets())}.")
    preset = presets()[query["profile"]] if "profile" in query else Profile()
    profile = Overrides.checked(**_present(query, *Overrides.model_fields)).apply(preset)
    return profile.changed(name=f"{preset.name}, edited") if "profile" in query and profile != preset else profile


def _present(query: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: query[name] for name in names if name in query}


def _unpack(packed: str) -> dict[str, Any]:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(base64.urlsafe_b64decode(packed + "=="), _MAX_DECODED_BYTES).decode()
    except (binascii.Error, zlib.error, ValueError):
        text = None
    if text is None or not inflater.eof:
        raise InputError("The link is damaged or cut short. Copy the whole of it again.")
    document = check_format(parse_json(text, "The link"), FORMAT, VERSION, "The link")
    return upgraded_setup({key: document[key] for key in document.keys() - {"format", "version"}})
