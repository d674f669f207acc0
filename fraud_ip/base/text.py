"""Text as people save it, and text that is safe to show them."""

import codecs
import io
import re
import sys

_ENCODINGS = ("ascii", "utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# C0 and C1 controls, line separators, and the marks that reorder text on screen.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def encoding_of(data: bytes) -> str | None:
    """None for what is no text."""
    import chardet  # only now, as it takes longer than some commands do

    return chardet.detect(
        data, max_bytes=sys.maxsize, include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]


def open_text(data: bytes) -> io.TextIOWrapper:
    """A whole file as text, with `\\n` ending every line."""
    data = data.removeprefix(codecs.BOM_UTF8)
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(data), "replace")


def decode(data: bytes) -> str:
    return open_text(data).read()


def printable(text: str) -> str:
    """Escape what a terminal would obey instead of show."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
