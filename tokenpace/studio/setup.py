"""Everything that the Emulate tab plays: one text, and up to four lanes that each deliver it their own way."""

from pydantic import Field

from emulator.estimates.request import EstimateRequest
from emulator.records.run import Run
from emulator.text.tokenizing import DEFAULT_TOKENIZER
from emulator.timing.costs import Duration, Rate
from emulator.timing.emulation import DEFAULT_PROMPT_TOKENS, MAX_PROMPT_TOKENS, emulate, sample_text
from emulator.timing.profile import Profile
from emulator.validation import Settings, Text, validate
from tokenpace.studio.display import DisplayPolicy, Look

MAX_LANES = 4
MAX_PEOPLE = 1000
LANE_LETTERS = "ABCD"


class SpeedRange(Settings):
    """An estimate's 10 to 90% band."""

    ttft_ms: tuple[Duration, Duration]
    tokens_per_s: tuple[Rate, Rate]


class Label(Settings):
    """What a lane says of itself, beside the times that it plays."""

    name: Text = Field(default="", max_length=60, title="Lane name")
    nickname: Text = Field(default="", max_length=1000)
    """A name that the page gave it, which goes when the lane is changed."""
    warning: Text = Field(default="", max_length=100)
    caption: Text = Field(default="", max_length=2000)
    band: SpeedRange | None = None
    prompt: Text | None = Field(default=None, max_length=10_000)
    """In place of the look's question."""


class LaneSetup(Settings):
    profile: Profile = Profile()
    prompt_tokens: int = Field(default=DEFAULT_PROMPT_TOKENS, ge=0, le=MAX_PROMPT_TOKENS, title="Prompt tokens")
    policy: DisplayPolicy = DisplayPolicy()
    run: Run | None = None
    """A recorded run to replay, in place of the profile and the text."""
    people: int = Field(default=1, ge=1, le=MAX_PEOPLE, title="People using it at once")
    slots: int | None = Field(default=None, ge=1, le=MAX_PEOPLE, title="Served at once")
    """In place of the profile's own capacity."""
    hardware: EstimateRequest | None = None
    """What the profile was estimated from."""
    label: Label = Label()


class Setup(Settings):
    text: Text = Field(default_factory=sample_text, title="The text")
    tokenizer: str = Field(default=DEFAULT_TOKENIZER, max_length=1000, title="Tokenizer")
    seed: int = Field(default=0, ge=0, le=2**53, title="Seed")
    look: Look = Look()
    lanes: tuple[LaneSetup, ...] = Field(default=(LaneSetup(),), min_length=1, max_length=MAX_LANES)

    def run_of(self, lane: LaneSetup) -> Run:
        if lane.run:
            return lane.run
        profile = lane.profile.changed(capacity=lane.slots) if lane.slots else lane.profile
        conditions = {"prompt_tokens": lane.prompt_tokens, "seed": self.seed, "concurrency": lane.people}
        return emulate(self.text, profile, tokenizer=self.tokenizer, **conditions)

    def runs(self) -> list[Run]:
        """A run for each lane, noting how it is shown, so that a saved trace exports as it looked."""
        runs = []
        for lane in self.lanes:
            run = self.run_of(lane)
            shown = {"policy": dict(lane.policy), "look": dict(self.look), "label": lane.label.model_dump()}
            runs.append(run.model_copy(update={"settings": {**run.settings, **shown}}))
        return runs


def policy_of(run: Run) -> DisplayPolicy:
    return validate(DisplayPolicy, run.settings.get("policy", {}), f"The display policy of run {run.id:.40}")


def look_of(run: Run) -> Look:
    return validate(Look, run.settings.get("look", {}), f"The look of run {run.id:.40}")


def label_of(run: Run) -> Label:
    """Another tool's trace may use the key for something else, and still opens."""
    try:
        return Label.model_validate(run.settings.get("label", {}))
    except ValueError:
        return Label()
