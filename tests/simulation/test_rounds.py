"""Every kind of run goes through the host, and a checkpoint is taken whole or not at all."""

from dataclasses import fields, replace

import pytest

from fedftrl import Agent, InputError, ManualClock
from fedftrl.agents.gossip.mixing import Messages
from fedftrl.agents.host import Host
from fedftrl.base.packing import pack, unpack
from fedftrl.coordinator.local_engine import local_host
from fedftrl.live.site_reader import read_site
from strategies import plan_of
from support import local, on


def live_site():
    clock = ManualClock()
    with Agent({"name": "a", "arms": 2}, clock=clock) as agent:
        clock.advance(0.1)
        return agent.choose()


@pytest.mark.parametrize("method", ["decide", "learn"])
@pytest.mark.parametrize(
    "play",
    [
        lambda: local({"rounds": 2}),
        lambda: local({"rounds": 2, "algorithm": {"name": "gossip-ucb"}}),
        lambda: local({"rounds": 2, "requests": {"rate": 3}}),
        live_site,
    ],
    ids=["default", "choose and observe", "traffic", "live"],
)
def test_nothing_is_played_or_learnt_but_through_the_host(monkeypatch, play, method):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Host, method, interrupt)
    with pytest.raises(KeyboardInterrupt):
        play()


@pytest.mark.parametrize("part", ["algorithm", "gossip", "privacy"])
def test_a_checkpoint_that_lacks_a_part_is_refused(part):
    host = local_host(plan_of(on("local", {"privacy": {"epsilon": 1.0}})))
    saved = unpack(host.save())
    del saved[part][next(iter(saved[part]))]
    with pytest.raises(InputError, match="the checkpoint does not fit this run"):
        host.load(pack(saved))


@pytest.mark.parametrize("key", [field.name for field in fields(Messages)])
def test_every_key_of_messages_leaves_the_shortcut_and_is_a_term_between_sites(key):
    plan, site = plan_of(on("local", {})), read_site({"name": "a", "arms": 2})
    assert not plan.sends_messages
    assert replace(plan, mixing=replace(plan.mixing, **{key: 4})).sends_messages
    assert replace(site, mixing=replace(site.mixing, **{key: 4})).terms != site.terms
