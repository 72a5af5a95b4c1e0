"""When a cascade checks, and how strictly. The engine follows this rule, and what-if plays it again."""

DEFAULT_QUALITY = 0.75
ROUTING_UP_TO_QUALITY = 0.5
"""Up to here the dial only routes, and above it runs a cascade."""
MOST_HELD_TOKENS = 15
"""That a cascade writes ahead before it checks."""

_CHECK_BELOW = 0.6
"""At full strictness."""
_LENIENCY_POWER = 0.3
"""A lenient check takes back fewer misses, so it can wait longer. See `benchmarks/cascade_pace.py`."""
_CHECK_BELOW_ON_A_SERVER = 0.15
"""As a share of the local limit. Each call there costs a round trip, so it pays to write further ahead."""


def strictness_at(quality: float) -> float:
    """Squared, so that the middle of the cascade's range takes back only what is over four times less likely."""
    return ((quality - ROUTING_UP_TO_QUALITY) / (1 - ROUTING_UP_TO_QUALITY)) ** 2


def check_below(strictness: float, on_a_server: bool) -> float:
    """The large model is called once the router's chance that all held tokens are right is lower than this."""
    return _CHECK_BELOW * strictness**_LENIENCY_POWER * (_CHECK_BELOW_ON_A_SERVER if on_a_server else 1)
