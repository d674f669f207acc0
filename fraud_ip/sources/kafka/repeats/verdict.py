"""Which lines of a batch are stored already, or come twice in it. It only reads its arguments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fraud_ip.base.arrays import Integers, Mask
from fraud_ip.base.hashing import Hashes
from fraud_ip.sources.kafka.repeats.headers import Origins
from fraud_ip.sources.kafka.repeats.ranges import Stored, may_share, sent_in
from fraud_ip.tables.log.commit import LineRange


class Arrived(NamedTuple):
    """Lines of the files with one key."""

    origins: Origins
    #: Of each line's number and text.
    digests: Hashes
    #: Whether its row, if it has one, lies in a known hour; and whether it has expired or moved.
    is_findable: Mask
    is_gone: Mask


#: For some of the lines: the digests of the rows that may be theirs.
Rows = Callable[[Integers], Hashes]


def repeats(arrived: Arrived, stored: Stored, rows: Rows) -> Mask:
    """It adds the other lines to `stored`, one reading after another."""
    origins, is_repeat = arrived.origins, np.ones(len(arrived.origins), np.bool_)
    readings, firsts = np.unique(origins["reading"], return_index=True)
    for reading in readings[np.lexsort((firsts, origins["is_witnessed"][firsts] == 0))]:
        own = np.flatnonzero(origins["reading"] == reading)
        own = own[np.unique(origins["line"][own], return_index=True)[1]]
        taken, is_new = arrived.digests[~is_repeat], np.ones(len(own), np.bool_)
        runs = [(place, sent.lines) for place, sent in sent_in(origins[own])]
        if doubted := [(at, lines) for at, lines in runs if not stored.lacks(lines)]:
            rivals = {
                each for _, lines in doubted for each in stored.ranges if may_share(lines, each)
            }
            for at, lines in doubted:
                is_new[at : at + lines.last - lines.first + 1] = False
            is_new |= ~_are_held(arrived, own, ~is_new, rivals, rows, taken)
        is_repeat[own[is_new]] = False
        stored.shipped += [sent.lines for _, sent in sent_in(origins[own[is_new]])]
    return is_repeat


def _are_held(
    arrived: Arrived,
    own: Integers,
    is_doubted: Mask,
    rivals: set[LineRange],
    rows: Rows,
    taken: Hashes,
) -> Mask:
    """For one reading's lines, in order. `taken` are the batch's lines that are stored so far."""
    origins = arrived.origins[own]
    numbers, ends = origins["line"], origins["start"] + origins["length"]
    is_proven, is_covered, has_grown = np.zeros((3, len(own)), np.bool_)
    for rival in rivals:
        within = slice(*numbers.searchsorted([rival.first, rival.last + 1]))
        is_covered[within] = True
        if within.stop and numbers[last := within.stop - 1] == rival.last:
            end = ends[last]
            is_proven[within] |= (end, origins["end_crc"][last]) == (rival.end, rival.end_crc)
            has_grown[last] |= origins["start"][last] < rival.end < end  # it was half written
    is_open, is_same = is_doubted & is_covered & ~is_proven, is_proven.copy()
    if is_open.any():
        known = np.concatenate([taken, rows(own[is_open])])
        is_same |= is_open & (np.isin(arrived.digests[own], known) | arrived.is_gone[own])
    differs = is_open & ~is_same & arrived.is_findable[own] & ~has_grown
    # Equal lines beside one that differs are those of another file that is alike.
    follows = np.append(False, np.diff(numbers) == 1)
    runs = np.cumsum(~(follows & is_same & np.roll(is_same, 1)))
    is_beside = (follows & np.roll(differs, 1)) | np.roll(follows & differs, -1)
    held: Mask = is_proven | (is_same & (np.bincount(runs, is_beside)[runs] == 0))
    return held
