"""What the audit cannot attack. It refuses these, since a low share would pass for safety."""

from fedftrl.agents.channels import Broadcast, PairAverage, Sum
from fedftrl.base.errors import InputError
from fedftrl.coordinator.plan import Plan
from fedftrl.environments.traffic import FeedbackOptions, RequestOptions
from fedftrl.topology.faults.lie import Lie


def check_readable(plan: Plan) -> None:
    mixing, block = plan.mixing, plan.declared
    if mixing.silent:
        raise InputError(f'algorithm.mixing: under "{mixing.scheme}" there is no message to audit')
    kinds, own = set(map(type, block.channels)), plan.recipe.built_in is None
    beside_waves = block.flood and mixing.scheme == "exact" and mixing.records != "averaged"
    code = "messages.top" if mixing.top else "messages.bits"
    for there, key, what in [
        (plan.requests != RequestOptions(), "requests", "runs with other than one pull a round"),
        (plan.feedback != FeedbackOptions(), "feedback", "losses that come late or never"),
        (plan.world.features, "environment.kind", "contexts"),
        (kinds and mixing.coded, code, "coded messages, though a code is no protection"),
        (kinds and mixing.period > 1, "messages.every", "gossip that skips rounds"),
        (beside_waves, "algorithm.records", "records beside waves"),
        (mixing.one_way and PairAverage in kinds, "topology.directed", "pairs on one-way links"),
        (own and kinds & {Broadcast, Sum}, "algorithm.name", "a channel that is no average"),
    ]:
        if there:
            raise InputError(f"{key}: the audit cannot read {what}, so its shares would be too low")
    if plan.world.agents - len(liars(plan)) < 2:
        raise InputError("faults: an audit needs at least 2 agents that do not lie")


def liars(plan: Plan) -> list[int]:
    """They do not follow the protocol, so they are neither curious nor scored."""
    return sorted({v for fault in plan.faults if isinstance(fault, Lie) for v in fault.agents})
