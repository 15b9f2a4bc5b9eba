"""How the names of agents, arms and columns are compared, and the values in a table's cells."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

GAPS = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"]
"""How a value that is not known is written, in lower case."""
GAPS_AMONG_NUMBERS = [*GAPS, "none", "-", "--", "–", "—", "."]
"""Among words, the further ones may be values in their own right."""
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def name_key(name: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form are the same name."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def value_key(value: object) -> str | Decimal:
    """The same for all spellings of a class or category, such as 1, "1.0", True and "1."."""
    text = re.sub(r"(?<=[^.])\.$", "", name_key(str(value)))
    with suppress(ArithmeticError):
        number = Decimal(re.sub(r",(?=\d\d?$)", ".", TRUTHS.get(text, text)))
        return number if number.is_finite() else text
    return text


def stray_name(names: Iterable[str] | None, others: Iterable[str] | None) -> str | None:
    """A name that `others` lack, if the lists share a non-numeric name and so should match."""
    keys, other_keys = {name_key(n): n for n in names or ()}, set(map(name_key, others or ()))
    if all(map(is_number, keys.keys() & other_keys)):
        return None
    return next((name for key, name in keys.items() if key not in other_keys), None)


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
