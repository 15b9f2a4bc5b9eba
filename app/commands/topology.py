import json
from pathlib import Path
from typing import Annotated

import typer

from fedftrl.commands.options import OptionalSpec, Sets


def command(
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

    parsed = parse(Document.read(spec, sets or ()))
    with parsed.document.blamed():
        network, world = resolve_network(parsed, parsed.source.sizes())
    scale = parsed.recipe.values.get("delay_scale", 1.0)
    facts = {
        "agents": (world.agents, ""),
        "edges": (network.graph.edges, ""),
        "diameter": (network.diameter, "hops between the farthest two agents"),
        "sigma2": (world.sigma2, "the nearer to 1, the slower gossip mixes"),
        "delay_constant": (
            delay_constant(world, world.rounds, scale),
            f"C at round {world.rounds:,}",
        ),
    }
    if draw is not None:
        from fedftrl.plots.graph import save_drawing

        save_drawing(network.graph, draw)
    if as_json:
        print(json.dumps({name: value for name, (value, _) in facts.items()}))
        return
    for name, (value, meaning) in facts.items():
        print(f"{name:<16}{value:<12.{9 if isinstance(value, int) else 6}g}{meaning}".rstrip())
