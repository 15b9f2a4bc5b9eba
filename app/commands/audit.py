"""The `audit` command, and the table of findings that it prints."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedftrl.base.errors import printable, whose
from fedftrl.commands.options import OptionalSpec, Overwrite, Sets, interruptible

_PLACES = {"neighbour": "best neighbour", "non_neighbour": "non-neighbour", "blind": "blind guess"}


def audit(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where audit.json goes.")],
    spec: OptionalSpec = None,
    sets: Sets = None,
    compare: Annotated[
        bool, typer.Option(help="Also audit the other built-in algorithms that send messages.")
    ] = True,
    curious: Annotated[
        str | None,
        typer.Option(metavar="AGENTS", help="These agents, such as 3,7, pool what they see."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure what a curious agent can recover of others' arms and losses."""
    with interruptible(out):
        from fedftrl.audits.auditing import audit
        from fedftrl.commands.terminal import RunBar

        with RunBar() as watcher:
            findings = audit(
                spec,
                out,
                sets=sets or (),
                compare=compare,
                curious=curious,
                overwrite=overwrite,
                watcher=watcher,
            )
    lines = *_table(findings).split("\n"), f"Saved in {out / 'audit.json'}"
    print(*map(printable, lines), sep="\n")


def _table(findings: dict[str, Any]) -> str:
    algorithms, epsilon = findings["algorithms"], findings["epsilon"]
    width = max(map(len, algorithms)) + 1
    noise = f"{findings['noise']} noise, epsilon = {epsilon:g}" if epsilon else "no noise"
    privacy = f"masks, {noise}" if findings["masks"] else noise if epsilon else "no privacy"
    who, target = "the best-placed neighbour recovers", "an agent's"
    if pool := findings["curious"]:
        who = whose(pool) + (" together recover" if len(pool) > 1 else " recovers")
        target = "a neighbour's"
    lines = [
        f"{findings['algorithm']}: {who} {findings['recovered']:.1%} "
        f"of {target} losses to within {findings['tolerance']:g}",
        f"({findings['agents']:,} agents, {findings['topology']}, {findings['environment']}, "
        f"{findings['rounds']:,} rounds, {privacy})",
        "",
        " " * width + "".join(f"{heading:>18}" for heading in _PLACES.values()),
        " " * width + f"{'losses':>10}{'arms':>8}" * len(_PLACES),
    ]
    for name, found in algorithms.items():
        lines.append(f"{name:<{width}}" + "".join(_cells(found[place]) for place in _PLACES))
    lines.append("")
    if exposed := algorithms[findings["algorithm"]]["exposed"]:
        lines.append(
            f"No crowd hides the sums of {whose(exposed['agents'])}: {exposed['losses']:.1%} of "
            f"those losses are recovered, and {exposed['blind']:.1%} blind."
        )
    return "\n".join([*lines, "These are lower bounds: a better estimator may recover more."])


def _cells(shares: dict[str, Any] | None) -> str:
    return f"{shares['losses']:>10.1%}{shares['arms']:>8.1%}" if shares else f"{'–':>10}{'–':>8}"
