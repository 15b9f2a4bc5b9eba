import tomllib

import pytest

from fedftrl import InputError, Watcher
from fedftrl.spec.document import Document
from fedftrl.sweeps.checking import check
from fedftrl.sweeps.design import read_design


def checked(spec, *sets):
    document = Document.read(tomllib.loads(spec) if isinstance(spec, str) else spec, sets)
    return check(read_design(document), Watcher())


def test_variants_are_crossed_with_the_lists_and_default_to_the_local_engine():
    record = checked("""
        [sweep]
        seeds = [7, 3]
        "topology.kind" = ["ring", "star"]
        [[sweep.variants]]
        label = "as it is"
        [[sweep.variants]]
        label = "rival"
        set = {"algorithm.name" = "fedexp3"}
    """)
    assert [
        (case.variant, case.spec["algorithm"]["name"], case.spec["topology"]["kind"])
        for case in record.cases
    ] == [
        ("as it is", "fedftrl", "ring"),
        ("as it is", "fedftrl", "star"),
        ("rival", "fedexp3", "ring"),
        ("rival", "fedexp3", "star"),
    ]
    assert record.seeds == [7, 3]
    assert {case.spec["engine"]["kind"] for case in record.cases} == {"local"}


def test_seeds_are_a_count_or_else_the_specs_own():
    assert checked("sweep.seeds = 3").seeds == [0, 1, 2]
    assert checked("seed = 9\nsweep.rounds = [5]").seeds == [9]


def test_dotted_keys_need_no_quotes_and_leave_their_neighbours_alone():
    record = checked("""
        topology.agents = 5
        algorithm.delay_scale = 2.0
        faults = [{kind = "drop", probability = 0.9}]
        [sweep]
        faults.0.probability = [0.1, 0.2]
        topology = [{kind = "rgg", radius = 0.9}]
        variants = [{label = "paper", set = {algorithm.rates = "paper"}}]
    """)
    assert record.keys == ["faults.0.probability", "topology"]
    spec = record.cases[1].spec
    assert spec["faults"][0]["probability"] == 0.2
    assert (spec["topology"]["agents"], spec["topology"]["radius"]) == (5, 0.9)
    assert (spec["algorithm"]["rates"], spec["algorithm"]["delay_scale"]) == ("paper", 2.0)


def test_a_list_of_faults_is_set_before_a_key_inside_it():
    record = checked("""
        [sweep]
        "faults.0.probability" = [0.25]
        faults = [[{kind = "drop"}], [{kind = "duplicate"}]]
    """)
    faults = [case.spec["faults"][0] for case in record.cases]
    assert [(f["kind"], f["probability"]) for f in faults] == [("drop", 0.25), ("duplicate", 0.25)]


def test_swept_paths_are_relative_to_the_spec_and_set_ones_to_the_working_folder(
    tmp_path, monkeypatch
):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "g.edges").write_text("a b\nb c\n")
    (tmp_path / "g.edges").write_text("a b\nb c\nc d\n")
    listed, variant = tmp_path / "specs" / "listed.toml", tmp_path / "specs" / "variant.toml"
    listed.write_text('sweep.topology.path = ["g.edges"]')
    variant.write_text('sweep.variants = [{label = "g", set = {"topology.path" = "g.edges"}}]')
    monkeypatch.chdir(tmp_path)
    records = checked(listed), checked(variant), checked(listed, 'sweep.topology.path=["g.edges"]')
    assert [record.cases[0].spec["topology"]["agents"] for record in records] == [3, 3, 4]


def test_set_holds_a_listed_key_at_one_value():
    record = checked('sweep.topology.kind = ["ring", "star"]', "topology.kind=path")
    assert [case.spec["topology"]["kind"] for case in record.cases] == ["path"]


def test_a_set_that_the_sweep_would_undo_is_refused():
    with pytest.raises(InputError, match=r"--set rounds: this would be lost"):
        checked('sweep.variants = [{label = "a", set = {rounds = 5}}]', "rounds=9")
    with pytest.raises(InputError, match=r"--set seed: this would be lost"):
        checked("sweep.seeds = 2", "seed=3")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "nothing to sweep"),
        ("seeds = 0", "sweep.seeds: must be at least 1"),
        ("seeds = []", "sweep.seeds: must be"),
        ("seeds = [1, -1]", "sweep.seeds.1: must be at least 0"),
        ("seeds = [1, 1]", "1 is listed twice"),
        ("seeds = 1_000_000_000_000", "the limit is 100,000"),
        ("sedes = 5", "did you mean seeds?"),
        ("seed = [1, 2]", "give the seeds as sweep.seeds"),
        ('"" = [1]', "is not a key"),
        ("rounds = []", "sweep.rounds: the list is empty"),
        ("rounds = 5", "sweep.rounds: must be a list"),
        ("algorithm.delay_scale = [1, 1.0]", "listed twice"),
        ('"topology.kind" = ["ring"]\ntopology.kind = ["star"]', "this key is listed twice"),
        ("topology.agnets = [4]", "[sweep] topology.agnets: unknown key; did you mean agents?"),
        ('algorithm.name = ["fedftrl", "fedexp4"]', "did you mean fedexp3?"),
        ("faults.3.probability = [0.1]", "faults is a list of 0"),
        ("variants = [{set = {rounds = 5}}]", "sweep.variants.0.label: this key is missing"),
        ('variants = [{label = "a", rounds = 5}]', "sweep.variants.0.rounds: unknown key"),
        ('variants = [{label = "a"}, {label = "a"}]', "a is listed twice"),
        ('rounds = [5]\nvariants = [{label = "a", set = {rounds = 6}}]', "also listed"),
        ("topology.rows = [4, 5]", "(in the case rows = 5)"),
        ("\n".join(f"k{n} = {list(range(10))}" for n in range(30)), "the limit is 10,000"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_sweep_is_one_line_and_leaves_no_folder(table, cause, tmp_path, cli):
    (spec := tmp_path / "bad.toml").write_text(f"[sweep]\n{table}")
    status, _, err = cli("sweep", spec, "--out", tmp_path / "out")
    assert (status, err.count("\n")) == (2, 1)
    assert err.startswith(f"error: {spec}")
    assert cause in err
    assert not (tmp_path / "out").exists()


def test_a_random_graph_is_checked_under_every_seed():
    spec = 'topology = {kind = "erdos_renyi", agents = 2, probability = 0.002}\nsweep.seeds = '
    checked(spec + "[0]")
    with pytest.raises(InputError, match=r"was connected.*in the case seed \d+"):
        checked(spec + "50")


@pytest.mark.parametrize(
    ("name", "shared"), [("thompson", 0), ("linear", 0), ("fedexp3", 0), ("fedftrl", None)]
)
def test_cases_share_runs_just_if_the_algorithm_declares_that_it_ignores_the_key(name, shared):
    record = checked({"algorithm": {"name": name}, "sweep": {"algorithm.diameter": [7, 9]}})
    assert [case.same_as for case in record.cases] == [None, shared]
