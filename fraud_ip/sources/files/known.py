"""The sources that have been scanned, found by how a file starts and not by looking at each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from fraud_ip.sources.files.content.runs import DIGEST_LENGTH, head_digest
from fraud_ip.sources.files.identity import HEAD_BYTES, Fingerprint
from fraud_ip.tables.log.commit import FilePosition


class Known:
    def __init__(self, positions: Mapping[str, FilePosition]) -> None:
        self.positions: dict[str, FilePosition] = {}
        #: By the size of their leading hole: the most bytes that were read of a source.
        self.longest: dict[int, int] = defaultdict(int)
        self._ranks: dict[str, int] = {}
        self._by_head: dict[str, set[str]] = defaultdict(set)
        self._head_sizes: set[int] = set()
        for source_id, position in positions.items():
            self.note(source_id, position)

    def note(self, source_id: str, position: FilePosition) -> None:
        if was := self.positions.get(source_id):
            self._by_head[was.head].discard(source_id)
        self.positions[source_id] = position
        self._ranks.setdefault(source_id, len(self._ranks))
        self._by_head[position.head].add(source_id)
        self._head_sizes.add(min(position.size, HEAD_BYTES))
        hole = hole_of(source_id)
        self.longest[hole] = max(self.longest[hole], position.size)

    def with_head_of(self, start: Fingerprint) -> set[str]:
        """The sources whose first bytes are the same."""
        return self._by_head.get(head_digest(start, HEAD_BYTES), set())

    def within_head_of(self, start: Fingerprint) -> set[str]:
        """The sources that are shorter than these first bytes, and the start of them."""
        digests = start.up_to_each(size for size in self._head_sizes if size < len(start.head))
        return {key for each in digests for key in self._by_head.get(each[:DIGEST_LENGTH], ())}

    def among(self, source_ids: Iterable[str], hole: int, longer_than: int) -> list[str]:
        """Those with such a hole and size, oldest first."""
        own = (key for key in source_ids if key in self.positions and hole_of(key) == hole)
        longer = (key for key in own if self.positions[key].size > longer_than)
        return sorted(longer, key=self._ranks.__getitem__)


def hole_of(source_id: str) -> int:
    return int(source_id.partition("+")[2] or 0)
