"""The decision log: a CSV row for each report, for evaluating other policies offline."""

import csv
import io
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from fedftrl.base.errors import InputError, RunError
from fedftrl.live.store import append_whole, open_private
from fedftrl.live.tickets import Ticket

_HEADER = b"time,arm,name,probability,loss\n"


class DecisionLog:
    def __init__(self, path: Path, arms: Sequence[str]) -> None:
        self._path = path
        self._cells = [_cell(name) for name in arms]
        try:
            self._file = self._open()
        except RunError as error:
            raise InputError(error) from None

    def write(self, ticket: Ticket, loss: float) -> None:
        when = datetime.fromtimestamp(ticket.time, UTC).isoformat(timespec="microseconds")
        row = f"{when},{ticket.arm},{self._cells[ticket.arm]},{ticket.probability!r},{loss!r}\n"
        try:
            append_whole(self._file, row.encode())
        except OSError as error:
            raise self._failure(error) from None

    def reopen(self) -> None:
        """So that a log which was moved away is followed by a new one."""
        before, self._file = self._file, self._open()
        before.close()

    def close(self) -> None:
        self._file.close()

    def _open(self) -> io.FileIO:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.is_file():
                with self._path.open("rb") as existing:
                    if existing.read(len(_HEADER)) not in (b"", _HEADER):
                        raise RunError(f"{self._path}: this file is not a decision log")
            file = open_private(self._path)
            if self._path.stat().st_size == 0:
                append_whole(file, _HEADER)
        except OSError as error:
            raise self._failure(error) from None
        return file

    def _failure(self, error: OSError) -> RunError:
        return RunError(f"{self._path}: cannot write: {error.strerror or error}")


def _cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    row = io.StringIO()
    csv.writer(row).writerow(["'" * text.startswith(tuple("=+-@\t\r")) + text])
    return row.getvalue().removesuffix("\r\n")
