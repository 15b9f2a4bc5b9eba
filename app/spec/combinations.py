"""What may be combined with what. This one table gives the refusals, and the table in the docs."""

from collections.abc import Mapping
from typing import NamedTuple

from fedftrl.agents.algorithm import Algorithm, Block
from fedftrl.agents.channels import Broadcast, Maximum, PairAverage, Sum
from fedftrl.base.errors import InputError

# What a run can have, in the words of a message.
PLAIN, CONSERVING, CLIPPED, EXACT = (
    f'"{scheme}" mixing' for scheme in ("plain", "conserving", "clipped", "exact")
)
ALONE, CENTRAL = '"none" mixing', '"central" mixing'
FLOOD, TREE = '"flood" records', '"tree" records'
CODE, TOP, MASKS = "coded messages", "the top numbers alone, at the usual step", "masks"
SHARED_NOISE, BATCH_NOISE = "shared noise", "batch noise"
DIRECTED, CHANGING = "a directed graph", "changing links"
MEMBERSHIP, LIARS = "agents that join or leave", "liars"
LOSSY, LOPSIDED = "lost or late messages", "weights that differ at the two ends of an edge"
TRAFFIC, EQUAL_AGENTS = "traffic", 'unequal rates under aim = "agents"'
LIVE = "live sites"
LOCAL_NOISE, CONTEXTS = "local noise", "an algorithm that learns from contexts"
UNBATCHED = "an algorithm that needs single contexts"
SINGLE_LOSSES = "an algorithm that needs one pull a round"
UNBOUNDED = "an algorithm that does not bound its sums"
MAXIMUM, PAIRS = "an algorithm that takes a maximum", "an algorithm that averages pairs"
BROADCAST, SUM = "an algorithm that broadcasts", "an algorithm that asks for sums"
OFFERS = "an algorithm that averages offers, as thompson does"

_CHANNELS = {Maximum: MAXIMUM, PairAverage: PAIRS, Broadcast: BROADCAST, Sum: SUM}


class Clash(NamedTuple):
    one: tuple[str, ...]
    others: tuple[str, ...]
    why: str
    under: str | None = None
    """It holds only where the run has this too."""


_AUTO = 'leave algorithm.mixing at "auto"'
_RIDE = 'leave algorithm.records at "auto", and records travel inside the average'
_ANY = "use thompson, adaptive, fedftrl, fedexp3 or independent, or a plug-in with decide and learn"

# fmt: off
CLASHES = [
    Clash((TRAFFIC, BATCH_NOISE, CENTRAL), (SINGLE_LOSSES,),
          f"feedback then comes late, or in any amount; {_ANY}"),
    Clash((SINGLE_LOSSES,), (LIVE,), f"a tick has any number of choices and reports; {_ANY}"),
    Clash((PAIRS, BROADCAST, SUM), (LIVE,), "sites come and go, and have no rounds in common"),
    Clash((EXACT, CLIPPED, CENTRAL, MASKS, SHARED_NOISE, DIRECTED), (LIVE,),
          "sites come and go, and each link conserves its mass with a neighbour that it trusts"),
    Clash((PLAIN, CONSERVING, CLIPPED, ALONE, CENTRAL), (MASKS,),
          f"masks cancel only in an exact sum; {_AUTO}"),
    Clash((MASKS, EXACT), (MAXIMUM, PAIRS, BROADCAST),
          "a sum over all agents can stand in only for an average"),
    Clash((PLAIN, CONSERVING, CLIPPED), (SUM,), f"sums need exact mixing; {_AUTO}"),
    Clash((CLIPPED,), (MAXIMUM, BROADCAST), "only an average can be clipped"),
    Clash((CLIPPED,), (LOPSIDED,), "the two ends would cut unequally, and the sum would drift"),
    Clash((DIRECTED,), (EXACT, PLAIN, CLIPPED),
          f"that mixing needs answers, which a one-way link cannot carry; {_AUTO}, for push-sum"),
    Clash((EXACT,), (CHANGING,), "a wave needs links that stay"),
    Clash((LIARS,), (EXACT,),
          'waves have no defence, and masks would hide a liar; use "clipped" mixing, with neither'),
    Clash((LIARS,), (OFFERS,),
          "a liar's small pull in every round would soon outweigh offers that stay as they are; "
          "use adaptive or fedftrl", under=CLIPPED),
    Clash((CODE,), (EXACT, CLIPPED), "that mixing needs whole values, not coded changes"),
    Clash((CODE,), (BROADCAST,), "nothing would make up for what a code leaves out"),
    Clash((CODE,), (PLAIN, DIRECTED),
          'nothing would make up for a change that is lost; that takes "conserving" mixing on '
          "two-way links", under=LOSSY),
    Clash((TOP,), (LOSSY,),
          "so few numbers would lag so far that agents hardly learn; use messages.bits, which "
          "bears faults, or choose messages.step yourself"),
    Clash((FLOOD, TREE), (CHANGING, MEMBERSHIP), f"that way needs links that stay; {_RIDE}"),
    Clash((FLOOD, TREE), (TRAFFIC, BATCH_NOISE), f"they carry one record a round; {_RIDE}"),
    Clash((FLOOD, TREE), (MASKS,), f"they would travel unmasked; {_RIDE}"),
    Clash((FLOOD, TREE), (CLIPPED,), f"a liar's would not be clipped; {_RIDE}", under=LIARS),
    Clash((TREE,), (DIRECTED,), f"the tree needs answers; {_RIDE}"),
    Clash((FLOOD,), (DIRECTED,), f"the flood then needs answers; {_RIDE}", under=LOSSY),
    Clash((SHARED_NOISE,), (UNBOUNDED,),
          'the noise must be sized to what one loss can change; use algorithm.name = "batched", '
          'or privacy.noise = "batch" or "local"'),
    Clash((LOCAL_NOISE,), (CONTEXTS,),
          'it would leave the contexts in the clear; set privacy.noise = "batch"'),
    Clash((BATCH_NOISE,), (UNBATCHED,), 'only noisy sums of them are known; use "linear"'),
    Clash((CENTRAL,), (EQUAL_AGENTS,), "one learner cannot tell whose request is whose"),
]
# fmt: on


def of_algorithm(declared: Block, kind: type[Algorithm]) -> dict[str, str]:
    """What an algorithm brings to a run."""
    channels = declared.channels
    has = [words for kind, words in _CHANNELS.items() for c in channels if isinstance(c, kind)]
    contextual = kind.takes_contexts and declared.world.features > 0
    traits = {
        OFFERS: any(channel.offers for channel in channels),
        UNBOUNDED: not all(isinstance(c, Sum) and c.bounded for c in channels),
        CONTEXTS: contextual,
        UNBATCHED: contextual and not kind.takes_batches,
        SINGLE_LOSSES: not kind.takes_traffic(),
    }
    return dict.fromkeys(has + [trait for trait in traits if traits[trait]], "algorithm.name")


def refuse_clashes(has: Mapping[str, str | None]) -> None:
    """`has` gives the key that brings about each thing, or None for a thing that is not there."""
    for clash in CLASHES:
        one, other = (next(filter(has.get, side), None) for side in (clash.one, clash.others))
        if one and other and (clash.under is None or has.get(clash.under)):
            under = f", under {clash.under}" if clash.under else ""
            key = "" if other == LIVE else f" ({has[other]})"
            raise InputError(
                f"{has[one]}: {one} cannot be combined with {other}{key}{under}: {clash.why}"
            )
