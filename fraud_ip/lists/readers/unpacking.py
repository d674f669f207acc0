"""From a list's bytes to its text in UTF-8, with `\\n` ending every line.

The text stays in bytes: one emoji would make a whole `str` four times as large.
"""

import io
import re

from fraud_ip.base import compression, text
from fraud_ip.errors import UsageError
from fraud_ip.lists import limits

_CHARACTERS_AT_ONCE = 2**20
_NOT_TEXT = {
    b"PK\x03\x04": "is a zip archive or a workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook; save it as CSV",
    b"7z\xbc\xaf": "is a 7z archive; unpack it",
    b"{\\rtf": "is rich text; save it as plain text",
    b"%PDF": "is a PDF; save it as plain text",
}
_MARKUP = re.compile(  # Apache's sections are none
    rb"\s*<(?!Require|Limit|Directory|Location|Files|If(?!rame)|VirtualHost|Proxy)[!?A-Z]",
    re.IGNORECASE,
)


def unpack(data: bytes, source: str) -> bytes:
    """The text of a plain or compressed list, or UsageError for what is plainly no list."""
    for _ in range(compression.MOST_LAYERS):
        if name := compression.format_of(data):
            try:
                data = limits.joined(compression.unpack(io.BytesIO(data), name, 2**22), source)
            except (OSError, EOFError) as error:
                raise UsageError(
                    f"{source} is a damaged {name} file ({error}); fetch it again"
                ) from None
    for signature, problem in _NOT_TEXT.items():
        if data.startswith(signature):
            raise UsageError(f"{source} {problem}")
    content = data
    if not data.isascii() or b"\r" in data or b"\0" in data:
        with text.open_text(data.removesuffix(b"\x1a")) as file:  # DOS ends a file so
            pieces = iter(lambda: file.read(_CHARACTERS_AT_ONCE).encode(), b"")
            content = limits.joined(pieces, source)
    if b"\0" in content:
        raise UsageError(f"{source} is not plain text; save it as UTF-8")
    if _MARKUP.match(content):
        raise UsageError(f"{source} is a web page or XML, not a list; is it an error page?")
    return content
