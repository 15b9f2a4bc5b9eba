"""The manual agrees with the code: its tables, keys, links and examples."""

import re
import runpy
import textwrap
import tomllib
from types import SimpleNamespace

import pytest

from fedftrl import Watcher
from fedftrl.environments import kinds as environments
from fedftrl.live import site, site_reader
from fedftrl.spec import sections
from fedftrl.spec.document import SECTIONS, Document
from fedftrl.spec.fields import keys_of
from fedftrl.spec.report import Report
from fedftrl.spec.resolve import resolve
from fedftrl.sweeps import design as sweeps
from fedftrl.topology.faults import kinds as faults
from fedftrl.tuning import tuning
from fedftrl.tuning.design import Tune
from support import ROOT

tables = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/tables.py")))
PAGES = {path: path.read_text(encoding="utf-8") for path in tables.pages()}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)
SOURCES = "agents app base benchmarks coordinator deploy environments examples simulation topology"

IN_PROSE = {
    environments.KINDS["linear"]: "contexts",
    environments.KINDS["movielens"]: "input-files",
    sections.TunedOn: "tuning",
    sweeps._Options: "sweeps",
    sweeps._Variant: "sweeps",
}
"""The page of each dataclass whose keys are too few for a table."""
SITE_PAGES = {"outcomes", "running-sites", "site-file", "status"}
BESIDE = {
    "contexts": "examples",
    "input-files": "examples/own-data",
    "plugins": "examples/plugins",
}
"""The folder of the files that a page's examples name."""

each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


def page(name):
    return PAGES[ROOT / f"docs/{name}.md"]


def is_named(key, text):
    """In code font, perhaps after its table's name, or before a value."""
    return re.search(rf"`(\w+\.)?{key}( = [^`]*)?`", text) is not None


def rows_of(text):
    """Each dataclass and key that has a row in one of the page's generated tables."""
    for _, kind, options, _ in tables.MARKED.findall(text):
        if kind == "keys":
            for key, owners in tables.declared(options)[0].items():
                yield from ((owner, key.rpartition(".")[2]) for owner in owners)


def anchors(text):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, start):
    file, _, anchor = link.partition("#")
    target = (start.parent / file).resolve() if file else start
    return target.exists() and (not anchor or anchor in anchors(target.read_text(encoding="utf-8")))


@each_page
def test_the_generated_tables_are_fresh(path):
    assert tables.refreshed(PAGES[path]) == PAGES[path], "run `make docs`"


@each_page
def test_no_table_of_keys_is_written_by_hand_or_runs_into_a_paragraph(path):
    unmarked = FENCED.sub("", tables.MARKED.sub("|\n", PAGES[path]))
    assert "| Key | Default |" not in unmarked
    assert re.findall(r"^\|.*\n[^|\n].*", unmarked, re.M) == []


@pytest.mark.parametrize(("name", "marker"), [("spec", "combinations"), ("tuning", "searched")])
def test_the_manual_shows_the_refusals_and_the_constants_searched(name, marker):
    assert f"\n<!-- {marker} -->\n|" in page(name)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "trace has no row"), (["trace", "gone"], "gone has a row, but is not declared")],
)
def test_a_table_that_lacks_a_key_or_has_a_stale_one_is_refused(rows, message):
    marker = "<!-- keys from=fedftrl.spec.sections:Output -->\n"
    header = "| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n"
    with pytest.raises(tables.TableError, match=message):
        tables.refreshed(marker + header + "".join(f"| `{key}` | | | |\n" for key in rows))


def test_every_key_of_a_spec_has_a_row():
    rows = {row for path in PAGES if path.stem != "site-file" for row in rows_of(PAGES[path])}
    owners = [owner for own in sections._OWNERS.values() for owner in own]
    missing = [
        f"{owner.__qualname__}.{key}"
        for owner in [*owners, sections.General, Report, Tune]
        for key in keys_of(owner)
        if owner not in IN_PROSE and not any((base, key) in rows for base in owner.__mro__)
    ]
    # Each kind of environment with a number of arms declares that key too.
    assert missing == ["AnyEnvironment.arms"]
    assert (environments.KINDS["gaussian"], "arms") in rows


@pytest.mark.parametrize("owner", IN_PROSE, ids=lambda owner: owner.__name__)
def test_keys_without_a_table_are_named_on_their_page(owner):
    assert [key for key in keys_of(owner) if not is_named(key, page(IN_PROSE[owner]))] == []


def test_every_section_and_every_kind_is_named():
    assert [
        name for name in SECTIONS if not re.search(rf"`\[+{name}\]|`{name}\.", page("spec"))
    ] == []
    for kinds, name in (sections.graphs.KINDS, "spec"), (environments.KINDS, "environments"):
        assert [kind for kind in kinds if f"`{kind}`" not in page(name)] == []


@pytest.mark.parametrize("kind", faults.KINDS)
def test_each_fault_lists_its_keys(kind):
    (listed,) = re.findall(rf"^\|[^|]*`{kind}`[^|]*\|([^|]*)\|", page("faults"), re.M)
    common = {"rounds", "senders", "receivers"}
    assert set(re.findall(r"`(\w+)`", listed)) == keys_of(faults.KINDS[kind]).keys() - common
    assert all(is_named(key, page("faults")) for key in common)


def test_every_key_of_a_site_file_has_a_row():
    owners = (
        site.Settings,
        site.Options,
        site.TicketLimits,
        site_reader._Spectrum,
    )
    declared = {(owner, key) for owner in [*owners, site_reader._Listed] for key in keys_of(owner)}
    assert declared - set(rows_of(page("site-file"))) == set()
    shared = [*site_reader.DEFAULTS, "features", "messages"]
    assert [key for key in shared if f"| `{key}` |" not in page("site-file")] == []


@each_page
def test_every_link_resolves(path):
    links = re.findall(r"\]\(([^)\s]+)\)", FENCED.sub("", PAGES[path]))
    assert [link for link in links if "://" not in link and not resolves(link, path)] == []


def test_the_readme_links_to_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [
        path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name}" not in readme
    ] == []


def test_every_page_that_the_source_names_exists():
    files = [file for folder in SOURCES.split() for file in (ROOT / folder).rglob("*.*")]
    named = {
        link
        for file in files
        if file.suffix in {".py", ".toml", ".yaml", ".sh"}
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text(encoding="utf-8"))
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


def toml_examples():
    for path, text in PAGES.items():
        blocks = [body for language, body in FENCED.findall(text) if language == "toml"]
        for number, body in enumerate(blocks):
            yield pytest.param(path.stem, textwrap.dedent(body), id=f"{path.stem}-{number}")


@pytest.mark.parametrize(("name", "text"), list(toml_examples()))
def test_each_toml_example_is_accepted(name, text, monkeypatch, tmp_path):
    values = tomllib.loads(text)
    if name in SITE_PAGES or "features" in values:
        needed = {"name": "shop", "arms": ["old", "new"], "listen": "127.0.0.1:7400"}
        site_reader.read_site(needed | {"state": str(tmp_path)} | values)
        return
    monkeypatch.chdir(ROOT / BESIDE.get(name, "."))
    document = Document.read(values)
    if "tune" in values:
        tuning._checked(document, Watcher())
    elif "sweep" in values:
        for case in sweeps.read_design(document).combinations():
            resolve(sections.parse(case.document))
    else:
        resolve(sections.parse(document))
