"""A text and a profile become a run."""

from functools import cache
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.tokenizing import APPROXIMATE, DEFAULT_TOKENIZER, Piece, load_splitter
from tokenpace.emulator.timing.profile import MAX_PROMPT_TOKENS, Profile
from tokenpace.emulator.timing.schedule import schedule
from tokenpace.emulator.timing.simulation import queue_rounds
from tokenpace.emulator.validation import checked_unicode

MAX_CONCURRENCY = 100_000
MAX_TEXT_BYTES = 2_000_000


@cache
def sample_text(name: str = "macbeth") -> str:
    return asset_path("texts", f"{name}.txt").read_text("utf-8").rstrip("\n")


@cache
def sample_thoughts() -> list[Piece]:
    return APPROXIMATE.split(sample_text("thinking") + " ")


def check_text(text: str) -> None:
    if not text:
        raise InputError("The text is empty. Give some text to stream.")
    if len(text) > MAX_TEXT_BYTES or len(checked_unicode(text).encode()) > MAX_TEXT_BYTES:
        raise InputError(f"The text is over the limit of {MAX_TEXT_BYTES // 10**6} MB. Shorten it.")


def check_conditions(prompt_tokens: int, concurrency: int) -> None:
    if not 0 <= prompt_tokens <= MAX_PROMPT_TOKENS:
        raise InputError(f"Prompt tokens must be from 0 to {MAX_PROMPT_TOKENS:,}; got {prompt_tokens}.")
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError(f"The people using it at once must be from 1 to {MAX_CONCURRENCY:,}; got {concurrency}.")


def emulate(
    text: str,
    profile: Profile,
    *,
    tokenizer: str = DEFAULT_TOKENIZER,
    prompt_tokens: int | None = None,
    seed: int = 0,
    concurrency: int = 1,
) -> Run:
    """The run in which `text` arrives under `profile`. It returns at once; `notes` holds any warnings.

    With a `concurrency`, that many people use the server at once, and each asks again as soon as they are answered.
    """
    check_text(text)
    if prompt_tokens is None:
        prompt_tokens = profile.usual_prompt_tokens
    check_conditions(prompt_tokens, concurrency)
    splitter = load_splitter(tokenizer)
    notes = profile.extrapolations(prompt_tokens, concurrency)
    if concurrency > 1 and not profile.depends_on_load:
        effect = "only the queue is emulated" if profile.capacity else "the other people change nothing"
        notes.append(f"This profile does not say how load slows a reply, so {effect}. Fit one on a sweep of loads.")
    notes += profile.unused_voice_notes()
    if splitter.approximate:
        notes.append(
            f"{tokenizer} is not cached and the Hub cannot be reached, so the split into tokens is approximate."
        )
    if profile.ttft_offset_ms > (wait_ms := profile.unshifted_wait_ms(prompt_tokens)):
        notes.append(
            f"The TTFT offset ({profile.ttft_offset_ms:,.0f} ms) is larger than the TTFT ({wait_ms:,.0f} ms), "
            "so the wait is 0 ms."
        )
    events = schedule(
        profile,
        splitter.split(text),
        seed,
        prompt_tokens=prompt_tokens,
        concurrency=concurrency,
        thoughts=sample_thoughts(),
    )
    known = {"prompt_tokens": prompt_tokens, "tokens_estimated": splitter.approximate, "notes": notes}
    return emulated_run(events, profile, tokenizer, seed, concurrency, finish_reason="stop", **known)


def emulated_run(
    events: list[Event], profile: Profile, tokenizer: str, seed: int, concurrency: int, **fields: Any
) -> Run:
    """It keeps what it was scheduled from, so that it can be timed again."""
    rounds = queue_rounds(profile, concurrency)
    return Run(
        origin="emulated",
        events=events,
        queue_ms=events[-1].t_ms * rounds / (1 + rounds) if rounds else None,
        concurrency=concurrency if concurrency > 1 else None,
        model=profile.name,
        profile_name=profile.name,
        settings={"profile": profile.as_setting(), "tokenizer": tokenizer, "seed": seed},
        **fields,
    )
