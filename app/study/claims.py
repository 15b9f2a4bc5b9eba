"""The paper's eight claims, and the rule that judges each.

A rule is a list of checks, each of which comes out as one of the three verdicts. A claim holds
if every check does, does not hold if any check does not, and is otherwise unclear.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fedftrl.reports.cases import Case
from fedftrl.reports.growth import Growth, log_log_slope
from fedftrl.reports.intervals import Interval, paired_difference, regret_of
from fedftrl.reports.message_sizes import message_sizes
from fedftrl.study.parts import BASELINES, DATA, FEDFTRL, GRAPHS, INDEPENDENT, WORLDS

Verdict = Literal["holds", "does not hold", "unclear"]
Results = Mapping[str, list[Case]]
"""The cases of each sweep of one of the study's columns."""

SUBLINEAR_SLOPE = 0.9
LOGARITHMIC_EXPONENT = 0.25
ROOT_EXPONENT = 0.6
SLOPE_IN_ARMS = 1.1
SLOPE_IN_AGENTS = 0.1
TERMS = (
    "A claim holds if every one of its checks passes, does not hold if any fails, and is otherwise "
    "unclear. A check passes if its 95% interval lies wholly on the claimed side, and fails if it "
    "lies wholly on the other. Regret is sublinear if the log-log slope of its mean over the last "
    f"half of the rounds lies below {SUBLINEAR_SLOPE}, or if its final mean is not positive. The "
    "rules were fixed before the runs were made."
)
_OPPOSITE: dict[Verdict, Verdict] = {
    "holds": "does not hold",
    "does not hold": "holds",
    "unclear": "unclear",
}


@dataclass(frozen=True)
class Check:
    subject: str
    evidence: str
    verdict: Verdict


@dataclass(frozen=True)
class Claim:
    statement: str
    rule: str
    checks: Callable[[Results], Iterable[Check]]
    remark: str = ""


@dataclass(frozen=True)
class Finding:
    number: int
    claim: Claim
    column: str
    checks: list[Check]

    @property
    def verdict(self) -> Verdict:
        verdicts = {check.verdict for check in self.checks}
        if "does not hold" in verdicts:
            return "does not hold"
        return "holds" if verdicts == {"holds"} else "unclear"

    @property
    def tally(self) -> str:
        words = {"holds": "pass", "does not hold": "fail", "unclear": "unclear"}
        counts = {word: sum(c.verdict == v for c in self.checks) for v, word in words.items()}
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def judge(columns: Mapping[str, Results]) -> list[Finding]:
    return [
        Finding(number, claim, column, list(claim.checks(results)))
        for number, claim in enumerate(CLAIMS, 1)
        for column, results in columns.items()
    ]


def below(found: Interval, limit: float) -> Verdict:
    return "holds" if found.high < limit else "does not hold" if found.low > limit else "unclear"


def sublinear(subject: str, case: Case) -> Check:
    if (regret := regret_of(case)).mean <= 0:
        return Check(subject, f"regret {regret}", "holds")
    late = case.rounds > case.rounds[-1] / 2
    slope = log_log_slope(case.rounds[late], case.curves("regret_mean")[:, late])
    if np.isnan(slope.high):
        return Check(subject, f"regret {regret}, too near 0 for a slope", "unclear")
    return Check(subject, f"slope {slope}", below(slope, SUBLINEAR_SLOPE))


def _comparisons(results: Results) -> Iterator[tuple[str, dict[str, dict[str | None, Case]]]]:
    """For each data set, its cases by graph and by algorithm."""
    for part, data in DATA.items():
        if part in results:
            graphs: dict[str, dict[str | None, Case]] = {graph: {} for graph in GRAPHS.values()}
            for case in results[part]:
                graphs[GRAPHS[case.value("topology.kind")]][case.variant] = case
            yield data, graphs


def _difference(cases: dict[str | None, Case], one: str, other: str) -> Interval:
    found = paired_difference(cases[one], cases[other])
    assert found is not None  # the cases of a finished sweep have the same seeds
    return found


def _lowest_regret(results: Results) -> Iterator[Check]:
    for data, graphs in _comparisons(results):
        for (graph, cases), rival in itertools.product(graphs.items(), BASELINES.values()):
            found = _difference(cases, FEDFTRL, rival)
            yield Check(f"{data}, {graph}, against {rival}", f"difference {found}", below(found, 0))


def _independent_is_linear(results: Results) -> Iterator[Check]:
    for data, graphs in _comparisons(results):
        check = sublinear(data, graphs["complete"][INDEPENDENT])  # it never uses the graph
        yield Check(check.subject, check.evidence, _OPPOSITE[check.verdict])


