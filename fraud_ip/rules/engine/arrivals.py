"""What a line's arrival says of a clock that runs ahead. Times are microseconds since 1970.

No line is later than its arrival. Windows still go by the log's own times, since lines that arrive
together may span hours. A clock that seems slow is left alone: an old log looks the same.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Integers

#: A line that is further ahead of its arrival does not count.
MOST_AHEAD = 86_400 * 10**6
#: A file's last lines may have been written in one go, if they span no more than this.
_ONE_WRITE = 60 * 10**6
_UNKNOWN = 2**62


def arrivals(lines: pa.Table, now: int | None) -> pa.ChunkedArray:
    """The sender stamps a Kafka record, perhaps by the very clock that is ahead."""
    return pc.min_element_wise(lines["received_at"].cast(pa.int64()), pa.scalar(now, pa.int64()))


def bounds(lines: pa.Table, times: Integers, now: int | None) -> tuple[Integers, Integers]:
    """How far each line is ahead of its arrival, and the latest that it can have been written.

    Only the second trusts a file's `modified_at`, which a copy may have got wrong. A line without
    a time has 0 for one.
    """
    arrived = written = arrivals(lines, now).fill_null(_UNKNOWN).to_numpy()
    if "modified_at" in lines.column_names:
        modified = lines["modified_at"].cast(pa.int64()).to_numpy()
        sources = pc.dictionary_encode(lines["source_id"].combine_chunks()).indices.to_numpy()
        ends = np.flatnonzero((np.diff(sources) != 0) | (np.diff(modified) != 0)) + 1
        arrived = np.maximum(arrived, np.minimum(modified, now or 0))  # it grew during the scan
        written = arrived.copy()
        for rows in np.split(np.arange(len(times)), ends):
            if len(rows := rows[times[rows] != 0]):
                in_file = _written(times[rows], modified[rows[0]])
                written[rows] = np.minimum(written[rows], in_file)
    return np.maximum(times - arrived, 0), written


def _written(times: Integers, modified: int) -> Integers:
    """For lines of one file. If the last are ahead, so are all back to a jump of the clock."""
    newest = times.max()
    lead, written = newest - modified, np.full(len(times), modified)
    if lead > MOST_AHEAD:  # such as 1970, from an archive
        return np.full(len(times), _UNKNOWN)
    if lead > 0:
        jumps = np.flatnonzero(np.abs(np.diff(times)) > max(0.9 * lead, _ONE_WRITE))
        is_fast = (np.arange(len(times)) > jumps.max(initial=-1)) & (times[-1] > modified)
        is_earlier = (is_fast | (times > modified)) & (times < newest - _ONE_WRITE)
        written[is_earlier] = times[is_earlier] - lead
    return written
