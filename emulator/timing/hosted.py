"""Profiles of hosted models from published figures, and today's figures from Hugging Face's router."""

from datetime import date

from pydantic import BaseModel, ConfigDict
from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.files.reading import parse_json
from tokenpace.emulator.timing.profile import DEFAULT_PROMPT_TOKENS, Profile
from tokenpace.emulator.validation import validate

ROUTER_URL = "https://router.huggingface.co/v1/models"

_ASSUMED_PREFILL_TPS = 25_000
"""In TraceLab's traces the wait grew by 1.4 s over 173,000 tokens of context, of which 95.7% were cached. That is
124,000 tokens a second if a cached token costs as much as a new one, and 5,300 if it is free. This lies between."""
_PREFILL_NOTE = f"A longer prompt is assumed to be read at {_ASSUMED_PREFILL_TPS:,} tokens a second."
_TIMEOUT_S = 20


def growing_with_the_prompt(profile: Profile) -> Profile:
    """Published waits are for one prompt. This keeps it at the default length, and adds a longer one's reading."""
    fixed_ms = max(0, profile.ttft_ms - 1000 * DEFAULT_PROMPT_TOKENS / _ASSUMED_PREFILL_TPS)
    return profile.changed(
        ttft_ms=round(fixed_ms, 2), prefill_tps=_ASSUMED_PREFILL_TPS, notes=(*profile.notes, _PREFILL_NOTE)
    )


class _Provider(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    provider: str
    status: str = "live"
    first_token_latency_ms: float | None = None
    throughput: float | None = None


class _RoutedModel(BaseModel):
    id: str
    providers: list[_Provider] = []


class _RouterListing(BaseModel):
    data: list[_RoutedModel]


def fetch_hosted(words: str = "", url: str = ROUTER_URL) -> dict[str, Profile]:
    """By "model:provider", each that has all the `words` and a recent probe. Call it only when a person asks."""
    today = date.today()
    profiles = {}
    for model in _listing(url).data:
        for each in model.providers:
            key = f"{model.id}:{each.provider}"
            wanted = all(word in key.lower() for word in words.lower().split())
            if not (wanted and each.status == "live" and each.first_token_latency_ms and each.throughput):
                continue
            probed = Profile.checked(
                name=f"Hosted: {model.id.rpartition('/')[2]} on {each.provider}, {today.year}",
                source=f"The latest probe of Hugging Face's router, fetched on {today.isoformat()}.",
                ttft_ms=each.first_token_latency_ms,
                tokens_per_s=round(each.throughput, 2),
                notes=("It is one probe, so it shows neither the spread between replies nor any thinking.",),
            )
            profiles[key] = growing_with_the_prompt(probed)
    if not profiles:
        raise InputError(f"The router lists no timed model that matches {words!r:.60}. Try fewer words.")
    return profiles


def _listing(url: str) -> _RouterListing:
    import httpx2

    try:
        response = httpx2.get(url, timeout=_TIMEOUT_S).raise_for_status()
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        reason = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else type(error).__name__
        raise TokenpaceError(
            f"Hugging Face's router gave no list of models ({reason}). Check the network, or use a shipped preset."
        ) from None
    name = "The router's list of models"
    return validate(_RouterListing, parse_json(response.text, name), name)
