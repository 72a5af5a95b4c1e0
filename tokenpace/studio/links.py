"""A set-up in a query string. The link holds all of it, so it outlives the server that made it."""

import base64
import binascii
import json
import zlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from emulator.errors import InputError
from emulator.files.reading import parse_json
from emulator.files.versions import check_format
from emulator.timing.presets import presets
from emulator.timing.profile import Profile
from emulator.validation import validate
from tokenpace.studio.setup import LaneSetup, Setup

FORMAT = "tokenpace.link"
VERSION = 1

# The page sends its query back with every request, and servers refuse request heads from about 64 KB.
MAX_LINK_CHARACTERS = 16_000
_MAX_DECODED_BYTES = 4_000_000
_PROFILE_PARAMETERS = {"ttft_ms": "ttft_ms", "tps": "tokens_per_s", "ttft_offset_ms": "ttft_offset_ms"}


def setup_query(setup: Setup) -> str:
    # Defaults are written out too: a later release may have others, and the link must not change with them.
    unseen: Any = {"profile": {"fitted_on"}, "run": {"events": {"__all__": {"token_ids"}}}}
    document = {"format": FORMAT, "version": VERSION, **setup.model_dump(exclude={"lanes": {"__all__": unseen}})}
    packed = zlib.compress(json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(), 9)
    query = "setup=" + base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if len(query) > MAX_LINK_CHARACTERS:
        raise InputError(
            f"This set-up needs a link of {len(query):,} characters, and the limit is {MAX_LINK_CHARACTERS:,}. "
            "Shorten the text, or export an HTML file instead."
        )
    return query


def setup_from_link(link: str) -> Setup:
    return setup_from_query(dict(parse_qsl(urlsplit(link).query, keep_blank_values=True)))


def setup_from_query(query: Mapping[str, str]) -> Setup:
    """A packed `setup`, or the plain parameters that people write by hand."""
    if "setup" in query:
        return _unpack(query["setup"])
    if "profile" in query and query["profile"] not in presets():
        raise InputError(f"There is no preset {query['profile']!r:.60}. The presets: {', '.join(presets())}.")
    profile = presets()[query["profile"]] if "profile" in query else Profile()
    if "prefill_tps" in query:
        profile = profile.changed(prefill_tps=query["prefill_tps"], ttft_ms=0)
    if "ttft_ms" in query:
        profile = profile.with_fixed_ttft(0)
    profile = profile.changed(**{field: query[name] for name, field in _PROFILE_PARAMETERS.items() if name in query})
    lane = LaneSetup.checked(profile=profile, **_present(query, "prompt_tokens"))
    return Setup.checked(lanes=[lane], **_present(query, "text", "tokenizer", "seed"))


def _present(query: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: query[name] for name in names if name in query}


def _unpack(packed: str) -> Setup:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(base64.urlsafe_b64decode(packed + "=="), _MAX_DECODED_BYTES).decode()
    except (binascii.Error, zlib.error, ValueError):
        text = None
    if text is None or not inflater.eof:
        raise InputError("The link is damaged or cut short. Copy the whole of it again.")
    document = check_format(parse_json(text, "The link"), FORMAT, VERSION, "The link")
    return validate(Setup, {key: document[key] for key in document.keys() - {"format", "version"}}, "The link")
