"""Writes a report: the page, with its figures inside it, and each figure and table beside it."""

import base64
import re
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from fedftrl.base import VERSION
from fedftrl.base.files import write_whole
from fedftrl.reports import latex
from fedftrl.reports.style import Picture
from fedftrl.reports.tables import Table
from fedftrl.runs.csv_files import write_csv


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
    _remove_linked_files(out / "report.html")
    for picture in (picture for section in sections for picture in section.pictures):
        write_whole(out / "figures" / f"{picture.name}.png", picture.png)
        write_whole(out / "figures" / f"{picture.name}.pdf", picture.pdf)
    for table in tables:
        write_csv(out / "tables" / f"{table.name}.csv", table.frame())
        write_whole(out / "tables" / f"{table.name}.tex", latex.fragment(table).encode())
    write_whole(out / "tables" / "all.tex", latex.document(tables).encode())
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = pages.get_template("report.html.j2").render(
        title=title, lead=lead, notes=notes, sections=sections, version=VERSION
    )
    write_whole(out / "report.html", page.encode(errors="replace"))
    return out / "report.html"


def _remove_linked_files(page: Path) -> None:
    """An earlier report's figures must not pass for this one's. The user's own files stay."""
    if page.is_file():
        for name in re.findall(rb'href="((?:figures|tables)/[\w-]+\.\w+)"', page.read_bytes()):
            (page.parent / name.decode()).unlink(missing_ok=True)
