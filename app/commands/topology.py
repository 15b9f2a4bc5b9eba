"""The `topology` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.base.errors import printable, some
from fedftrl.commands.options import OptionalSpec, Sets, note


def topology(
    spec: OptionalSpec = None,
    sets: Sets = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the graph: .png, .pdf or .svg.")
    ] = None,
) -> None:
    """Describe a spec's graph."""
    from fedftrl.agents.maths.rates import delay_constant
    from fedftrl.spec.document import Document
    from fedftrl.spec.resolve import resolve_network
    from fedftrl.spec.sections import parse
    from fedftrl.topology.crowds import crowds

    parsed = parse(Document.read(spec, sets or ()))
    with parsed.document.blamed():
        network, world = resolve_network(parsed, parsed.source.sizes())
    for text in network.graph.notes:
        note(text)
    scale = parsed.recipe.values.get("delay_scale", 1.0)
    crowd = crowds(network.graph)
    exposed = (crowd == 1).nonzero()[0].tolist()
    maskable = network.graph.is_fixed_and_two_way
    facts = {
        "agents": world.agents,
        "edges": network.graph.edges,
        "diameter": network.diameter,
        "sigma2": world.sigma2,
        "delay_constant": delay_constant(world, world.rounds, scale),
    }
    privacy = {"crowd": int(crowd.min()), "exposed": exposed}
    if draw is not None:
        from fedftrl.plots.graph import save_drawing

        save_drawing(network.graph, draw)
    if as_json:
        inexact = {
            "diameter_is_bound": network.diameter_is_bound,
            "sigma2_is_estimate": network.sigma2_is_estimate,
        }
        print(json.dumps(facts | (privacy if maskable else dict.fromkeys(privacy)) | inexact))
        return
    listed = some([network.graph.names[v] if network.graph.names else v for v in exposed], 8)
    meanings = {
        "diameter": "hops between the farthest two agents",
        "sigma2": "the nearer to 1, the slower gossip mixes",
        "delay_constant": f"C at round {world.rounds:,}",
        "crowd": "under masks, the fewest agents whose sum another can learn",
        "exposed": "agents that masks cannot hide" + (f": {printable(listed)}" if exposed else ""),
    }
    if network.diameter_is_bound:
        meanings["diameter"] = f"an upper bound on the {meanings['diameter']}"
    if network.sigma2_is_estimate:
        meanings["sigma2"] = f"an estimate; {meanings['sigma2']}"
    if (arcs := network.graph.arcs) is not None:
        meanings["edges"] = f"with {len(arcs):,} one-way links on them"
    if network.graph.contacts is not None:
        meanings["edges"] = "they come and go; this is all that are ever up"
        meanings["diameter"] += ", were all edges up at once"
    if maskable:
        facts |= {"crowd": int(crowd.min()), "exposed": len(exposed)}
    for name, value in facts.items():
        digits = 9 if isinstance(value, int) else 6
        print(f"{name:<16}{value:<12.{digits}g}{meanings.get(name, '')}".rstrip())
