"""The commands that print estimates of each arm, from a running site or from sites' logs."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import typer
from rich.console import Console
from rich.table import Column, Table

from fedftrl.base.errors import InputError, RunError, printable, quantity
from fedftrl.commands.options import TokenFile, note

_SCHEMES: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}
_TIMEOUT_S = 10
_LONGEST_ANSWER = 2**26


def status(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Where `fedftrl serve` answers.")
    ] = "http://127.0.0.1:8400",
    token_file: TokenFile = None,
) -> None:
    """Show what a live site knows of each arm."""
    from fedftrl.live.keys import read_token

    body = _fetch(url, None if token_file is None else read_token(token_file))
    try:
        status = json.loads(body)
        heading, tables = _heading(status), (_arms(status), _lifts(status))
        rest = _verdicts(status) + _rest(status)
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{url}: the answer is not the status of a live site") from None
    console = Console(markup=False, emoji=False, highlight=False)
    print(printable(heading), end="\n\n")
    for table in tables:
        console.print(table)
        print()
    print(*map(printable, rest), sep="\n")


def _fetch(url: str, token: str | None) -> bytes:
    """Follows no proxy and no redirect, so that the token goes to no other host."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        kind = _SCHEMES[parts.scheme]
        path = parts.path.rstrip("/").removesuffix("/status") + "/status"
        if not parts.hostname:
            raise ValueError
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        port = parts.port or kind.default_port
        with closing(kind(parts.hostname, port, timeout=_TIMEOUT_S)) as link:
            link.request("GET", path, headers=headers)
            response = link.getresponse()
            body = response.read(_LONGEST_ANSWER)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "strerror", None) or error
        raise RunError(f"{url}: no answer: {str(cause).lower()}") from None
    except (ValueError, KeyError):
        raise InputError(f"{url}: write a URL, as in http://127.0.0.1:8400") from None
    if response.status == 401:
        cause = "this is not its token" if token else "it needs its token"
        raise InputError(f"{url}: {cause}; name the site's with --token-file")
    if response.status != 200:
        raise RunError(f"{url}: it answered {response.status} {response.reason}")
    return body


def _heading(status: dict[str, Any]) -> str:
    return (
        f"{status['name']}: {status['algorithm']}, {quantity(status['sites'], 'site')}; "
        f"{quantity(status['choices'], 'choice')} and {quantity(status['reports'], 'report')} "
        "since it started"
    )


def _arms(status: dict[str, Any]) -> Table:
    mean = f"Mean {status['unit']}"
    table = _table("Arm", "Chosen now", mean, "95% interval", "Reports", "Chance of being best")
    for arm in status["arms"]:
        table.add_row(
            printable(arm["name"]),
            f"{arm['probability']:.1%}",
            *_shown(arm["estimate"], arm["interval"]),
            f"{arm['reports']:,}",
            f"{arm['chance_best']:.1%}",
        )
    return table


def _lifts(status: dict[str, Any]) -> Table:
    table = _table("Arm", f"Lift over {printable(status['control'])}", "95% interval")
    for arm in status["arms"]:
        if arm["name"] != status["control"]:
            table.add_row(printable(arm["name"]), *_shown(arm["lift"], arm["lift_interval"]))
    return table


def _table(first: str, *titles: str) -> Table:
    columns = (Column(title, justify="right") for title in titles)
    return Table(Column(first, overflow="fold"), *columns, box=None, pad_edge=False)


def _shown(value: float, ends: list[float]) -> tuple[str, str]:
    decimals = 4 if ends[1] - ends[0] <= 2 else 1
    own, low, high = (f"{number:,.{decimals}f}" for number in (value, *ends))
    return own, f"{low} to {high}"


def _verdicts(status: dict[str, Any]) -> list[str]:
    winner, holdout = status["winner"], status["holdout"]
    lines = ["No arm is surely the best yet." if winner is None else f"The best arm is {winner}."]
    if holdout and holdout["gain"] is not None:
        gain, interval = _shown(holdout["gain"], holdout["gain_interval"])
        held = f"the {100 * holdout['share']:g}% held out on {holdout['arm'] or 'uniform play'}"
        lines.append(f"Gain over {held}: {gain} a request ({interval}).")
    for key, what in ("clipped", "outside the range"), ("expired", "refused as too late"):
        if status[key]:
            lines.append(f"Reports {what}: {status[key]:,}.")
    return lines


def _rest(status: dict[str, Any]) -> list[str]:
    whose = "the network's" if status["estimates"] == "network" else "this site's own"
    privacy = status["privacy"]
    noise = f"{privacy['noise']} noise at ε = {privacy['epsilon']:g}" if privacy else "off"
    noise += f", δ = {privacy['delta']:g}" if privacy and "delta" in privacy else ""
    lines = [f"The estimates are {whose}. Privacy: {noise}."]
    for neighbour in status["neighbours"]:
        reason = f": {neighbour['reason']}" if neighbour["reason"] else ""
        lines.append(f"Neighbour {neighbour['name']} is {neighbour['state']}{reason}")
    return lines + [f"Trouble: {trouble}" for trouble in status["troubles"]]


def evaluate(
    logs: Annotated[
        list[Path],
        typer.Argument(metavar="LOG...", help="Logs, or tables of arm, reward and probability."),
    ],
    spec: Annotated[
        Path | None,
        typer.Option("--spec", metavar="SPEC", help="Replay the algorithm of a spec or site file."),
    ] = None,
    silence: Annotated[
        Literal["failure", "success", "unknown"] | None,
        typer.Option(help="What a choice without an outcome counts as; unknown leaves it out."),
    ] = None,
) -> None:
    """Estimate from decision logs what other policies would have earned."""
    from fedftrl.evaluation.evaluating import findings
    from fedftrl.evaluation.outcomes import read_outcomes
    from fedftrl.evaluation.replay import Replay

    replay = None if spec is None else Replay(spec)
    outcomes = read_outcomes(*logs, silence=silence)
    table = _table("Policy", f"Mean {outcomes.unit}", "95% interval", "Requests")
    for policy, estimate, low, high, requests in findings(outcomes, replay):
        digits = 4 if max(-low, high) < 10 else 2
        mean = "never chosen" if estimate is None else f"{estimate:,.{digits}f}"
        ends = f"{low:,.{digits}f} to {high:,.{digits}f}"
        table.add_row(printable(policy), mean, ends, f"{requests:,}")
    for text in outcomes.notes:
        note(text)
    rows = outcomes.rows
    print(f"{len(rows):,} choices, of which {rows['reported'].sum():,} have an outcome\n")
    Console(markup=False, emoji=False, highlight=False).print(table)
