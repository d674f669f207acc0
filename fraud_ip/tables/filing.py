"""Which hour a record is filed under. Times are microseconds since the epoch."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

HOUR = 3600 * 10**6
_DAY = 24 * HOUR
_YEAR_2200 = 7_258_118_400 * 10**6


def microseconds(times: pa.Array) -> NDArray[np.int64]:
    """Timestamps as numbers, and -1 for null."""
    return np.asarray(times.cast(pa.int64()).fill_null(-1))


def believable(received_at: pa.Array, now: int) -> NDArray[np.int64]:
    """A Kafka timestamp is the sender's to set. One that no table can hold becomes `now`."""
    received = microseconds(received_at)
    return np.where((received >= 0) & (received < _YEAR_2200), received, now)


def filing_hours(event_time: pa.Array, received: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each record's partition, in hours since the epoch."""
    event = microseconds(event_time)
    return np.where((event >= 0) & (event <= received + _DAY), event, received) // HOUR
