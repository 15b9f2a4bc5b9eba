"""Writes a report: the page, with its figures inside it, and each figure and table beside it."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from fedftrl.base import VERSION
from fedftrl.reports import latex
from fedftrl.reports.style import Picture
from fedftrl.reports.tables import Table
from fedftrl.reports.words import MATH
from fedftrl.runs import contents
from fedftrl.runs.files import csv_bytes
from fedftrl.runs.overwriting import replace_report

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters["base64"] = lambda data: base64.b64encode(data).decode()


@dataclass(frozen=True)
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    folded: bool = False
    """Whether its tables show only on request."""


def write_report(
    out: Path, title: str, lead: list[str], notes: list[str], sections: list[Section]
) -> Path:
    sections = [s for s in sections if s.pictures or any(table.rows for table in s.tables)]
    tables = [table for section in sections for table in section.tables if table.rows]
    page = _PAGES.get_template("report.html.j2").render(
        title=title, lead=lead, notes=notes, sections=sections, version=VERSION
    )
    files = {contents.PAGE: page.replace(MATH, "$").encode(errors="replace")}
    for picture in (picture for section in sections for picture in section.pictures):
        files[f"figures/{picture.name}.png"] = picture.png
        files[f"figures/{picture.name}.pdf"] = picture.pdf
    files |= {f"tables/{table.name}.tex": latex.fragment(table).encode() for table in tables}
    files["tables/all.tex"] = latex.document(tables).encode()
    files |= {f"tables/{table.name}.csv": csv_bytes(table.frame()) for table in tables}
    replace_report(out, files)
    return out / contents.PAGE
