"""Gathers runs into cases: those that differ in nothing but the seed."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedftrl.base.arrays import Floats
from fedftrl.base.errors import InputError
from fedftrl.plots.pens import colours
from fedftrl.reports import stored
from fedftrl.reports.stored import Inputs, Run
from fedftrl.reports.words import Name, Wording, worded
from fedftrl.runs import contents
from fedftrl.runs.files import checked_as, is_under, read_as, read_toml, value_at
from fedftrl.runs.locking import in_use, mend, why_no_result
from fedftrl.spec.given import with_given_files
from fedftrl.sweeps.record import RECORD, Record, Summary, Window

TEST = "environment.test"
_OF_A_TEST = dict.fromkeys((TEST, "environment.arms"))
_SELECTORS = {"algorithm": "name", "topology": "kind", "environment": "kind"}


@dataclass(frozen=True, eq=False)
class Case:
    variant: str | None
    values: dict[str, Any]
    """The keys that tell it from the report's other cases."""
    spec: dict[str, Any]
    runs: list[Run]
    variant_keys: list[str] = field(default_factory=list)
    """The keys for which `variant` stands."""
    inputs: Inputs = field(default_factory=dict)
    trials: int = 0
    """The number of trials in the search that tuned it, or 0."""
    wording: Wording = field(default_factory=Wording)

    @property
    def name(self) -> Name:
        return self.named(self.variant, self.values)

    def named(self, variant: str | None, values: Mapping[str, Any]) -> Name:
        """A name made of this variant and these values. Its words start with the algorithm, unless
        those name it already, or the variant's label stands for the algorithm's keys."""
        own, name = self.first.algorithm, self.wording.name(variant, values, self.spec)
        labelled = variant and any(is_under(key, "algorithm") for key in self.variant_keys)
        if name and (labelled or values.keys() & {"algorithm", "algorithm.name"}):
            return name
        said = self.wording.value("algorithm.name", own).words
        if said.lower() not in name.words.lower():
            return worded(name or own, f"{said}, {name.words}" if name else said)
        return name

    @property
    def algorithm(self) -> str:
        """The algorithm's name, or a plug-in's class without its file."""
        return self.first.algorithm.rpartition(":")[2]

    @property
    def colour(self) -> str:
        return colours([self.algorithm], self.wording.options.colours)[self.algorithm]

    @property
    def first(self) -> Summary:
        return self.runs[0].summary

    @property
    def measured(self) -> bool:
        return all(run.summary.traffic.measured for run in self.runs)

    @property
    def windows(self) -> list[Window]:
        """The faults' ranges of rounds so far, without those that last the whole run."""
        rounds = self.first.rounds
        spans = ((w.kind, w.rounds[0], min(w.rounds[1], rounds)) for w in self.first.fault_windows)
        return [Window(kind, (a, b)) for kind, a, b in spans if a <= b and (a, b) != (1, rounds)]

    @property
    def mixing(self) -> str:
        return str(self.value("algorithm.mixing"))

    @property
    def problem(self) -> list[Any]:
        """All that decides which requests come, what they lose and when that is heard."""
        keys = "environment", "requests", "feedback", "aim"
        return [self._sizes, *map(self.spec.get, keys)]

    @property
    def _sizes(self) -> tuple[int, ...]:
        """Agents, rounds and arms. The arms count as 0 in pooled A/B tests, where they vary."""
        return self.first.agents, self.first.rounds, self.first.arms if self.over == "seed" else 0

    def is_like(self, other: "Case") -> bool:
        """Whether their regrets can be compared: they are of one size, and on the same data."""
        ours, theirs = (stored.files_named(c.spec.get("environment")) for c in (self, other))
        digests = [self.inputs.get(n) for n in ours], [other.inputs.get(n) for n in theirs]
        same = ours == theirs if None in digests[0] + digests[1] else digests[0] == digests[1]
        return same and self._sizes == other._sizes

    def value(self, key: str) -> Any:
        return self.values.get(key, value_at(self.spec, key))

    @property
    def over(self) -> str:
        """The unit of its samples: "seed", or "test" where it pools A/B tests."""
        return "seed" if self.runs[0].test is None else "test"

    @property
    def samples(self) -> dict[int | str, list[Run]]:
        """The run of each seed, or the runs of each test, which count as one."""
        found = defaultdict(list)
        for run in self.runs:
            found[run.summary.seed if run.test is None else run.test].append(run)
        return found

    def _each(self, figure: Callable[[Run], Any]) -> Floats:
        own = self.samples.values()
        return np.array([np.array(list(map(figure, runs)), float).mean(axis=0) for runs in own])

    def finals(self, figure: Callable[[Summary], float]) -> Floats:
        """(samples,)"""
        return self._each(lambda run: figure(run.summary))

    @property
    def measure(self) -> str:
        """The regret that the report goes by: the agents' "mean", or their "total"."""
        return "total" if self.wording.options.regret == "total" else "mean"

    def axis(self, name: str) -> Name:
        """The label of an axis of regret."""
        ours = f"{name} (reward missed)" if self.first.values == "rewards" else name
        return self.wording.label(name, ours)

    def regrets(self) -> Floats:
        return self.finals(lambda summary: getattr(summary.regret, self.measure))

    def curves(self, name: str) -> Floats:
        """(samples, points)"""
        return self._each(lambda run: run.curve(name))

    @property
    def rounds(self) -> Floats:
        return self.runs[0].curves["round"].to_numpy()


