"""What one model holds of one request."""

from collections.abc import Mapping
from dataclasses import dataclass

from routing.backends.interface import Feed, Floats
from routing.engine.memory import KvMemory, block_keys


@dataclass(eq=False)
class Context:
    memory: KvMemory
    token_ids: list[int]
    """The request's own list, which grows."""
    embeddings: Mapping[int, Floats]
    reuses_prefix: bool
    sequence: int = -1
    read: int = 0
    """How many of the tokens are in the model's cache."""

    @property
    def unread(self) -> int:
        return len(self.token_ids) - self.read

    def wanted_keys(self) -> list[bytes]:
        """The last token is always fed, since its logits are needed."""
        return self.keys(len(self.token_ids) - 1)

    def keys(self, tokens: int) -> list[bytes]:
        if not self.reuses_prefix or not self.memory.keeps_prefixes:
            return []
        # Ids do not tell one embedding from another, so nothing is shared from the first one on.
        return block_keys(self.token_ids[: min([tokens, *self.embeddings])])

    def open(self) -> None:
        self.sequence, self.read = self.memory.open(len(self.token_ids), self.wanted_keys())

    def keep_prefix(self) -> None:
        self.memory.keep(self.sequence, self.keys(self.read))

    def close(self) -> None:
        if self.sequence >= 0:
            self.memory.close(self.sequence)
        self.sequence, self.read = -1, 0

    def feed(self, tokens: int) -> Feed:
        start, self.read = self.read, self.read + tokens
        self.memory.note_step(self.sequence, self.read)
        vectors = {at - start: vector for at, vector in self.embeddings.items() if start <= at < self.read}
        return Feed(self.sequence, self.token_ids[start : self.read], int(not self.unread), vectors)
