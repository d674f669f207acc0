"""Tells which source a file is.

A file continues an earlier source if it starts with all the bytes that were read of that one.
A file that a source starts with is a copy, and adds nothing.

A source's id ends in the size of its leading hole, which is no part of the content. Release 0.1.0
counted the hole as content, and the sources that it began are continued in that way.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fraud_ip.logs.files.log_file import HEAD_BYTES, digest
from fraud_ip.scan.content import DIGEST_LENGTH, Content, Extent
from fraud_ip.scan.stored_lines import StoredLines
from fraud_ip.warehouse.commit import FilePosition

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A source, how far it was read, and the content in which that is measured."""

    id: str
    position: FilePosition
    content: Content


def recognise(
    content: Content, known: Mapping[str, FilePosition], stored: StoredLines
) -> Source | None:
    """The file's source, which may be a new one; None if the file has nothing to add."""
    if not content.start.head:
        return None
    kin = [_Kin(content, _with_hole(content.start.hole, known))]
    if content.start.hole and (old := _with_hole(0, known, longer_than=content.start.hole)):
        kin.append(_Kin(content.with_hole(), old))
    if any(each.is_read for each in kin):
        return None
    originals = [
        source_id for each in kin for source_id in each.originals(content.start.head, stored)
    ]
    for source_id in originals:
        unknown = stored.compare(source_id, (data for data, _, _ in content.runs()))
        if unknown is not None:
            _warn_of_copy(content, known[source_id], unknown)
            return None
    if continued := next((each.continued for each in kin if each.continued), None):
        return continued
    if alike := [*originals, *kin[0].alike]:
        name = known[alike[0]].name
        log.warning("%s starts like %s but then differs, so all of it is new", content.name, name)
    source_id = content.head_digest(HEAD_BYTES)
    while source_id + _suffix(content.start.hole) in known:
        source_id = digest(source_id.encode())[:DIGEST_LENGTH]
    return Source(source_id + _suffix(content.start.hole), FilePosition("", 0, 0, "", 0), content)


class _Kin:
    """How a content stands to some sources, by their positions alone."""

    def __init__(self, content: Content, known: Mapping[str, FilePosition]) -> None:
        self._content, self._known = content, known
        self.alike = [key for key, at in known.items() if at.head == content.head_digest(at.size)]
        reached = _extents(content, {known[key].size for key in self.alike})
        fitting = [key for key in self.alike if Extent(known[key].size, known[key].crc) in reached]
        furthest = max(fitting, key=lambda key: known[key].size, default=None)
        #: The source that the content starts with.
        self.continued = Source(furthest, known[furthest], content) if furthest else None
        #: The content's size, or more than that of any source that is alike.
        self._size = max([len(content.start.head), *(extent.size for extent in reached)])
        self.is_read = bool(self.continued and self.continued.position.size == self._size)

    def originals(self, text: bytes, stored: StoredLines) -> list[str]:
        """The longer sources of which the content may be a copy. `text` is how its lines start."""
        head = self._content.start.head
        is_short = len(head) < HEAD_BYTES
        keys = self._known if is_short else self.alike
        longer = [key for key in keys if self._known[key].size > self._size]
        if longer and (is_short or head != text):  # the digest of the head proves nothing
            sharing = stored.sources_starting_like(text)
            return [key for key in longer if key in sharing]
        return longer


def _extents(content: Content, sizes: Iterable[int]) -> list[Extent]:
    """The content's extent at each size and just past the last, as far as the content goes."""
    if not (ends := sorted(sizes)):
        return []
    file, extent, reached = content.from_start(), Extent(), []
    for end in ends:
        while data := file.read(min(end - extent.size, 2**20)):
            extent = extent.after(data)
        reached.append(extent)
    return [*reached, extent.after(file.read(1))]


def _with_hole(
    hole: int, known: Mapping[str, FilePosition], longer_than: int = 0
) -> dict[str, FilePosition]:
    return {
        key: position
        for key, position in known.items()
        if int(key.partition("+")[2] or 0) == hole and position.size > longer_than
    }


def _suffix(hole: int) -> str:
    return f"+{hole}" if hole else ""


def _warn_of_copy(content: Content, original: FilePosition, unknown: int) -> None:
    doubt = (
        f"; {unknown:,} of its lines could not be compared, since their rows have expired, were"
        " half written or were not found. If it is another log, scan it to another output.path"
    )
    log.warning(
        "skipped %s: it is a shorter copy of %s, which was scanned%s",
        *(content.name, original.name, doubt if unknown else ""),
    )
