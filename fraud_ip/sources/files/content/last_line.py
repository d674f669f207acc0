"""A last line that lacks its newline: whether it is whole, and whether more of it may come."""

import enum
import math
import re
import time

#: So much of the lines above it shows the log's shape.
CONTEXT_BYTES = 16 * 1024
#: Text with fewer fields is no access log.
FEWEST_FIELDS = 5
# A name with just a date may be the live log's, as with rotatelogs.
_ROTATED = re.compile(r"(\.\d{1,3}|\.log-\d{8}|_log-\d{8})$")
_QUOTED = re.compile(rb'"(?:[^"\\]|\\.)*"', re.DOTALL)
_JSON = re.compile(rb"\{\s*\0")
_NUMBER = re.compile(rb"\d+(\.\d+)?|-")
_COMBINED_QUOTED_FIELDS = 3


class Ending(enum.Enum):
    #: It ends with the quote or brace that ends its format.
    WHOLE = enum.auto()
    #: It has all its fields, and could lack only some digits of the last.
    NUMBER = enum.auto()
    DOUBTFUL = enum.auto()
    CUT = enum.auto()

    @property
    def is_evidence(self) -> bool:
        """Whether rules may count it. Cut at `Chrome/14`, a browser would look outdated."""
        return self in (Ending.WHOLE, Ending.NUMBER)

    @property
    def patience(self) -> float:
        """The seconds for which its file must be unchanged. A buffer may hold the rest for long."""
        return {Ending.WHOLE: 0, Ending.NUMBER: 60}.get(self, 30 * 60)


def quiet_seconds(name: str, modified: float) -> float:
    """How long a file has been unchanged; for ever, if it has been rotated."""
    return math.inf if _ROTATED.search(name) else abs(time.time() - modified)


def ending_of(line: bytes, above: bytes) -> Ending:
    """`above` is what precedes the line. If it is long, its own first line may be incomplete."""
    own = _shape(line)
    if b'"' in own:
        return Ending.CUT
    if _JSON.search(own):
        return Ending.WHOLE if own.count(b"{") == own.count(b"}") else Ending.CUT
    lines = above.split(b"\n")[len(above) >= CONTEXT_BYTES // 4 :]
    others = [found for each in lines if each[:1] != b"#" and (found := _shape(each).split())]
    fields = own.split()
    if others and len(fields) < min(map(len, others)) >= FEWEST_FIELDS:
        return Ending.CUT if len(set(map(len, others))) == 1 else Ending.DOUBTFUL
    if len(fields) < FEWEST_FIELDS:
        return Ending.DOUBTFUL
    lasts = [each[-1] for each in others if len(each) == len(fields)]
    if own.endswith(b"\0") and fields[-1] in (lasts or fields[-1:]):
        is_enough = lasts or own.count(b"\0") >= _COMBINED_QUOTED_FIELDS
        return Ending.WHOLE if is_enough else Ending.DOUBTFUL
    is_number = all(map(_NUMBER.fullmatch, [fields[-1], *(lasts or fields[-2:])]))
    return Ending.NUMBER if is_number else Ending.DOUBTFUL


def _shape(line: bytes) -> bytes:
    """With a NUL for each quoted field."""
    return _QUOTED.sub(b"\0", line.removesuffix(b"\r").replace(b"\0", b""))
