"""A local cascade's calls as they would be with the large model on a server, where it writes further ahead.

The cascade's rule for when to check is played again along the run's own tokens, with the router's scores for them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.timing.cascade_rule import DEFAULT_QUALITY, MOST_HELD_TOKENS, check_below, strictness_at

# A run has no score where the large model wrote. These are typical ones: of any guess, and of one that was replaced.
_USUAL_SCORE = 0.75
_REPLACED_SCORE = 0.45


class _Guess(NamedTuple):
    score: float
    is_grave_miss: bool


def distant_calls(run: Run) -> list[ModelCall]:
    strictness = strictness_at(run.settings.get("quality") or DEFAULT_QUALITY)
    limit = check_below(strictness, on_a_server=True)
    guesses = list(_guesses([event for event in run.events if event.tokens], strictness))
    # The first token is the large model's alone, wherever that runs.
    calls = [call for call in run.calls if call.position == 0]
    small_unread = next((call.tokens_read for call in run.calls_to("small")), 1)
    position = 1
    while position < len(guesses):
        held = _held(guesses[position:-1], limit)
        for _ in held:
            calls.append(ModelCall(model="small", position=position, tokens_read=small_unread))
            small_unread = 1
        written = _written(held)
        sizes = {"tokens_read": len(held) + 1, "tokens_drafted": len(held), "tokens_written": written}
        calls.append(ModelCall(model="large", position=position, **sizes))
        position += written
        small_unread = 2 if written > len(held) else 1
    return calls


def is_local_cascade(run: Run) -> bool:
    large_calls = run.calls_to("large")
    return run.mode == "cascade" and bool(large_calls) and not any(call.network_ms for call in large_calls)


def _guesses(tokens: Sequence[Event], strictness: float) -> Iterator[_Guess]:
    """What the small model would guess at each place. Where a miss may or may not be grave, the chances add up."""
    grave_share = strictness**0.5
    owed = 0.5
    for event in tokens:
        rejected = len(event.rejected_token_ids or ())
        if event.score is not None:
            yield _Guess(event.score, False)
        elif rejected > 1:
            yield _Guess(_REPLACED_SCORE, True)
        else:
            # The last held token is replaced for any disagreement, and the one after it was never guessed.
            owed += grave_share * (1 if rejected else 1 - _USUAL_SCORE)
            yield _Guess(_REPLACED_SCORE if rejected else _USUAL_SCORE, owed >= 1)
            owed %= 1


def _held(ahead: Sequence[_Guess], limit: float) -> list[_Guess]:
    """After a miss the small model writes another text, whose scores are taken to be those of this one."""
    held, all_right = [], 1.0
    for guess in ahead[:MOST_HELD_TOKENS]:
        held.append(guess)
        all_right *= guess.score
        if all_right < limit:
            break
    return held


def _written(held: Sequence[_Guess]) -> int:
    """The guesses up to the first that is replaced, and the large model's own token."""
    for place, guess in enumerate(held, 1):
        if guess.is_grave_miss or (place == len(held) and guess.score < 0.5):
            return place
    return len(held) + 1
