"""How the names of agents, arms and columns are compared."""

import unicodedata
from collections.abc import Iterable


def name_key(name: str) -> str:
    """Names that differ only in letter case, spacing or Unicode form are the same name."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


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
