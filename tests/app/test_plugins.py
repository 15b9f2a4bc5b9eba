import re

import pytest

import fedftrl
from fedftrl.coordinator.barriers import Watcher
from support import ROOT, local, on

EXAMPLES = ROOT / "examples/plugins"

ALGORITHM = """\
import numpy as np
import fedftrl

class Mine(fedftrl.Algorithm):
    def __init__(self, block, parameters):
        super().__init__(block, parameters)
        self.count, self.total = block.state(), block.average(2)
        {start}
    def choose(self, t):
        arms, me = np.zeros(len(self.block.agents), dtype=int), self.block.agents == 1
        if t == 3 and me.any():
            {choose}
        return arms

    def observe(self, t, arms, losses):
        if t == 3 and (me := self.block.agents == 1).any():
            {observe}
"""
ENVIRONMENT = """\
import numpy as np
import fedftrl

class Mine(fedftrl.Environment):
    def means(self, t):
        means = np.full((len(self.site.agents), self.site.arms), 0.5)
        if t == 3 and (me := self.site.agents == 1).any():
            {means}
        return means

    def losses(self, t, arms):
        losses = np.zeros(len(arms))
        if t == 3 and (me := self.site.agents == 1).any():
            {losses}
        return losses
"""


def algorithm(**lines):
    blank = dict.fromkeys(["start", "choose", "observe"], "pass")
    return "algorithm.name", ALGORITHM.format(**blank | lines)


def environment(**lines):
    return "environment.kind", ENVIRONMENT.format(**{"means": "pass", "losses": "pass"} | lines)


BLOCK = r"for agents? (1|0, 1) in round 3"
AGENT = "for agent 1 in round 3"
BEFORE_ANY_ACTOR = {
    "missing": (("algorithm.name", None), ": No such file"),
    "syntax": (algorithm(choose="return ("), ", line 12: SyntaxError on import"),
    "import": (("environment.kind", "\nimport absent_"), ", line 2: ModuleNotFoundError on import"),
    "exits": (("algorithm.name", "raise SystemExit"), ", line 1: SystemExit on import$"),
    "no class": (("algorithm.name", "class Mines: ..."), ": there is no class Mine; did you mean"),
    "no base": (("algorithm.name", "\nclass Mine: ..."), ", line 2: Mine must extend fedftrl.Alg"),
    "means raise": (environment(means="1 / 0"), f", line 8: ZeroDivisionError {BLOCK}"),
    "means shape": (environment(means="return means[0]"), rf": .* shape \(20,\) {BLOCK}"),
    "means range": (environment(means="means[me] = -0.1"), f": Mine.means returned -0.1 {AGENT}"),
}
IN_AN_ACTOR = {
    "choose raises": (algorithm(choose="{}[7]"), f", line 12: KeyError {BLOCK}: 7"),
    "choose shape": (algorithm(choose="return 0"), rf": Mine.choose returned shape \(\) {BLOCK}"),
    "channel NaN": (algorithm(observe="self.total.pending[me] = np.nan"), f": .* NaN .* {AGENT}"),
    "loss range": (environment(losses="losses[me] = 1.5"), f": Mine.losses returned 1.5 {AGENT}"),
}
ALSO_IN_AN_ACTOR = {
    "start raises": (algorithm(start="1 / 0"), ", line 8: ZeroDivisionError while starting"),
    "no observe": (
        ("algorithm.name", algorithm()[1].replace("def observe", "def learn")),
        ": Mine has no observe, which goes with choose",
    ),
    "text state": (algorithm(start="block.state(dtype=object)"), ": Mine declared state of object"),
    "no return": (algorithm(choose="return"), f": Mine.choose returned nothing {BLOCK}"),
    "arm range": (algorithm(choose="arms[me] = 20"), f": Mine.choose returned arm 20 {AGENT}"),
    "arm NaN": (algorithm(choose="return np.where(me, np.nan, 0)"), f": Mine chose NaN {AGENT}"),
    "arm float": (algorithm(choose="return arms / 1"), f": Mine.choose returned float64 {BLOCK}"),
    "sample NaN": (
        algorithm(choose="self.block.sample(t, np.full((len(arms), 20), np.nan))"),
        f", line 12: ValueError {BLOCK}: a row of x holds a NaN",
    ),
    "sample negative": (
        algorithm(choose="self.block.sample(t, np.tile([2.0, -1] + [0] * 18, (len(arms), 1)))"),
        f", line 12: ValueError {BLOCK}: .* a negative chance",
    ),
    "add shape": (algorithm(observe="self.total.add([1, 2, 3])"), f", line 17: ValueError {BLOCK}"),
    "state NaN": (algorithm(observe="self.count[me] = np.nan"), f": .* NaN in its state {AGENT}"),
    "late state": (algorithm(observe="self.block.state()"), f": Mine declared state .* {BLOCK}"),
    "value written": (algorithm(observe="self.total.value[me] += 1"), f": Mine wrote .* {AGENT}"),
    "open replaced": (algorithm(observe="self.total.open = me"), f": Mine replaced .* {BLOCK}"),
    "losses raise": (environment(losses="1 / 0"), f", line 14: ZeroDivisionError {BLOCK}"),
    "losses shape": (environment(losses="return 0.5"), rf": .* shape \(\) {BLOCK}"),
    "loss NaN": (environment(losses="losses[me] = np.nan"), f": Mine.losses returned nan {AGENT}"),
}


