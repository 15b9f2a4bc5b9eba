"""The decision log: every choice in CSV, for evaluating other policies offline.

A choice is written at the next tick, or with its report if that comes first. A later report gets a
row of its own, under the same id.
"""

import csv
import errno
import io
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any

from fedftrl.base.errors import InputError, RunError
from fedftrl.base.files import trying_to
from fedftrl.live.arms import KEY_MASK, Arms
from fedftrl.live.policy import Distribution
from fedftrl.live.scale import Scale
from fedftrl.live.tickets import Ticket
from fedftrl.migrations.sites import add_columns

COLUMNS = (
    *("time", "arm", "name", "probability", "loss", "id", "available", "context"),
    *("reward", "event", "user", "holdout", "unit", "low", "high", "silence"),
)
HEADER = ",".join(COLUMNS).encode() + b"\n"
FIRST_LINE = re.compile(rb"time,arm,name,probability,loss[,\n]|[\d-]{10}T[\d:.]{15}\+00:00,\d+,")
"""Of format 1, which had five columns, and no header after a rotation by copy and truncate."""
FORMULA = r"'*[=+\-@\t\r]"
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_Choice = tuple[Arms, int, float, float, Distribution | None, Mapping[str, Any] | None, str]


class DecisionLog:
    """But for `unwritten`, it is for one thread at a time."""

    def __init__(self, path: Path, arms: Arms, scale: Scale) -> None:
        self._path, self.arms, self._scale = path, arms, scale
        silence = ""
        if scale.silent_loss is not None:
            value = scale.as_value(scale.silent_loss)
            silence = f"{value if scale.declared else 1 - value:.12g}"
        self._terms = f"{scale.declared or 'reward'},{scale.low!r},{scale.high!r},{silence}\n"
        self.unwritten: dict[int, _Choice] = {}
        """By serial: the arms, the one chosen, its probability, time, distribution and context, and
        the cells of its user and the holdout."""
        self._file: io.FileIO | None = None
        self._written = 0
        """Bytes, which a pipe cannot tell."""
        self.failure: RunError | None = None
        try:
            self.reopen()
        except RunError as error:
            if getattr(error.__context__, "errno", 0) not in _NO_ROOM:
                raise InputError(error) from None
            self.failure = error

    def reported(self, ticket: Ticket, value: float, event: str | None) -> None:
        serial, key, probability, time, _ = ticket
        late = self.arms, self.arms.numbers.get(key & KEY_MASK, -1), probability, time, None, None
        declared = self._scale.declared
        loss = "" if declared == "reward" else repr(value)
        reward = "" if declared == "loss" else repr(value) if declared else f"{1 - value:.15g}"
        choice = self.unwritten.pop(serial, (*late, ","))
        self._append(_row(serial, choice, loss, reward, event) + self._terms)

    def write_choices(self) -> None:
        if serials := list(self.unwritten):
            rows = [_row(one, self.unwritten.pop(one)) + self._terms for one in serials]
            self._append("".join(rows))

    def _append(self, rows: str) -> None:
        """All of them, or none."""
        if (file := self._file) is None:
            raise self.failure or RunError(f"{self._path}: cannot write")
        with trying_to("write", self._path):
            end = file.seek(0, os.SEEK_END) if file.seekable() else self._written
            data = (b"" if end else HEADER) + rows.encode()
            if file.write(data) < len(data):
                file.truncate(end)
                raise OSError(errno.ENOSPC, "the disk is full")
            self._written += len(data)

    def reopen(self) -> None:
        """So that a log which was moved away is followed by a new one."""
        with trying_to("write", self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._path.is_file():
                self._bring_up_to_date()
            file = io.FileIO(self._path, "a", opener=lambda name, how: os.open(name, how, 0o600))
        self.close()
        self._file = file
        self._append("")

    def _bring_up_to_date(self) -> None:
        with self._path.open("rb") as existing:
            start = existing.read(len(HEADER))
        if start in (b"", HEADER):
            return
        if not FIRST_LINE.match(start):
            raise RunError(f"{self._path}: this file is not a decision log")
        add_columns(self._path, COLUMNS, _line)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()


def _row(
    serial: int, choice: _Choice, loss: str = "", reward: str = "", event: str | None = None
) -> str:
    arms, arm, probability, time, distribution, context, user = choice
    when = datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds")
    named = f"{arm},{_cell(arms.names[arm])}" if arm >= 0 else ","  # it has been removed since
    available = ""
    if distribution is not None and distribution.available is not None:
        names = list(compress(arms.names, distribution.available))
        available = _cell(json.dumps(names, ensure_ascii=False))
    asked = _line([json.dumps(context, default=float)]) if context else ""
    first = f"{when},{named},{probability!r},{loss},{serial:016x},{available},{asked}"
    return f"{first},{reward},{_cell(event) if event else ''},{user},"


@lru_cache(1024)
def _cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. So does text
    that only looks as if it had got one, so that reading can always take one off."""
    return _line([f"'{text}" if re.match(FORMULA, text) else text])


def _line(cells: list[str]) -> str:
    row = io.StringIO()
    csv.writer(row).writerow(cells)
    return row.getvalue().removesuffix("\r\n")
