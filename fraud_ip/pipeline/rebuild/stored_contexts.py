"""What the parser needs to know about a stored line: its topic, or the W3C header above it."""

import threading
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import as_mask
from fraud_ip.infra.storage import Storage
from fraud_ip.parsing import headers
from fraud_ip.tables.layout import RAW
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.reader import committed


class StoredContexts:
    def __init__(self, storage: Storage, state: State) -> None:
        self._storage, self._state = storage, state
        self._lock = threading.Lock()
        self._headers: dict[str, dict[int, str]] | None = None

    def of(self, raw: pa.RecordBatch) -> pa.DictionaryArray:
        """The context of each row of `iprecords`."""
        contexts = raw["source"]
        for source_id in pc.unique(raw["source_id"]).to_pylist():
            if source_id in self._state.files:
                is_own = as_mask(pc.equal(raw["source_id"], source_id))
                found = self._headers_of(source_id)
                places = np.array(sorted(found), np.int64)
                texts = ["", *(found[place] for place in places)]
                above = headers.in_force(raw["source_offset"].to_numpy()[is_own], places, texts)
                contexts = pc.replace_with_mask(contexts, is_own, above.cast(pa.string()))
        return contexts.dictionary_encode()

    def _headers_of(self, source_id: str) -> dict[int, str]:
        """A file's headers, by line number."""
        if not self._state.files[source_id].may_have_header:
            return {}
        with self._lock:
            if self._headers is None:
                self._headers = self._search()
            return self._headers[source_id]

    def _search(self) -> dict[str, dict[int, str]]:
        """A header has no time, so it is filed under the hour of its scan, which may be any."""
        found: dict[str, dict[int, str]] = defaultdict(dict)
        names = ["record", "source_id", "source_offset"]
        for part in committed(self._storage, RAW, columns=names):
            rows, texts = headers.find_headers(part["record"].combine_chunks())
            origins = part.select(names[1:]).take(rows).to_pylist()
            for origin, text in zip(origins, texts, strict=True):
                found[origin["source_id"]][origin["source_offset"]] = text
        return found
