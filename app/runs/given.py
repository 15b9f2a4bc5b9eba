"""Keeps the data that a Python caller gave in the folder of the work that reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedftrl.base.contents import read_bytes
from fedftrl.base.files import refuse_to_replace, write_whole
from fedftrl.runs import contents
from fedftrl.spec.document import Document
from fedftrl.spec.given import FOLDER, GIVEN_FILE


@contextmanager
def kept_in(folder: Path, document: Document) -> Iterator[Document]:
    """The document, reading copies in the folder. They stay only if some record names them."""
    added: list[str] = []

    def kept(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: kept(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(kept, value))
        if not (isinstance(value, str) and (given := GIVEN_FILE.fullmatch(value))):
            return value
        if not (folder / (name := f"{FOLDER}/{given[1]}")).exists():
            refuse_to_replace(folder, [name])
            write_whole(folder / name, read_bytes(Path(value)))
            added.append(name)
        return type(value)((folder / name).absolute())

    is_new = not folder.exists()
    try:
        yield replace(document, values=kept(document.values))
    finally:
        records = [contents.record(folder, name) for name in contents.RECORDS] if added else []
        if unused := [name for name in added if Path(name).name not in repr(records)]:
            contents.remove(folder, unused)
            if is_new:
                contents.prune(folder.parent, [f"{folder.name}/{FOLDER}"])
