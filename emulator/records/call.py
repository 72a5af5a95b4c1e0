"""How a run was decoded: its mode, and each call to a model."""

from typing import Literal

from tokenpace.emulator.records.event import Count, Milliseconds, Record

Mode = Literal["small", "large", "routed", "cascade", "speculative"]
"""Each is implemented by the module of the same name in `routing.modes`."""
Role = Literal["small", "large"]


class ModelCall(Record):
    model: Role
    position: Count
    """How many tokens of the reply had been sent when the call began."""
    tokens_read: Count
    """The tokens that were new to the model, or that a server says it read. A first call reads the whole prompt."""
    tokens_written: Count = 1
    tokens_drafted: Count = 0
    """Of the tokens read, those that were a draft for the model to verify."""
    ms: Milliseconds = 0
    network_ms: Milliseconds = 0

    @property
    def steps(self) -> int:
        """The forward passes that it took, one after another. A whole draft is verified in one."""
        return 1 if self.tokens_drafted else max(self.tokens_written, 1)

    @property
    def total_ms(self) -> float:
        return self.ms + self.network_ms

    def context_tokens(self, prompt_tokens: int | None) -> int:
        """All that the model holds once it has read its input."""
        return (prompt_tokens or 0) + self.position + self.tokens_drafted
