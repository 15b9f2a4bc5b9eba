"""What the audit cannot attack. It refuses these, since a low share would pass for safety."""

from fedftrl.agents.channels import Broadcast, PairAverage, Sum
from fedftrl.base.errors import InputError
from fedftrl.coordinator.plan import Plan
from fedftrl.environments.traffic import FeedbackOptions, RequestOptions
from fedftrl.topology.faults.lie import Lie

_UNDERSTATES = "so its shares would be too low"


def check_readable(plan: Plan) -> None:
    mixing, channels = plan.mixing, plan.declared.channels
    if (plan.requests, plan.feedback) != (RequestOptions(), FeedbackOptions()):
        section = "feedback" if plan.requests == RequestOptions() else "requests"
        raise InputError(
            f"{section}: the audit reads one pull a round, whose loss comes at once, so its shares "
            f"would be too low; audit the spec without [{section}]"
        )
    if mixing.silent:
        raise InputError(f'algorithm.mixing: under "{mixing.scheme}" there is no message to audit')
    if plan.world.features:
        raise InputError(f"environment.kind: the audit cannot read contexts, {_UNDERSTATES}")
    if channels and mixing.coded:
        key = "messages.bits" if mixing.top is None else "messages.top"
        raise InputError(
            f"{key}: the audit cannot read coded messages, {_UNDERSTATES}; "
            "a code is no protection, so audit the spec without it"
        )
    if channels and mixing.period > 1:
        raise InputError(
            f"messages.every: the audit reads gossip only from round to round, {_UNDERSTATES}; "
            "audit the spec without it"
        )
    if mixing.scheme == "exact" and mixing.records != "averaged" and plan.declared.flood:
        raise InputError(
            f"algorithm.records: the audit cannot read records beside waves, {_UNDERSTATES}"
        )
    if mixing.one_way and any(isinstance(channel, PairAverage) for channel in channels):
        raise InputError(
            f"topology.directed: the audit cannot follow pairs on one-way links, {_UNDERSTATES}"
        )
    for channel in channels if plan.recipe.built_in is None else ():
        if isinstance(channel, Broadcast | Sum):
            raise InputError(
                "algorithm.name: the audit cannot tell how losses enter "
                f"{plan.declared.name_of(channel)!r}, which is no average, {_UNDERSTATES}"
            )
    if plan.world.agents - len(liars(plan)) < 2:
        raise InputError("faults: an audit needs at least 2 agents that do not lie")


def liars(plan: Plan) -> list[int]:
    """They do not follow the protocol, so they are neither curious nor scored."""
    return sorted({v for fault in plan.faults if isinstance(fault, Lie) for v in fault.agents})
