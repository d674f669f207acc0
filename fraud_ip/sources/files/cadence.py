"""When followed lines are committed.

A batch costs much the same for one line as for a thousand. So a few plain page views wait for
others, and anything else waits only for the last batch to be a moment old.
"""

import math
import re
import time

#: The least time between two batches, and the longest that plain views wait.
_LEAST_SECONDS, _PLAIN_SECONDS = 0.4, 15
#: In a bucket each batch costs money.
_LEAST_BUCKET_SECONDS = 3
#: After any other line, rules may be waiting to see what its client does next.
_ALERT_SECONDS = 5
_MOST_PLAIN_BYTES = 32 * 2**10
#: How often the loop has a turn with no lines: while rules may be waiting, and otherwise.
_ALERT_TICK_SECONDS, _TICK_SECONDS = 0.2, 2
#: In the combined format: a browser was served a page or an asset, with no odd character.
_PLAIN_VIEWS = re.compile(
    rb'(?:[^"\n]*"GET /[\w/-]*(?:\.(?:html?|css|js|png|jpe?g|gif|svg|webp|avif|ico|woff2?))?'
    rb'(?:\?[\w=&-]*)? HTTP/[\d.]+" (?:20\d|304) \d+ "[^"\n$]*" "Mozilla/[^"\n$]*"[^\n]*\n)+'
)


class Cadence:
    def __init__(self, is_bucket: bool) -> None:
        self._least = _LEAST_BUCKET_SECONDS if is_bucket else _LEAST_SECONDS
        self._committed = self._alerted = self._ticked = -math.inf
        self._plain_bytes = 0

    @property
    def may_read(self) -> bool:
        return time.monotonic() - self._committed >= self._least

    @property
    def is_overdue(self) -> bool:
        """Whether the lines that wait have done so for long enough."""
        return time.monotonic() - self._committed >= _PLAIN_SECONDS

    def may_wait(self, lines: bytes) -> bool:
        now, self._plain_bytes = time.monotonic(), self._plain_bytes + len(lines)
        if len(lines) > _MOST_PLAIN_BYTES or not _PLAIN_VIEWS.fullmatch(lines):
            self._alerted = now
        return self._plain_bytes <= _MOST_PLAIN_BYTES and now - self._alerted > _ALERT_SECONDS

    def take_tick(self) -> bool:
        now = time.monotonic()
        pause = _ALERT_TICK_SECONDS if now - self._alerted <= _ALERT_SECONDS else _TICK_SECONDS
        if is_due := now - self._ticked >= pause:
            self._ticked = now
        return is_due

    def begin_batch(self) -> None:
        self._committed = self._ticked = time.monotonic()
        self._plain_bytes = 0
