"""Tables as LaTeX that plain pdflatex compiles, whatever text they hold."""

import unicodedata
from itertools import product

from fedftrl.reports.tables import Table
from fedftrl.reports.words import MATH

_ROWS_A_PAGE = 40
_WIDE = 48
_SETTINGS_ACROSS = 6
_SPECIAL = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*-`'"},  # else read as arguments, or as ligatures
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "√": r"$\surd$",
    "∝": r"$\propto$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
    "λ": r"$\lambda$",
    "ε": r"$\varepsilon$",
    **{
        letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$"
        for letter in "αβγδζηθικμνξπρστυφχψω"
    },
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΦΨΩ"},
}
_MARKS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~\"rHvc", strict=True))
_RULES = "".join(
    f"\\providecommand{{\\{rule}rule}}{{\\hline}}%\n" for rule in ("top", "mid", "bottom")
)


def escaped(text: str) -> str:
    parts = unicodedata.normalize("NFC", " ".join(text.split())).split(MATH)
    parts[::2] = ["".join(map(_escaped_letter, part)) for part in parts[::2]]
    parts[1::2] = [f"${formula}$".replace(r"\text{", r"\mbox{") for formula in parts[1::2]]
    return "".join(parts)


def _escaped_letter(letter: str) -> str:
    if letter in _SPECIAL:
        return _SPECIAL[letter]
    if letter.isascii() and letter.isprintable():
        return letter
    plain, *marks = list(unicodedata.normalize("NFD", letter))
    if plain.isascii() and plain.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{plain}}}"
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def _stacked(cell: str) -> str:
    """A mean, with its interval and its worst seed in small type below it."""
    mean, *rest = map(escaped, cell.split("\n"))
    below = "".join(rf"\\[-3pt]\scriptsize\mdseries\unboldmath {part}" for part in rest)
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{mean}{below}\end{{tabular}}" if rest else mean


def tabulars(table: Table) -> list[str]:
    """The table, cut into tabulars that each fit on a page. Columns of long text wrap."""
    text = table.text
    kinds = [
        "r" if numeric else "p{6.5cm}" if max(map(len, cells)) > _WIDE else "l"
        for numeric, cells in zip(table.numeric, zip(*text[1:], strict=True), strict=True)
    ]
    head = list(map(escaped, text[0]))
    writers = [_stacked if numeric else escaped for numeric in table.numeric]
    rows = [[write(cell) for write, cell in zip(writers, row, strict=True)] for row in text[1:]]
    for row, place in table.bold:
        for cells in rows[row : row + 1]:
            cells[place] = rf"{{\bfseries\boldmath {cells[place]}}}"
    tall = "p{6.5cm}" in kinds or any("\n" in cell for row in text for cell in row)
    down = _ROWS_A_PAGE // (3 if tall else 1)
    across = _SETTINGS_ACROSS if table.bold else len(kinds)
    pieces = []
    for left, top in product(range(1, len(kinds), across), range(0, len(rows), down)):
        chosen = [kinds, head, *rows[top : top + down]]
        columns, *cut = ([cells[0], *cells[left : left + across]] for cells in chosen)
        heading, *body = (" & ".join(cells) + " \\\\\n" for cells in cut)
        pieces.append(
            f"\\begin{{tabular}}{{@{{}}{''.join(columns)}@{{}}}}\n\\toprule\n{heading}\\midrule\n"
            f"{''.join(body)}\\bottomrule\n\\end{{tabular}}"
        )
    return pieces


def fragment(table: Table) -> str:
    r"""For `\input`. It uses booktabs' rules if the document has loaded them."""
    return f"% {escaped(table.caption)}\n{_RULES}" + "\n\n".join(tabulars(table)) + "\n"


def document(tables: list[Table]) -> str:
    body = []
    for table in tables:
        body.append(f"\\subsection*{{{escaped(table.caption)}}}")
        body += [f"\\fit{{{tabular}}}" for tabular in tabulars(table)]
    head = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amssymb,booktabs,graphicx}
\newcommand{\fit}[1]{\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}\bigskip}
\begin{document}"""
    return "\n\n".join([head, *body, "\\end{document}\n"])