def _every_delay_scale(results: Results) -> Iterator[Check]:
    for part, data in DATA.items():
        for case in results.get(f"{part}-ablation", []):
            yield sublinear(f"{data}, {GRAPHS[case.value('topology.kind')]}, {case.variant}", case)


def _same_ranking(results: Results) -> Iterator[Check]:
    for data, graphs in _comparisons(results):
        for one, other in itertools.combinations([FEDFTRL, *BASELINES.values()], 2):
            found = {graph: _difference(cases, one, other) for graph, cases in graphs.items()}
            sides = {below(difference, 0) for difference in found.values()}
            verdict: Verdict = "unclear" if "unclear" in sides else "holds"
            if sides >= {"holds", "does not hold"}:
                verdict = "does not hold"
            evidence = "; ".join(f"{graph} {difference}" for graph, difference in found.items())
            yield Check(f"{data}, {one} less {other}", evidence, verdict)


def _message_size(results: Results) -> Iterator[Check]:
    for size, symbol, limit in ("arms", "K", SLOPE_IN_ARMS), ("agents", "V", SLOPE_IN_AGENTS):
        cases = [case for case in results[f"bytes-by-{size}"] if case.variant == FEDFTRL]
        across = np.array([getattr(case.first, size) for case in cases])
        sizes = np.array([message_sizes(case) for case in cases]).T
        slope, means = log_log_slope(across, sizes), sizes.mean(axis=0)
        yield Check(
            f"{symbol} from {across[0]} to {across[-1]}",
            f"slope {slope}; from {means[0]:,.0f} to {means[-1]:,.0f} bytes",
            below(slope, limit),
        )


def _adversarial(results: Results) -> Iterator[Check]:
    for case in results["adversarial"]:
        if case.variant == FEDFTRL:
            yield sublinear(case.first.environment, case)


def _rate(parts: list[str], limit: float, results: Results) -> Iterator[Check]:
    for part in parts:
        growth = Growth.of(results[part])
        subject = f"{WORLDS[part]}, T from {growth.rounds[0]:,} to {growth.rounds[-1]:,}"
        first, *_, last = growth.regrets
        evidence = growth.caveat or f"exponent {growth.exponent}"
        verdict = "holds" if last.high <= 0 else below(growth.exponent, limit)
        yield Check(subject, f"{evidence}; regret from {first} to {last}", verdict)


CLAIMS = [
    Claim(
        "FedFTRL has the lowest regret",
        "On each data set and graph, its final regret less each baseline's, paired by seed, "
        "lies below 0.",
        _lowest_regret,
    ),
    Claim(
        "IND-FTRL is not sublinear",
        f"On each data set, its regret is positive and its slope lies above {SUBLINEAR_SLOPE}.",
        _independent_is_linear,
    ),
    Claim(
        "FedFTRL is sublinear for every ε",
        "Its regret is sublinear for each ε, on each data set and graph.",
        _every_delay_scale,
    ),
    Claim(
        "The ranking holds on all three graphs",
        "On each data set, the paired difference of each two of the five algorithms lies on the "
        "same side of 0 on all three graphs, whichever comes first; opposite sides fail.",
        _same_ranking,
    ),
    Claim(
        "A message is O(K)",
        f"The log-log slope of measured bytes a message lies below {SLOPE_IN_ARMS} against K, "
        f"and below {SLOPE_IN_AGENTS} against V.",
        _message_size,
        remark="The paper's reviewers quote its communication as O(K + VD), which allows growth "
        "with V. A failure against V contradicts O(K), and not that bound.",
    ),
    Claim(
        "FedFTRL is sublinear in adversarial environments too",
        "Its regret is sublinear in both the switching and the phased environment.",
        _adversarial,
    ),
    Claim(
        "FedFTRL's regret is logarithmic on steady losses",
        f"With a fixed gap, the exponent of its final regret in T is below {LOGARITHMIC_EXPONENT}.",
        partial(_rate, ["growth-steady"], LOGARITHMIC_EXPONENT),
        remark="No finite range can prove a rate. Over this one ln T has an exponent near 0.1, and "
        "its square near 0.2, so the limit admits both and is halfway to √T.",
    ),
    Claim(
        "FedFTRL's regret grows as √T at most on hostile losses",
        f"The exponent lies below {ROOT_EXPONENT} in the phased environment, both with a fixed gap "
        "and with one that shrinks as 1/√T.",
        partial(_rate, ["growth-phased", "growth-shrinking"], ROOT_EXPONENT),
        remark="The limit admits √(T ln T). No algorithm can beat √T where the gap shrinks, but "
        "even uniform play attains it there. The fixed gap fails an algorithm that does not learn.",
    ),
]
