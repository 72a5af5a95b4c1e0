"""Keeps a machine's profile in step with the machine, whose speed moves with its load, its heat and its battery."""

from tokenpace.emulator.timing.overrides import slowed
from tokenpace.emulator.timing.profile import Profile


def drifted(profile: Profile, factor: float) -> Profile:
    """The profile of a lone request, with all of its computing taking `factor` times as long."""
    escalation = profile.escalation
    if escalation:
        escalation = escalation.changed(
            call_ms=escalation.call_ms * factor, read_ms_per_token=escalation.read_ms_per_token * factor
        )
    return slowed(profile, wait=factor, step=factor).changed(
        stall_ms=profile.stall_ms * factor,
        escalation=escalation,
        call_costs={role: cost.slowed(factor) for role, cost in profile.call_costs.items()},
    )
