"""Text as people save it, and text that is safe to show them."""

import codecs
import re

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# C0 and C1 controls, line separators, and the marks that reorder text on screen.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes announce, if any."""
    return next((name for mark, name in _BYTE_ORDER_MARKS if head.startswith(mark)), None)


def decode(data: bytes) -> str:
    """Decode a small hand-edited file: by its byte order mark, else UTF-8, else Windows-1252."""
    if encoding := marked_encoding(data):
        return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def printable(text: str) -> str:
    """Escape what a terminal would obey instead of show."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
