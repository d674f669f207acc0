"""What a scan makes of a file: more of a source, a new source, or a copy that adds nothing.

Release 0.1.0 counted a leading hole as content. The sources that it began are continued so.
"""

import logging
from typing import Generic

from fraud_ip.sources.files.copies.stored_lines import StoredLines
from fraud_ip.sources.files.identity import HEAD_BYTES, C, Continuation, Known, Match, digest
from fraud_ip.tables.log.commit import FilePosition

log = logging.getLogger(__name__)


class Recognition(Generic[C]):
    def __init__(self, content: C, known: Known, stored: StoredLines[C]) -> None:
        self._content, self._known, self._stored = content, known, stored
        hole, matches = content.start.hole, [Match(content, known)] if content.start.head else []
        if matches and 0 < hole < known.longest[0]:
            matches.append(Match(content.with_hole(), known, longer_than=hole))
        self._matches = [] if any(each.is_read for each in matches) else matches
        #: The sources of which it may be a shorter copy. Commit their lines before going on.
        self.originals = [key for each in self._matches for key in self._originals(each)]

    def continuation(self) -> Continuation[C] | None:
        """Where its new lines go, which may be a new source. None if it has none."""
        if not self._matches:
            return None
        for source_id in self.originals:
            if (unknown := self._stored.compare(source_id, self._content)) is not None:
                _warn_of_copy(self._content.name, self._known.positions[source_id], unknown)
                return None
        found = next((each.continued for each in self._matches if each.continued), None)
        found = found or self._new_source()
        self._stored.note(found.id, found.position.lines, self._content.start.head)
        return found

    def _originals(self, match: Match[C]) -> list[str]:
        known, start, text = self._known, match.start, self._content.start.head
        if len(start.head) < HEAD_BYTES:  # the digest of the head proves nothing
            if known.longest[start.hole] <= match.size:
                return []
            return known.among(self._stored.sources_starting_like(text), start.hole, match.size)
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
