"""The "Try" chips. Each is a whole set-up, and the first is what the page opens with."""

from typing import Any

from emulator.timing.profile import Profile
from tokenpace.studio.display import DisplayPolicy, Look
from tokenpace.studio.samples import text_and_look
from tokenpace.ui.emulate.draft import DEFAULT_HARDWARE, Draft, LaneDraft


def examples() -> dict[str, Draft]:
    tools: dict[str, Any] = {"thinking_tokens": 60, "tool_calls": 2}
    by_sentence = DisplayPolicy(kind="sentence")
    return {
        "Fast or slow": _example(
            [_sliders("Snappy", 300, 80), _sliders("Sluggish", 2000, 15)], **text_and_look("assistant", frame="chat")
        ),
        "Laptop or GPU": _example(
            [_hardware("Apple M2, 16 GB"), _hardware("NVIDIA RTX 4090")], **text_and_look("assistant", frame="chat")
        ),
        "An agent with tools": _example(
            [
                _sliders("Quick agent", 400, 60, **tools, tool_pause_ms=500),
                _sliders("Slow agent", 400, 60, **tools, tool_pause_ms=3000),
            ],
            **text_and_look("agent", frame="chat", waiting="timer"),
        ),
        "A voice assistant": _example(
            [_sliders("Ready voice", 250, 80, by_sentence), _sliders("Hesitant voice", 1200, 20, by_sentence)],
            **text_and_look("voice", frame="chat", cursor=False),
        ),
    }


def _example(lanes: list[LaneDraft], text: str, look: Look) -> Draft:
    return Draft(text=text, look=dict(look), lanes=lanes)


def _sliders(
    nickname: str, ttft_ms: float, tokens_per_s: float, policy: DisplayPolicy | None = None, **terms: Any
) -> LaneDraft:
    profile = Profile(ttft_ms=ttft_ms, tokens_per_s=tokens_per_s, **terms)
    return LaneDraft(nickname=nickname, profile=profile.model_dump(), policy=dict(policy or DisplayPolicy()))


def _hardware(device: str) -> LaneDraft:
    return LaneDraft(source="hardware", hardware=DEFAULT_HARDWARE | {"device": device})