def one_problem(cases: list[Case]) -> bool:
    """Whether they all met the same losses."""
    losses = {identity([c.spec.get(k) for k in ("environment", "requests", "aim")]) for c in cases}
    return len(losses) == 1 and all(case.is_like(cases[0]) for case in cases)


def pool_tests(cases: list[Case], notes: list[str]) -> list[Case]:
    """Pool A/B tests as samples of one problem, if they outnumber the seeds or the panels."""
    tests = {identity(case.values.get(TEST)) for case in cases}
    if "null" in tests or len(tests) <= min(9, max(len(case.runs) for case in cases)):
        return cases
    notes.append(
        f"Each case pools {len(tests):,} tests. A test's seeds are averaged, and means, intervals "
        f"and pairs are over tests. --x {TEST} keeps them apart."
    )
    pooled = []
    for group in grouped(cases, lambda case: [case.variant, case.values | _OF_A_TEST]):
        first = group[0]
        values = {key: value for key, value in first.values.items() if key not in _OF_A_TEST}
        runs = [replace(run, test=str(case.values[TEST])) for case in group for run in case.runs]
        losses = first.spec.get("environment", {}) | {"test": None, "arms": None}
        pooled.append(
            replace(first, values=values, runs=runs, spec=first.spec | {"environment": losses})
        )
    return pooled


def gather(
    folders: Sequence[Path], names: Mapping[Path, str] | None = None
) -> tuple[list[Case], list[str]]:
    """The cases in these runs and sweeps, and what the reader should be told about them.

    `names` are for the folders whose paths would mean nothing to the reader.
    """
    folders = list({folder.resolve(): folder for folder in folders}.values())
    cases: list[Case] = []
    notes: list[str] = []
    for folder in folders:
        mend(folder)
        cases += _sweep(folder, notes) if (folder / RECORD).exists() else [_run(folder, notes)]
    if len(folders) == 1:
        return cases, notes
    merged = _merged(_comparable(cases, notes))
    return _told_apart(merged, lambda folder: (names or {}).get(folder, folder)), notes


def _run(folder: Path, notes: list[str]) -> Case:
    # Read first, since a run that ends writes its summary and then removes this.
    so_far = (contents.record(folder, "run.json") or {}).get("so_far")
    if done := (folder / "summary.json").exists():
        run = Run.read(folder, read_as(Summary, folder / "summary.json"))
    elif so_far:
        run = Run.read(folder, checked_as(Summary, so_far, folder / "run.json"), growing=True)
    else:
        raise InputError(f"{folder}: {why_no_result(folder)}")
    spec, variant = read_toml(folder / "spec.toml"), None
    if not done:
        variant = f"up to round {run.summary.rounds:,}"
        state = "still going" if in_use(folder) else "unfinished; `fedftrl resume` finishes it"
        notes.append(
            f"The run in {folder} is {state}. It is drawn {variant} of {spec.get('rounds', 0):,}."
        )
    return Case(variant, {}, spec, [run], inputs=stored.inputs_of(spec, run.summary.inputs))


def _sweep(folder: Path, notes: list[str]) -> list[Case]:
    record = read_as(Record, folder / RECORD)
    cases = [
        Case(
            c.variant,
            c.values,
            c.spec,
            [],
            record.variant_keys,
            stored.inputs_of(c.spec, record.inputs),
            record.searches[c.search].budget if c.search and c.tuned is not None else 0,
        )
        for c in record.cases
    ]
    for job in record.jobs():
        if summary := job.summary(folder):
            cases[job.number].runs.append(Run.read(folder / job.place, summary))
    found, total = sum(len(case.runs) for case in cases), len(cases) * len(record.seeds)
    if not found:
        raise InputError(f"{folder}: {why_no_result(folder)}")
    if found < total:
        notes.append(f"Only {found:,} of the {total:,} runs of the sweep {folder} have finished.")
    return [case for case in cases if case.runs]


