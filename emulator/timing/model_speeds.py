"""One model's speed, out of a profile or of runs that may have used two."""

from collections.abc import Sequence
from statistics import median

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.call import Role
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.timing.costs import CallCost
from tokenpace.emulator.timing.fit import fit
from tokenpace.emulator.timing.fit_calls import fit_call_costs, timed_cost
from tokenpace.emulator.timing.profile import Profile

_USUAL_TOKEN_SHARE = 0.2
"""What each further token adds to a step on a processor, as a share of a step of one."""
_UNTIMED_NOTE = "The {} model never took a step of one token here, so its pace is worked out from its longer calls."
_SPREAD_NOTE = (
    "The {} model's speed comes from prompts of about one length, so its TTFT is taken to be the time to read the "
    "prompt. A server that also has a fixed wait for each request would be slower."
)


def speed_of(role: Role, source: Profile | Sequence[Run]) -> Profile:
    """A profile that times that model's calls and nothing else. Its `notes` say what was assumed."""
    if not isinstance(source, Profile):
        if any(run.calls for run in source):  # A stopped run shows its models' speeds as well as a whole one.
            timed = _as_timed(source)
            fitted = fit_call_costs([run.changed(concurrency=1) for run in source])
            return _from_costs(role, timed | fitted, "The run")
        source = fit(source)
    name = f"The profile {source.name!r:.60}"
    if source.call_costs:
        return _from_costs(role, source.call_costs, name)
    if (
        source.bursts
        or source.mode not in (None, "routed", role)
        or (source.mode == "routed" and not source.escalation)
    ):
        raise InputError(f"{name} does not show the {role} model's own speed. Give a run of that model alone.")
    if source.escalation and role == "large":
        escalation = source.escalation
        cost = CallCost(by_tokens_read=((1, escalation.cost_ms(1)),), read_ms_per_token=escalation.read_ms_per_token)
        return Profile(call_costs={role: cost})
    notes = tuple(source.unused_voice_notes())
    plain = source.changed(jitter=0, thinking_tokens=0, tool_calls=0, escalation=None, notes=notes)
    least, most = source.fitted_ranges.get("prompt_tokens", (0, 0))
    step_ms = source.step_ms(0)
    if not source.fitted_on or source.prefill_tps or source.prefill_curve_ms or not least or source.ttft_ms <= step_ms:
        return plain
    prefill_tps = 1000 * (least + most) / 2 / (source.ttft_ms - step_ms)
    notes += (_SPREAD_NOTE.format(role),)
    return plain.changed(ttft_ms=step_ms, prefill_tps=min(prefill_tps, 1e9), notes=notes)


def _as_timed(runs: Sequence[Run]) -> dict[Role, CallCost]:
    """For a model that was never called: its timed steps, at the speed that the machine had during the runs."""
    models = {model.role: model for run in runs for model in run.models if model.step_ms}
    costs = {role: timed_cost(model) for role, model in models.items()}
    slowdowns = [
        call.ms / costs[call.model].ms(call, call.context_tokens(run.prompt_tokens))
        for run in runs
        for call in run.calls
        if call.ms and call.model in costs
    ]
    slowdown = median(slowdowns or [1])
    return {role: cost.slowed(slowdown if models[role].precision else 1) for role, cost in costs.items()}


def _from_costs(role: Role, costs: dict[Role, CallCost], name: str) -> Profile:
    if role not in costs:
        raise InputError(
            f"{name} has no timing of the {role} model. Give a profile for that model, or a run of it alone."
        )
    cost = costs[role].changed(network_ms=0)
    if cost.by_tokens_read[0][0] <= 1:
        return Profile(call_costs={role: cost})
    return Profile(
        call_costs={role: _down_to_one_token(cost)}, notes=() if cost.step_ms else (_UNTIMED_NOTE.format(role),)
    )


def _down_to_one_token(cost: CallCost) -> CallCost:
    """Along the calls' own line if they differ enough in length to show one, and else along the usual one."""
    (tokens, ms), (most_tokens, _) = cost.by_tokens_read[0], cost.by_tokens_read[-1]
    usual_ms = ms / (1 + _USUAL_TOKEN_SHARE * (tokens - 1))
    one_ms = ms - cost.read_ms_per_token * (tokens - 1)
    if most_tokens < 3 * tokens or one_ms < usual_ms / 2:
        one_ms = usual_ms
    return cost.changed(by_tokens_read=[(1, one_ms), *cost.by_tokens_read])
