"""The study's report: the verdicts, and then what they rest on."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fedftrl.reports import tables
from fedftrl.reports.cases import Case, grouped
from fedftrl.reports.exhibits import Exhibits, growth_figures
from fedftrl.reports.growth import Growth, growth_table
from fedftrl.reports.intervals import interval
from fedftrl.reports.message_sizes import message_sizes, size_figures
from fedftrl.reports.page import Section, write_report
from fedftrl.reports.panels import arrange
from fedftrl.reports.style import Picture, paper_style
from fedftrl.reports.tables import Table
from fedftrl.study.claims import CLAIMS, TERMS, Finding, Results
from fedftrl.study.parts import COLUMNS, DATA, GAP, GRAPHS, WIDE_DRRB, WORLDS
from fedftrl.sweeps.naming import shown
from fedftrl.tuning.record import Tuned

_LEAD = [
    "The experiments of Hu, Wang and Chen, “A Near-Optimal Best-of-Both-Worlds Algorithm for "
    "Federated Bandits” (ICLR 2026). Our FedFTRL was pieced together from summaries of the paper, "
    "without its text or code, so a claim that does not hold here may fail through our reading.",
    "Everything is run twice. With the papers' constants, each algorithm has those of its own "
    "paper. With all tuned, each is tuned with the same budget on the synthetic grid, on seeds "
    "that are not reported, and keeps those constants on every other problem. Our own algorithms "
    "have no paper, so they appear only among the tuned, and no verdict depends on them.",
    "DRRB's confidence radius has a factor Q. The verdicts use Q = 1, which its paper allows for "
    f"symmetric weights such as these. “{WIDE_DRRB}”, as in its own experiments, is shown too.",
]
_COMPUTED = "Traffic in this part was computed, not measured."
_CREDIT = "Ratings from MovieLens, by GroupLens (Harper and Konstan 2015)."


def write_study(
    out: Path,
    columns: Mapping[str, Results],
    tuned: Mapping[str, Tuned],
    findings: list[Finding],
    notes: list[str],
) -> Path:
    remarks = [f"Claim {n}: {claim.remark}" for n, claim in enumerate(CLAIMS, 1) if claim.remark]
    sections = [
        Section("Verdicts", [TERMS, *remarks], tables=[_verdicts(findings)]),
        Section("Checks", tables=[_checks(findings)], folded=True),
        Section("Tuned constants", tables=[_constants(tuned)]),
    ]
    with paper_style():
        for part, data in DATA.items():
            if part in columns["paper"]:
                title = f"{data[0].upper()}{data[1:]} data"
                sections.append(_comparison(part, title, _cases(columns, part)))
                sections.append(_ablation(part, data, _cases(columns, f"{part}-ablation")))
        adversarial = _cases(columns, "adversarial")
        sections.append(_comparison("adversarial", "Adversarial losses", adversarial))
        sections += [_growth(columns), _message_size(columns)]
    return write_report(out, "The FedFTRL study", _LEAD, notes, sections)


def _cases(columns: Mapping[str, Results], part: str) -> list[Case]:
    """A part's cases from both columns, labelled by column so that each gets its own panels."""
    return [
        replace(case, values={"constants": column} | named)
        for column, results in columns.items()
        for case in results[part]
        for named in [{k: GRAPHS[v] if k == "topology.kind" else v for k, v in case.values.items()}]
    ]


def _constants(tuned: Mapping[str, Tuned]) -> Table:
    return Table(
        "constants",
        "What each search found. Its regret is on its own seeds, which flatter it.",
        {
            "algorithm": "Algorithm",
            "trials": "Trials",
            "constants": "Constants",
            "regret": "Regret",
            "regret_worst_seed": "Worst seed",
        },
        [
            (label, len(t.trials), shown(t.constants), t.regret, t.regret_worst_seed)
            for label, t in tuned.items()
        ],
    )


