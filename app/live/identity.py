"""What a state folder began with, and must go on with."""

import math
from typing import Any

from fedftrl.agents.algorithms import ALGORITHMS
from fedftrl.agents.host import Noise
from fedftrl.agents.privacy.contexts import OnContexts
from fedftrl.base.errors import InputError
from fedftrl.live import log
from fedftrl.live.site import SiteFile
from fedftrl.live.site_reader import SiteLike, read_site
from fedftrl.migrations.sites import began_with, upgraded


def identity(site: SiteFile) -> dict[str, Any]:
    noise = site.noise and [site.noise.kind, site.noise.epsilon]
    own = {
        "name": site.name,
        "algorithm.name": site.algorithm,
        "aim": site.options.aim,
        "noise": noise,
    }
    size = site.noise and site.noise.on_contexts
    features = f"digest {site.features.digest}" if site.learnt_features else None
    contexts = {"features": features, "width": site.learnt_features, "delta": size and size.delta}
    return own | contexts | {"range": site.scale.term, "silence": site.scale.silence}


def reconciled(source: SiteLike, saved: dict[str, Any]) -> tuple[SiteFile, dict[str, Any]]:
    """The site, with the state's keys where its file is silent, and the state in today's format.

    A site whose `warm_start` names its log may start afresh. The state then has no "host".
    """
    try:
        return _continued(source, saved)
    except InputError:
        site = read_site(source)
        own_log = site.settings.log and site.settings.log.resolve()
        if own_log not in [table.resolve() for table in site.warm_start]:
            raise
    before = began_with(saved)
    if site.name != before["name"]:
        raise _refusal(site, "name", before["name"], site.name)
    if (promised := least_epsilon(site, saved)) < least_epsilon(site, None):
        raise InputError(
            f"privacy.epsilon: outcomes in {site.settings.log} were reported under ε = "
            f"{promised:g}, so a warm start from it must have that much noise"
        )
    log.warning("%s cannot go on from its state, so it starts afresh from warm_start", site.name)
    kept = upgraded(saved, site)
    return site, {key: value for key, value in kept.items() if key not in ("host", "warm_start")}


def least_epsilon(site: SiteFile, saved: dict[str, Any] | None) -> float:
    """That of the strongest promise which this site, or its state, has ever made."""
    promises = [site.noise.epsilon if site.noise else math.inf]
    if saved:
        before = began_with(saved)
        promises += [saved.get("epsilon", math.inf), *(before["noise"] or [])[1:]]
    return min(promises)


def _continued(source: SiteLike, saved: dict[str, Any]) -> tuple[SiteFile, dict[str, Any]]:
    before = began_with(saved)
    kept = {"aim": before["aim"]}
    if before["algorithm.name"] in ALGORITHMS:
        kept["algorithm.name"] = before["algorithm.name"]
    if before["noise"]:
        kept["privacy.noise"] = before["noise"][0]
    site = read_site(source, kept)
    now = identity(site)
    for key in "name", "algorithm.name", "aim", "features", "range":
        if before.get(key) != now[key]:
            raise _refusal(site, key, before.get(key) or "none", now[key] or "none")
    if before.get("silence", now["silence"]) != now["silence"]:  # formats 1 and 2 have none
        raise _refusal(site, "tickets.silence", before["silence"], now["silence"])
    if (now["delta"] or 1) < (before.get("delta") or 0):
        raise _refusal(site, "privacy.delta", before["delta"], now["delta"])
    _check_noise(site, before["noise"], now["noise"], old=saved["format"] == 1)
    return site, upgraded(saved, site)


def stronger_promise(site: SiteFile, saved: dict[str, Any]) -> Noise | None:
    """The batch noise that the state was saved with, if the site now has less."""
    before, now = saved["identity"], identity(site)
    kind, epsilon = before.get("noise") or ("", 0)
    if kind != "batch" or (before["noise"], before["delta"]) == (now["noise"], now["delta"]):
        return None
    size = before["delta"] and OnContexts.calibrated(epsilon, before["delta"], len(site.features))
    return Noise("batch", epsilon, size)


def _check_noise(
    site: SiteFile, before: list[Any] | None, now: list[Any] | None, old: bool
) -> None:
    """Local noise changes the scale of losses. And sums that were made with less noise must not go
    out under a promise of more."""
    (kind, epsilon), (new_kind, new_epsilon) = (noise or ["", math.inf] for noise in (before, now))
    if before == now or ("local" not in (kind, new_kind) and new_epsilon >= epsilon):
        return
    if old and not before and new_kind == "batch":
        log.warning("%s hides its losses from now on; earlier ones had no noise", site.name)
        return
    said = [f"{noise[1]:g} ({noise[0]})" if noise else "false" for noise in (before, now)]
    raise _refusal(site, "privacy.epsilon", *said)


def _refusal(site: SiteFile, key: str, before: str, now: str) -> InputError:
    return InputError(
        f"{site.settings.state}: this state was saved with {key} = {before}, not {now}; remove it "
        "to start afresh, or name the site's log in warm_start to keep what that holds"
    )
