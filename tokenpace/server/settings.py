"""What the server is told when it starts."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from emulator.client.endpoint import Endpoint
from emulator.text.script import Script
from emulator.text.tokenizing import DEFAULT_TOKENIZER
from emulator.timing.profile import Duration, Profile, Share
from emulator.validation import Settings, Text

Fault = Literal["429", "500", "503", "529", "hang", "stall", "error", "drop", "malformed"]
Content = Literal["sample", "echo", "script"]

MAX_BODY_BYTES = 8_000_000
MAX_REPLY_TOKENS = 200_000


class ServerSettings(Settings):
    profile: Profile = Profile()
    seed: int = 0
    tokenizer: str = DEFAULT_TOKENIZER
    content: Content = Field(default="sample", title="Content")
    text: Text | None = Field(default=None, min_length=1, title="The sample text")
    script: Script | None = None
    upstream: Endpoint | None = None
    record: Path | None = None

    faults: dict[Fault, Share] = Field(default_factory=dict)
    stall_ms: Duration = Field(default=5000, title="The stall's length (ms)")
    max_concurrent: int | None = Field(default=None, ge=1, title="The cap on concurrent requests")
    max_queue: int = Field(default=1000, ge=0, title="The queue's length")
    max_reply_tokens: int = MAX_REPLY_TOKENS
    unread_timeout_s: float = 30
    """How long a client may leave its stream unread."""
    api_key: SecretStr = SecretStr("")
    allowed_origins: tuple[str, ...] = ()
    """Beside loopback ones, where an upstream's key is at stake. Otherwise any page may call."""
