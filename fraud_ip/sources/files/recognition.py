"""What a scan makes of a file: more of a source, a new source, or a copy that adds nothing.

Release 0.1.0 counted a leading hole as content. The sources that it began are continued so.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Generic

from fraud_ip.sources.files.copies.stored_lines import Original, StoredLines
from fraud_ip.sources.files.identity import (
    HEAD_BYTES,
    C,
    Continuation,
    Extent,
    Known,
    Match,
    digest,
)
from fraud_ip.tables.log.commit import FilePosition, Shipped

log = logging.getLogger(__name__)


class Recognition(Generic[C]):
    """`reached` is where a follower has read this very file up to, which no copy can be."""

    def __init__(
        self,
        content: C,
        known: Known,
        stored: StoredLines[C],
        shipped: Mapping[str, Shipped],
        reached: Extent | None = None,
    ) -> None:
        self._content, self._known, self._stored, self._shipped = content, known, stored, shipped
        hole, matches = content.start.hole, [Match(content, known)] if content.start.head else []
        if matches and 0 < hole < known.longest[0]:
            matches.append(Match(content.with_hole(), known, longer_than=hole))
        self._matches = [] if any(each.is_read for each in matches) else matches
        self._found = next((each.continued for each in self._matches if each.continued), None)
        #: Whether all its lines have been read, or it has none.
        self.is_read = not self._matches
        self.is_new = not (self.is_read or self._found)
        is_followed = self._found and reached == Extent(
            self._found.position.size, self._found.position.crc
        )
        suspects = () if is_followed else self._matches
        #: The sources of which it may be a shorter copy. Commit their lines before going on.
        self.originals = [key for each in suspects for key in self._originals(each)]

    def continuation(self) -> Continuation[C] | None:
        """Where its new lines go, which may be a new source. None if it has none."""
        if self.is_read:
            return None
        for source_id in self.originals:
            original = Original.of(source_id, self._known.positions[source_id])
            if (unknown := self._stored.compare(original, self._content)) is not None:
                _warn_of_copy(self._content.name, self._known.positions[source_id], unknown)
                return None
        found = self._found or self._new_source()
        self._stored.note(found.id, found.position.lines, self._content.start.head)
        return replace(found, borrowed=list(self._shipped_runs(found)))

    def _shipped_runs(self, found: Continuation[C]) -> Iterator[tuple[int, int]]:
        """Its further lines that have come through Kafka. A CRC tells, unless it ends sooner."""
        content, position, key = found.content, found.position, found.content.start.key
        ranges = self._shipped[key].ranges if key in self._shipped else ()
        if not (ahead := [each for each in ranges if each.last > position.lines]):
            return
        reached, size = content.measure({position.size, *(each.end for each in ahead)})
        for each in ahead:
            if Extent(each.end, each.end_crc) in reached:
                yield each.first, each.last
            elif each.start < size < each.end:
                lines = range(max(each.first, position.lines + 1), each.last + 1)
                if self._stored.compare(Original([key], lines=lines), content) is not None:
                    yield each.first, each.last

    def _originals(self, match: Match[C]) -> list[str]:
        known, start, text = self._known, match.start, self._content.start.head
        if len(start.head) < HEAD_BYTES:  # the digest of the head proves nothing
            if known.longest[start.hole] <= match.size:
                return []
            alike = self._stored.sources_starting_like(text) | known.borrowing(start)
            return known.among(alike, start.hole, match.size)
        if match.longer and start.head != text:  # nor does that of a hole
            sharing = self._stored.sources_starting_like(text)
            return [key for key in match.longer if key in sharing]
        return match.longer

    def _new_source(self) -> Continuation[C]:
        content, positions = self._content, self._known.positions
        if alike := [*self.originals, *self._matches[0].alike]:
            other = positions[alike[0]].name
            log.warning(
                "%s starts like %s but then differs, so all of it is new", content.name, other
            )
        name = content.start.up_to(HEAD_BYTES)
        while content.start.source_id(name) in positions:
            name = digest(name.encode())
        return Continuation(content.start.source_id(name), FilePosition("", 0, 0, "", 0), content)


def _warn_of_copy(name: str, original: FilePosition, unknown: int) -> None:
    doubt = (
        f"; {unknown:,} of its lines could not be compared, since their rows have expired, were"
        " half written or were not found. If it is another log, scan it to another output.path"
    )
    log.warning(
        "skipped %s: it is a shorter copy of %s, which was scanned%s",
        *(name, original.name, doubt if unknown else ""),
    )
