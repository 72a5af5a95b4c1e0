"""The texts that the Emulate tab offers."""

from typing import Any, NamedTuple

from emulator.timing.emulation import sample_text
from tokenpace.studio.display import Look


class Sample(NamedTuple):
    label: str
    prompt: str
    markdown: bool = True
    locale: str = ""

    def look(self) -> dict[str, Any]:
        return {"prompt": self.prompt, "markdown": self.markdown, "locale": self.locale}


SAMPLES = {
    "assistant": Sample("A short answer", "How do I get a wine stain out of a shirt?"),
    "agent": Sample("An agent's answer", "Find me a cheap flight to Lisbon on Friday."),
    "voice": Sample("A spoken answer", "Do I need an umbrella today?"),
    "markdown": Sample("Markdown with a table", "Help me choose a tent."),
    "code": Sample("Code", "Write a moving average in Python."),
    "prose": Sample("Prose", "How did lighthouses get so good?", markdown=False),
    "macbeth": Sample("Macbeth's dagger speech", "Recite Macbeth's dagger speech.", markdown=False),
    "japanese": Sample("Japanese", "待つことについて短く書いてください。", markdown=False, locale="ja"),
    "arabic": Sample("Arabic, right to left", "اكتب فقرة قصيرة عن الانتظار.", markdown=False, locale="ar"),
}


def text_and_look(name: str, **look: Any) -> dict[str, Any]:
    return {"text": sample_text(name), "look": Look(**SAMPLES[name].look(), **look)}
