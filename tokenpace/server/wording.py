"""What a server is serving, and to whom."""

import time
from collections.abc import Sequence

from tokenpace.emulator.text.plurals import counted, per_second
from tokenpace.reports.formatting import Table, duration
from tokenpace.reports.profiles import describe_profile
from tokenpace.server.monitor import Monitor, RequestRecord, Traffic
from tokenpace.server.settings import Fault, ServerSettings

FAULT_NAMES: dict[Fault, str] = {
    "429": "429, rate limit",
    "500": "500, server error",
    "503": "503, unavailable",
    "529": "529, overloaded",
    "hang": "Hang",
    "stall": "Stall",
    "error": "Error in the stream",
    "drop": "Dropped connection",
    "malformed": "Malformed event",
}


def speed_phrase(settings: ServerSettings) -> str:
    profile = settings.profile
    if settings.keeps_speed:
        speed = "its own times"
    elif settings.keeps_wait:
        speed = f"its own wait and {per_second(profile.tokens_per_s)}"
    elif settings.keeps_pace:
        speed = f"a wait of {duration(profile.wait_ms(profile.usual_prompt_tokens))} and its own pace"
    else:
        speed = describe_profile(profile)
    return f"{speed} (percentile {settings.percentile:g})" if settings.percentile else speed


def settings_notes(settings: ServerSettings) -> list[str]:
    """Whatever a caller meets beside the timing."""
    notes = []
    if settings.percentile:
        notes.append(f"That is a typical reply. Each is served at percentile {settings.percentile:g} instead.")
    if faults := [f"{FAULT_NAMES[kind]}: {100 * rate:.3g}%" for kind, rate in settings.faults.items()]:
        notes.append(f"Some requests get a fault. {'; '.join(faults)}.")
    if settings.max_concurrent:
        notes.append(f"It serves {settings.max_concurrent:,} at once, with room for {settings.max_queue:,} to queue.")
    if settings.exact_length:
        notes.append("The sample text is repeated until it is max_tokens long.")
    if settings.api_key.get_secret_value():
        notes.append("Callers must send your key, so put it in the snippet.")
    return [*notes, *settings.notes()]


def traffic_summary(monitor: Monitor, own: Traffic | None = None) -> str:
    """With a visitor's `own` traffic, no one else's is counted."""
    requests = (own or monitor.traffic).requests
    if not requests:
        return "No requests from you yet." if own else "No requests yet."
    active, queued = monitor.active, monitor.queued
    if own:
        states = [record.state for record in own.recent.copy()]
        active, queued = states.count("waiting") + states.count("streaming"), states.count("queued")
    count = counted(requests, "request") + (" from you" if own else "")
    schedule = "behind schedule" if monitor.behind else "on time"
    return f"{count} so far, with {active:,} streaming and {queued:,} queued. The server is {schedule}."


def requests_table(records: Sequence[RequestRecord], shown_models: Sequence[str] | None) -> Table:
    """If `shown_models` are given, any other name is hidden."""
    rows = [
        [
            record.route,
            record.outcome,
            time.strftime("%H:%M:%S", time.localtime(record.started_at)),
            f"{record.model!r:.40}".strip("'") if shown_models is None or record.model in shown_models else "other",
            f"{record.output_tokens:,}",
            duration(record.ttft_ms),
            duration(record.e2e_ms),
        ]
        for record in records
    ]
    head = ["Route", "State", "Time", "Model", "Tokens", "First word (TTFT)", "Total (E2E)"]
    return Table("Latest requests", head, rows)