def _comparable(cases: list[Case], notes: list[str]) -> list[Case]:
    """Fill in defaults and input hashes, so that specs differ exactly where the runs did."""
    changed = stored.changed([case.inputs for case in cases])
    if changed:
        notes.append(
            f"These runs did not all read the same {', '.join(changed)}, or cannot show that they "
            "did. They are kept apart, and named by the start of its SHA-256."
        )
    elif unknown := {name for case in cases for name, sha in case.inputs.items() if sha is None}:
        notes.append(
            f"These runs stored no hash of {', '.join(sorted(unknown))}. "
            "They are compared as if it never changed."
        )
    by_tree = any(case.first.records == "tree" for case in cases)
    comparable = []
    for case in cases:
        # Data that were given from Python are known by their hash, whichever folder has the copy.
        spec = with_given_files(stored.with_defaults(case.spec), lambda _, name: f"/{name}")
        if by_tree and case.first.format == 1 and case.first.traffic.records:
            spec = spec | {"algorithm": spec.get("algorithm", {}) | {"records": "flood"}}
        if version := stored.versions(case.inputs, changed):
            spec = spec | {"files": {"input": version}}
        comparable.append(replace(case, spec=spec))
    return comparable


def _merged(cases: list[Case]) -> list[Case]:
    """Merge cases that differ only in seeds. A repeated seed starts a case of its own."""
    alike: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        kin = alike[identity([case.variant, case.spec | {"seed": None, "report": None}])]
        seeds = {run.summary.seed for run in case.runs}
        home = next((c for c in kin if seeds.isdisjoint(r.summary.seed for r in c.runs)), None)
        if home is None:
            kin.append(case)
        else:
            home.runs.extend(case.runs)
    return [case for kin in alike.values() for case in kin]


def _told_apart(cases: list[Case], shown: Callable[[Path], object]) -> list[Case]:
    """Give each case the keys in which the specs differ."""
    kinds = {identity([f.get("kind") for f in case.spec.get("faults", [])]) for case in cases}
    leaves = [_leaves(case.spec, len(kinds) == 1) for case in cases]
    keys = dict.fromkeys(key for own in leaves for key in own)
    differing = [key for key in keys if _differs(key, leaves)]
    named = []
    for case, own in zip(cases, leaves, strict=True):
        free = [k for k in differing if not any(is_under(k, table) for table in case.variant_keys)]
        values = {key: own.get(key) for key in free}
        for key in values.keys() & {"algorithm.name", "environment.kind"}:
            values[key] = getattr(case.first, key.partition(".")[0])  # a plug-in's, less its folder
        named.append(replace(case, values=values))
    counts = Counter(case.name for case in named)
    return [
        case
        if counts[case.name] == 1
        else replace(case, variant=f"{case.variant or ''} {shown(case.runs[0].folder)}".strip())
        for case in named
    ]


def _leaves(spec: dict[str, Any], open_faults: bool) -> dict[str, Any]:
    sections = {k: table for k, table in spec.items() if isinstance(table, dict) and k != "report"}
    leaves = {key: spec.get(key) for key in ("rounds", "aim")}
    if open_faults:
        sections |= {f"faults.{n}": fault for n, fault in enumerate(spec.get("faults", []))}
    else:
        leaves["faults"] = spec.get("faults", [])
    return leaves | {f"{s}.{k}": v for s, table in sections.items() for k, v in table.items()}


def _differs(key: str, leaves: list[dict[str, Any]]) -> bool:
    """Whether cases differ in this key, other than by being of a kind that lacks the key."""
    section = key.partition(".")[0]
    selector = f"{section}.{_SELECTORS.get(section)}"
    by_kind = defaultdict(set)
    for own in leaves:
        kind = None if key == selector else identity(own.get(selector))
        by_kind[kind].add(identity(own.get(key)))
    if any(len(values) > 1 for values in by_kind.values()):
        return True
    return all(key in own for own in leaves) and len(set().union(*by_kind.values())) > 1


def grouped(cases: Iterable[Case], by: Callable[[Case], Any]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[identity(by(case))].append(case)
    return list(groups.values())


def identity(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
