"""Keeps the data that a Python caller gave in the folder of the work that reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fedftrl.base.contents import read_bytes
from fedftrl.base.files import refuse_to_replace, write_whole
from fedftrl.runs import contents
from fedftrl.spec.document import Document
from fedftrl.spec.given import FOLDER, with_given_files


@contextmanager
def kept_in(folder: Path, document: Document) -> Iterator[Document]:
    """The document, reading copies in the folder. They stay only if some record names them."""
    added: list[str] = []

    def kept(path: str, file_name: str) -> Path:
        if not (folder / (name := f"{FOLDER}/{file_name}")).exists():
            refuse_to_replace(folder, [name])
            write_whole(folder / name, read_bytes(Path(path)))
            added.append(name)
        return (folder / name).absolute()

    is_new = not folder.exists()
    try:
        yield replace(document, values=with_given_files(document.values, kept))
    finally:
        records = [contents.record(folder, name) for name in contents.RECORDS] if added else []
        if unused := [name for name in added if Path(name).name not in repr(records)]:
            contents.remove(folder, unused)
            if is_new:
                contents.prune(folder.parent, [f"{folder.name}/{FOLDER}"])
