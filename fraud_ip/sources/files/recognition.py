"""Tells which source a file is.

A file continues an earlier source if it starts with all the bytes that were read of that one.
A file that a source starts with is a copy, and adds nothing.

A source's id ends in the size of its leading hole, which is no part of the content. Release 0.1.0
counted the hole as content, and the sources that it began are continued in that way.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from fraud_ip.sources.files.content.runs import DIGEST_LENGTH, Extent, head_digest
from fraud_ip.sources.files.copies.stored_lines import StoredLines
from fraud_ip.sources.files.identity import HEAD_BYTES, Fingerprint, digest
from fraud_ip.sources.files.known import Known
from fraud_ip.tables.log.commit import FilePosition

log = logging.getLogger(__name__)
C = TypeVar("C", bound="Recognisable")


class Recognisable(Protocol):
    """A file's content, which this process reads or Spark's executors do."""

    name: str
    start: Fingerprint

    def with_hole(self: C) -> C:
        """The same file, with its leading hole counted as content."""

    def measure(self, sizes: Collection[int]) -> tuple[Collection[Extent], int]:
        """Its extent at each size that it has; and its size, or any that is more than them all."""


@dataclass(frozen=True)
class Source(Generic[C]):
    """A source, how far it was read, and the content in which that is measured."""

    id: str
    position: FilePosition
    content: C


def recognise(content: C, known: Known, stored: StoredLines[C]) -> Source[C] | None:
    """The file's source, which may be a new one; None if the file has nothing to add."""
    hole, head = content.start.hole, content.start.head
    if not head:
        return None
    kin = [_Kin(content, known, longer_than=0)]
    if 0 < hole < known.longest[0]:
        kin.append(_Kin(content.with_hole(), known, longer_than=hole))
    if any(each.is_read for each in kin):
        return None
    originals = [source_id for each in kin for source_id in each.originals(head, stored)]
    for source_id in originals:
        if (unknown := stored.compare(source_id, content)) is not None:
            _warn_of_copy(content.name, known.positions[source_id], unknown)
            return None
    if continued := next((each.continued for each in kin if each.continued), None):
        return continued
    if alike := [*originals, *kin[0].alike]:
        name = known.positions[alike[0]].name
        log.warning("%s starts like %s but then differs, so all of it is new", content.name, name)
    source_id = head_digest(content.start, HEAD_BYTES)
    while source_id + _suffix(hole) in known.positions:
        source_id = digest(source_id.encode())[:DIGEST_LENGTH]
    return Source(source_id + _suffix(hole), FilePosition("", 0, 0, "", 0), content)


class _Kin(Generic[C]):
    """How a content stands to the sources that have a hole like its own, by positions alone."""

    def __init__(self, content: C, known: Known, longer_than: int) -> None:
        self._start, self._known, at = content.start, known, known.positions
        self.alike: list[str] = []
        size = len(self._start.head)
        for find in (known.with_head_of, known.within_head_of):
            alike = known.among(find(self._start), self._start.hole, longer_than)
            reached, least = content.measure({at[key].size for key in alike}) if alike else ((), 0)
            self.alike, size = self.alike + alike, max(size, least)
            if fitting := [key for key in alike if Extent(at[key].size, at[key].crc) in reached]:
                break
        furthest = max(fitting, key=lambda key: at[key].size, default=None)
        #: The source that the content starts with.
        self.continued = Source(furthest, at[furthest], content) if furthest else None
        self.is_read = bool(self.continued and self.continued.position.size == size)
        self._longer_than = max(size, longer_than)

    def originals(self, text: bytes, stored: StoredLines[C]) -> list[str]:
        """The longer sources of which the content may be a copy. `text` is how its lines start."""
        known, hole, head = self._known, self._start.hole, self._start.head
        if len(head) < HEAD_BYTES:  # the digest of the head proves nothing
            if known.longest[hole] <= self._longer_than:
                return []
            return known.among(stored.sources_starting_like(text), hole, self._longer_than)
        longer = known.among(self.alike, hole, self._longer_than)
        if longer and head != text:  # nor does that of a hole
            sharing = stored.sources_starting_like(text)
            return [key for key in longer if key in sharing]
        return longer


def _suffix(hole: int) -> str:
    return f"+{hole}" if hole else ""


def _warn_of_copy(name: str, original: FilePosition, unknown: int) -> None:
    doubt = (
        f"; {unknown:,} of its lines could not be compared, since their rows have expired, were"
        " half written or were not found. If it is another log, scan it to another output.path"
    )
    log.warning(
        "skipped %s: it is a shorter copy of %s, which was scanned%s",
        *(name, original.name, doubt if unknown else ""),
    )
