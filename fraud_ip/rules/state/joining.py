"""Rows that were made under other rules, or in other windows, as those of the windows in force."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fraud_ip.base.arrays import columns_of
from fraud_ip.rules.engine.clocks import Clocks
from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import Run, RunFile, Span, WindowState
from fraud_ip.rules.state.pieces import Piece


def renumbered(
    run: str, given: Iterable[Piece], owners: Mapping[int, int], slots: range = range(pieces.SLOTS)
) -> pa.Buffer:
    """A file of these pieces' rows under other owners, without those that get none."""
    table = np.full(max(owners, default=0) + 2, -1, np.int32)
    table[list(owners)] = list(owners.values())
    kept = []
    for rows in (piece.unpack() for piece in given):
        new = np.where(rows["owner"].to_numpy() < 0, -1, table.take(rows["owner"], mode="clip"))
        kept.append(pieces.rows_of(len(rows), **columns_of(rows) | {"owner": new}).filter(new >= 0))
    return pieces.encode(pieces.pack(run, kept, slots))


def joined(
    state: WindowState, other: WindowState, read: Callable[[str], bytes]
) -> tuple[WindowState, dict[str, pa.Buffer]]:
    """One state with the rows of both, and the other's files as they must be there, by name."""
    numbers, rules, owners = itertools.count(state.owners), list(state.rules), dict[int, int]()
    for rule in other.rules:
        same = (
            each for each in rules if (each.name, each.fingerprint) == (rule.name, rule.fingerprint)
        )
        if not (own := next(same, None)):
            rules.append(own := replace(rule, requests=(next(numbers),), offences=(next(numbers),)))
        owners |= dict.fromkeys(rule.requests, own.owner)
        owners |= dict.fromkeys(rule.offences, own.offences[-1])
    runs, files = list(state.runs), {}
    for run in other.runs:
        counted = {old: new for old, new in owners.items() if old in run.spans}
        for name, first, end, _ in run.files:
            files[name] = renumbered(
                run.name, pieces.decode(read(name)), counted, range(first, end)
            )
        spans: dict[int, Span] = {}
        for old, new in counted.items():
            both = [run.spans[old], *filter(None, [spans.get(new)])]
            rows, firsts, lasts, arrivals = zip(*both, strict=True)
            spans[new] = Span(sum(rows), min(firsts), max(lasts), max(arrivals))
        sized = tuple(RunFile(*file[:3], files[file.name].size) for file in run.files)
        runs.append(Run(run.name, run.is_waiting, run.stored_rows, spans, sized))
    partitions = {**other.clocks.partitions, **state.clocks.partitions}
    clocks = Clocks(max(state.clocks.now, other.clocks.now), partitions)
    return WindowState(clocks, tuple(rules), tuple(runs), next(numbers)), files
