"""Searches every file of an output path, unpacked."""

import pyarrow as pa
import pyarrow.parquet as pq

from fraud_ip.infra.storage import open_storage
from fraud_ip.rules.state import pieces


def holding(location, *names):
    """The top-level folders in which any file has one of the names."""
    storage, found = open_storage(str(location)), set()
    for top in storage.list(""):
        for path in (path for path, entry in storage.walk(top.name) if not entry.is_dir):
            try:
                text = _text(storage.read(path)).lower()
            except FileNotFoundError:
                continue
            found |= {top.name for name in names if name in text}
    return found


def _text(data):
    if not data.startswith(b"PAR1"):
        return data.decode(errors="replace")
    file = pq.ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
    if file.schema_arrow.names == pieces.PIECES.names:
        return str([piece.unpack().to_pylist() for piece in pieces.decode(data)])
    return f"{file.read().to_pylist()} {file.metadata.metadata}"
