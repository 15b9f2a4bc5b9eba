"""Turns what the coordinator gathered into a result: its summary and its tables."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from fedftrl.base import VERSION
from fedftrl.base.arrays import Floats
from fedftrl.coordinator.barriers import Outcome
from fedftrl.coordinator.own_regret import own_regrets, settled_round
from fedftrl.coordinator.plan import Plan
from fedftrl.coordinator.regret import Regret, disagreement
from fedftrl.runs.privacy import privacy_summary
from fedftrl.runs.results import FORMAT, Result
from fedftrl.simulation.gossip.tally import Tally
from fedftrl.spec.resolve import Setup
from fedftrl.topology.faults.journal import COLUMNS
from fedftrl.topology.faults.kinds import KINDS as FAULTS
from fedftrl.topology.parts import unreached
from fedftrl.topology.weights import heard_on

_MOST_LINKS_SEARCHED = 20_000_000


def assemble(setup: Setup, outcome: Outcome) -> Result:
    played = len(outcome.seconds)  # fewer than T while a run is watched
    plan, tally = setup.plan.after(outcome.actions, played), outcome.accounts.tally
    setup = replace(setup, plan=plan)
    regret, rounds = plan.regret(outcome.actions, played), np.arange(1, played + 1)
    links = _links(tally)
    journalled = plan.engine.kind == "ray" and plan.engine.deadline_ms is not None
    summary, own = _summary(setup, outcome, regret, links), np.full(plan.world.agents, np.nan)
    if played == plan.world.rounds:
        own, settled = own_regrets(plan, outcome.actions), settled_round(regret)
        summary |= {"settled": settled is not None, "settled_round": settled}
    by_own = pl.Series("own_regret", own, nan_to_null=True)
    summary["regret"] |= {"own_mean": by_own.mean(), "own_per_agent": by_own.to_list()}
    metrics = dict(zip(plan.declared.metrics, outcome.metrics.T, strict=True))
    summary["metrics"] = {name: float(curve[-1]) for name, curve in metrics.items()}
    drawn = [name for name, metric in plan.declared.metrics.items() if metric.curve]
    own_curves = [pl.Series(f"metric_{name}", metrics[name]) for name in drawn]
    return Result(
        summary=summary,
        actions=outcome.actions,
        spec=setup.filled,
        curves=_curves(regret, tally, outcome.x).with_columns(own_curves),
        links=links,
        agents=_agents(setup, outcome, regret).with_columns(by_own),
        times=pl.DataFrame({"round": rounds, "seconds": outcome.seconds.round(7)}),
        journal=pl.DataFrame(tally.journal, list(COLUMNS), orient="row") if journalled else None,
        x=outcome.x,
        expected_losses=plan.global_losses[:played],
        requests=plan.demand.counts[:played] if plan.demand.uneven else None,
    )


def _summary(setup: Setup, outcome: Outcome, regret: Regret, links: pl.DataFrame) -> dict[str, Any]:
    plan, accounts = setup.plan, outcome.accounts
    world, network, tally = plan.world, plan.network, accounts.tally
    totals = {column.name: int(column.sum()) for column in links}
    median, slow = np.percentile(np.diff(outcome.seconds, prepend=0), [50, 99]).tolist()
    done = len(outcome.seconds)
    last_tenth = slice(done - max(1, done // 10), done)
    played = plan.pulls(outcome.actions, last_tenth)[1:]
    favourite = plan.best_arm if played[plan.best_arm] == played.max() else int(played.argmax())
    records = None if plan.declared.flood is None else plan.mixing.records
    return {
        "format": FORMAT,
        "version": VERSION,
        **setup.labels,
        "engine": plan.engine.kind,
        "mixing": plan.mixing.scheme,
        "records": records,
        "record_delay": world.diameter + 1 if records in ("flood", "tree") else None,
        "seed": plan.seed,
        "agents": world.agents,
        "arms": world.arms,
        "rounds": world.rounds,
        "requests": outcome.actions.size,
        "features": world.features,
        "wrong_choices": 1 - regret.share_on_best() if plan.features else None,
        "reacts": plan.reacts,
        "edges": network.graph.edges,
        "directed": network.graph.arcs is not None,
        "changing": network.graph.contacts is not None,
        "diameter": network.diameter,
        "diameter_is_bound": network.diameter_is_bound,
        "sigma2": world.sigma2,
        "sigma2_is_estimate": network.sigma2_is_estimate,
        "best_arm": plan.best_arm,
        "best_arm_name": plan.environment.arm_names[plan.best_arm],
        "best_arm_mean": plan.scale.from_loss(float(plan.global_losses[:, plan.best_arm].mean())),
        "played_mean": plan.scale.from_loss(regret.mean_loss),
        "values": plan.scale.values,
        "range": [plan.scale.low, plan.scale.high],
        "last_tenth": {
            "on_best_arm": plan.on_best_arm(outcome.actions, last_tenth),
            "most_played_arm": favourite,
            "most_played_arm_name": plan.environment.arm_names[favourite],
        },
        "regret": {
            "mean": float(regret.mean[-1]),
            "max": float(regret.most[-1]),
            "per_agent": pl.Series(regret.per_agent, nan_to_null=True).to_list(),
            "uniform": float(regret.uniform[-1]),
            "total": regret.total,
            "uniform_total": regret.uniform_total,
            "dynamic": regret.dynamic,
        },
        "traffic": {
            "measured": plan.sends_messages,
            "messages": totals["messages"],
            "payload_bytes": totals["payload_bytes"],
            "largest_message": tally.largest_message,
            "records": tally.records,
            "lost": totals["lost"],
            "late": totals["late"],
            "repeated": totals["repeated"],
            "ticks": tally.ticks,
            "malformed": tally.malformed,
        },
        "privacy": privacy_summary(plan, outcome),
        "wire": {
            "link_bytes": tally.wire_bytes,
            "encrypted": accounts.encrypted,
            "coordinator": asdict(accounts.overhead),
        },
        "timing": {
            "startup_s": outcome.startup_s,
            "rounds_s": float(outcome.seconds[-1]),
            "predicted_s": accounts.predicted_s,
            "round_median_s": median,
            "round_p99_s": slow,
            "checkpoints": outcome.checkpoints,
            "checkpoints_s": outcome.checkpoints_s,
        },
        "processes": len({(location.node, location.pid) for location in accounts.locations}),
        "hosts": accounts.hosts,
        "recoveries": outcome.recoveries,
        "actions_sha256": hashlib.sha256(outcome.actions.data).hexdigest(),
        "fault_windows": _fault_windows(setup),
        "notes": [*setup.notes, *_cut_apart(plan, tally), *_mostly_flood(plan, tally)],
        "actors": [asdict(location) for location in accounts.locations],
    }


def _fault_windows(setup: Setup) -> list[dict[str, Any]]:
    windows = []
    engine, kinds = setup.plan.engine, {kind: name for name, kind in FAULTS.items()}
    for fault in setup.plan.faults:
        kind, keys = kinds.get(type(fault)), vars(fault)
        simulated = engine.deadline_ms is not None and kind != "kill"
        if kind and (engine.kind == "ray" or simulated or not fault.timed):
            whole = [keys["round"]] * 2 if "round" in keys else [1, setup.plan.world.rounds]
            windows.append({"kind": kind, "rounds": keys.get("rounds") or whole})
    return windows


def _agents(setup: Setup, outcome: Outcome, regret: Regret) -> pl.DataFrame:
    plan = setup.plan
    node = {agent: at.node for at in outcome.accounts.locations for agent in at.agents}
    agents = plan.everyone.tolist()
    places = plan.network.graph.positions
    across, up = (None, None) if places is None else places.T.astype(float)
    return pl.DataFrame(
        {
            "agent": agents,
            "name": plan.agent_names or [str(agent) for agent in agents],
            "regret": pl.Series(regret.per_agent, nan_to_null=True),
            "node": [node[agent] for agent in agents],
            "across": across,
            "up": up,
        }
    )


def _curves(regret: Regret, tally: Tally, x: Floats | None) -> pl.DataFrame:
    """One row for each round that `regret` covers."""
    played = len(regret.mean)
    curves = {
        "round": np.arange(1, played + 1),
        "regret_mean": regret.mean,
        "regret_min": regret.least,
        "regret_max": regret.most,
        "regret_uniform": regret.uniform,
        "payload_bytes": tally.bytes_by_round[:played].cumsum(),
        "share_on_best": pl.Series(regret.on_best_of_round) / pl.Series(regret.requests),
    }
    if x is not None:
        curves["disagreement"] = disagreement(x)
    return pl.DataFrame(curves).with_columns(pl.col("share_on_best").fill_nan(None))


def _links(tally: Tally) -> pl.DataFrame:
    return pl.DataFrame(
        np.hstack([tally.sent, tally.harmed[:, 2:]]),
        ["sender", "receiver", "messages", "payload_bytes", "lost", "late", "repeated"],
        orient="row",
    )


def _cut_apart(plan: Plan, tally: Tally) -> Iterator[str]:
    """A note if the network fell apart, which shows only once a run has been played."""
    if not len(tally.stalls) or not plan.declared.channels or plan.mixing.scheme == "exact":
        return
    graph, (*ends, first, last) = plan.network.graph, tally.stalls.T
    links = np.stack([graph.owners, graph.neighbours], axis=1)
    missing = np.flatnonzero(~heard_on(graph)[graph.opposites])
    places = np.searchsorted(links @ [graph.size, 1], ends[0] * graph.size + ends[1])
    changes = np.unique(np.concatenate([first, last + 1]))
    most = max(20, _MOST_LINKS_SEARCHED // max(len(links), len(first), 10_000))
    changes = np.append(changes[: -1 : 1 + len(changes) // most], changes[-1])
    rounds, earliest = 0, None
    for t, length in zip(changes.tolist(), np.diff(changes).tolist(), strict=False):
        carrying = np.delete(links, np.append(missing, places[(first <= t) & (t <= last)]), axis=0)
        if apart := unreached(graph.size, carrying):
            rounds, earliest = rounds + length, earliest or (t, *apart)
    if earliest:
        t, sender, receiver = earliest
        why = (
            "conserving mixing stops using a link that is not acknowledged"
            if plan.mixing.conserves and plan.mixing.acknowledges
            else "messages were lost or late"
        )
        yield (
            f"in about {rounds:,} of {plan.world.rounds:,} rounds, the links that carried mass did "
            f"not connect the agents (from round {t:,}, none could get from agent {sender} to "
            f"agent {receiver}); {why}"
        )


def _mostly_flood(plan: Plan, tally: Tally) -> Iterator[str]:
    payload = tally.bytes_by_round.sum()
    if 2 * tally.flood_bytes > payload:
        way = "averaged" if plan.mixing.one_way else "tree"
        yield (
            f"flooded records are {tally.flood_bytes / payload:.0%} of the traffic; set "
            f'algorithm.records = "{way}" to sum them in one number an arm'
        )
