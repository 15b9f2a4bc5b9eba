"""Reads the `journal.csv` of a run with deadlines."""

from pathlib import Path

import numpy as np

from fedftrl.base.tables import find_header, headed, read_sheet
from fedftrl.topology.faults.journal import COLUMNS, Journal
from fedftrl.topology.graph import Graph


def read_journal(path: Path, graph: Graph, rounds: int) -> Journal:
    sheet = read_sheet(path).without_footnotes()
    if find_header(sheet, COLUMNS) == len(sheet) - 1:
        return Journal(entries=np.empty((0, 4), dtype=np.int64))
    body = (table := headed(sheet, COLUMNS)).body
    numbers = body.numbers(list(map(table.column, COLUMNS)), COLUMNS)
    sent, senders, receivers, arrived = numbers.T
    links = senders * graph.size + receivers
    linked = np.isin(links, graph.owners * graph.size + graph.neighbours)
    first = np.zeros(len(numbers), dtype=bool)
    first[np.unique(numbers[:, :3], axis=0, return_index=True)[1]] = True
    for bad, cause in (
        ((numbers != np.floor(numbers)).any(axis=1), "these must be whole numbers"),
        (~linked | (receivers < 0) | (receivers >= graph.size), "the graph has no such link"),
        ((sent < 1) | (sent > rounds), f"the run has rounds 1 to {rounds}"),
        (
            (arrived <= sent) | (arrived > rounds + 1),
            f"arrived must be after round, and at most {rounds + 1}",
        ),
        (~first, "this message is listed twice"),
    ):
        if bad.any():
            raise body.error(int(bad.argmax()), cause)
    return Journal(entries=numbers.astype(np.int64))