def cases(table, engine, *marks):
    return [
        pytest.param(engine, *case, id=f"{engine}-{n}", marks=marks) for n, case in table.items()
    ]


@pytest.mark.parametrize(
    ("engine", "plugin", "message"),
    [
        *cases(BEFORE_ANY_ACTOR | IN_AN_ACTOR | ALSO_IN_AN_ACTOR, "local"),
        *cases(BEFORE_ANY_ACTOR, "ray"),
        *cases(IN_AN_ACTOR, "ray", pytest.mark.ray),
        *cases(ALSO_IN_AN_ACTOR, "ray", pytest.mark.ray, pytest.mark.long),
    ],
)
def test_a_bad_plugin_gets_one_line(request, cli, tmp_path, engine, plugin, message):
    if request.node.get_closest_marker("ray"):
        request.getfixturevalue("shared_ray")
    (key, source), path = plugin, tmp_path / "mine.py"
    if source is not None:
        path.write_text(source)
    sets = [f"{key}={path}:Mine", f"engine.kind={engine}", "topology.agents=2", "rounds=5"]
    status, _, error = cli("run", *(f"--set={s}" for s in sets), "--out", tmp_path / "run")
    assert (status, error.count("\n")) == (2, 1), error
    assert re.match(f"error: {re.escape(str(path))}{message}", error), error


def test_a_plugins_parameters_are_keys_of_the_spec():
    with pytest.raises(fedftrl.InputError, match=r"algorithm\.explore: .* mean exploration"):
        fedftrl.run(EXAMPLES / "spec.toml", sets=["algorithm.explore=1"])
    with pytest.raises(fedftrl.InputError, match=r"environment\.period: must be a whole number"):
        fedftrl.run(EXAMPLES / "spec.toml", sets=["environment.period=0.5"])


def test_a_parameter_without_a_default_must_be_given(tmp_path):
    source = (EXAMPLES / "tides.py").read_text().replace("period: int = 200", "period: int")
    (tmp_path / "tides.py").write_text(source)
    with pytest.raises(fedftrl.InputError, match=r"^environment\.period: this key is missing"):
        local({"environment": {"kind": f"{tmp_path}/tides.py:Tides"}})


@pytest.mark.parametrize(("name", "most"), [("gossip_greedy.py", 40), ("tides.py", 20)])
def test_the_tutorial_shows_each_file_whole_and_short(name, most):
    source = (EXAMPLES / name).read_text()
    assert f"```python\n{source}```" in (ROOT / "docs/plugins.md").read_text()
    assert len(source.splitlines()) <= most


def test_the_tutorials_algorithm_learns_the_tutorials_environment():
    spec = EXAMPLES / "spec.toml"
    assert f"```toml\n{spec.read_text()}```" in (ROOT / "docs/plugins.md").read_text()
    regret = fedftrl.run(spec, sets=["engine.kind=local"]).summary["regret"]
    assert regret["mean"] < regret["uniform"] / 5


@pytest.mark.ray
def test_the_tutorial_runs_alike_on_ray_through_faults_and_a_kill(shared_ray, tmp_path):
    class Deletes(Watcher):
        """Actors must need the source text alone, as on a node that lacks the files."""

        def stage(self, text):
            for copy in tmp_path.glob("*.py") if "Ray" in text else ():
                copy.unlink()

    for name in "gossip_greedy.py", "tides.py":
        (tmp_path / name).write_text((EXAMPLES / name).read_text())
    spec = {
        "rounds": 80,
        "topology": {"kind": "path", "agents": 3},
        "environment": {"kind": f"{tmp_path}/tides.py:Tides", "arms": 3},
        "algorithm": {"name": f"{tmp_path}/gossip_greedy.py:GossipGreedy"},
        "faults": [
            {"kind": "drop", "probability": 0.3},
            {"kind": "crash", "agents": [0], "rounds": [20, 30]},
            {"kind": "kill", "agents": [1], "round": 45},
        ],
    }
    expected = local(spec).actions
    on_ray = on("ray", spec, barrier_every=20, checkpoint_every_s=0)
    result = fedftrl.run(on_ray, watcher=Deletes())
    assert not list(tmp_path.glob("*.py"))
    assert (result.summary["processes"], result.summary["recoveries"]) == (3, 1)
    assert (result.actions == expected).all()