def _verdicts(findings: list[Finding]) -> Table:
    return Table(
        "verdicts",
        "A verdict on each claim.",
        {"number": "No.", "claim": "Claim", "column": "Column", "verdict": "Verdict"}
        | {"checks": "Checks", "rule": "Rule"},
        [
            (f.number, f.claim.statement, COLUMNS[f.column], f.verdict, f.tally, f.claim.rule)
            for f in findings
        ],
    )


def _checks(findings: list[Finding]) -> Table:
    return Table(
        "checks",
        "Every check behind the verdicts, with its 95% interval.",
        {"number": "Claim", "column": "Column", "subject": "Check"}
        | {"evidence": "Measured", "verdict": "Outcome"},
        [
            (f.number, COLUMNS[f.column], c.subject, c.evidence, c.verdict)
            for f in findings
            for c in f.checks
        ],
    )


def _comparison(part: str, title: str, cases: list[Case]) -> Section:
    panels = arrange(cases)
    show = Exhibits(panels)
    pictures = show.regret() + show.differences() + show.cost()
    found = [
        tables.comparison_table(panels),
        tables.regret_table(cases),
        tables.difference_table(panels),
        tables.traffic_table(cases),
    ]
    return _section(part, title, [*_setting(cases), _COMPUTED], pictures, found)


def _ablation(part: str, data: str, cases: list[Case]) -> Section:
    pictures = Exhibits(arrange(cases)).regret()
    text = [
        "ε scales FedFTRL's delay constant: it multiplies the column's algorithm.delay_scale.",
        *_setting(cases),
    ]
    return _section(
        f"{part}-ablation", f"The ε ablation, {data}", text, pictures, [tables.regret_table(cases)]
    )


def _growth(columns: Mapping[str, Results]) -> Section:
    found = {
        replace(cases[0], variant=COLUMNS[column], values={"losses": world}): Growth.of(cases)
        for part, world in WORLDS.items()
        for column, results in columns.items()
        for cases in [results[part]]
    }
    text = (
        f"FedFTRL on the grid, with Bernoulli losses whose best arm leads by {GAP}. A shrinking "
        "gap starts there, and halves when T is four times as long."
    )
    return Section("How regret grows", [text], growth_figures(found), [growth_table(found)])


def _message_size(columns: Mapping[str, Results]) -> Section:
    by_arms, by_agents = (
        [
            replace(case, variant=f"{case.variant}, {COLUMNS[column]}")
            for column, results in columns.items()
            for case in results[f"bytes-by-{size}"]
        ]
        for size in ("arms", "agents")
    )
    sizes = {
        size: {str(own[0].variant): own for own in grouped(cases, lambda case: case.variant)}
        for size, cases in (("arms", by_arms), ("agents", by_agents))
    }
    table = Table(
        "size",
        "Mean bytes a message, and its 95% interval.",
        {"case": "Case", "agents": "V", "arms": "K", "bytes_a_message": "Bytes a message"},
        [
            (case.variant, case.first.agents, case.first.arms, interval(message_sizes(case)))
            for case in by_arms + by_agents
        ],
    )
    text = (
        f"Every message was encoded and measured: the grid, T = {by_arms[0].first.rounds:,}, "
        f"{len(by_arms[0].runs)} seeds. The verdicts are on the paper's flood of records; "
        "our tree is shown beside it."
    )
    return _section("message", "Message size", [text], size_figures(sizes), [table])


def _setting(cases: list[Case]) -> list[str]:
    first = cases[0].first
    graph = "" if "topology.kind" in cases[0].values else f", on the {first.topology}"
    credit = _CREDIT if first.environment == "movielens" else ""
    return [
        f"V = {first.agents:,}, K = {first.arms}, T = {first.rounds:,}, {len(cases[0].runs)} seeds"
        f"{graph}. {credit}"
    ]


def _section(
    part: str, title: str, text: list[str], pictures: list[Picture], found: list[Table]
) -> Section:
    return Section(
        title,
        [" ".join(text)],
        [replace(each, name=f"{part}-{each.name}") for each in pictures],
        [replace(each, name=f"{part}-{each.name}") for each in found],
        folded=True,
    )
