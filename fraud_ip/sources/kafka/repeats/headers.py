"""The producer's headers, as Spark selects them and as arrays."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.base.arrays import Mask, Spans, windows
from fraud_ip.sources.files.origins import FIELDS, HEADER, VERSION

_NATIVE = np.dtype(list(FIELDS.items()))
_SENT = _NATIVE.newbyteorder(">")
#: A record's header, or null, in Spark's SQL.
HEADER_SQL = f"if(get(headers, 0).key = '{HEADER}', get(headers, 0).value, NULL)"

Origins = NDArray[np.void]


def unpack(headers: pa.BinaryArray) -> tuple[Origins, Mask]:
    """The origins of some records, and which of them have one."""
    if headers.null_count == len(headers):
        return np.zeros(len(headers), _NATIVE), np.zeros(len(headers), np.bool_)
    spans = Spans.of(headers)
    origins = (
        np.ascontiguousarray(windows(spans.data, spans.starts, _SENT.itemsize)).view(_SENT).ravel()
    )
    origins = origins.astype(_NATIVE)
    is_known = (spans.lengths == _SENT.itemsize) & (origins["version"] == VERSION)
    for name, least in (("line", 1), ("start", 0)):
        is_known &= (origins[name] >= least) & (origins[name] < 2**60)
    return origins, is_known
