"""From a list's bytes to its text in UTF-8, with `\\n` ending every line.

The text stays in bytes: one emoji would make a whole `str` four times as large.
"""

import contextlib
import gzip
import io
import re
import zlib

from fraud_ip.base import text
from fraud_ip.errors import UsageError
from fraud_ip.lists import limits

_CHARACTERS_AT_ONCE = 2**20
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"PK\x03\x04": "is a zip archive or a workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "is a workbook; save it as CSV",
    b"BZh9": "is compressed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "is compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it, or use gzip",
    b"7z\xbc\xaf": "is a 7z archive; unpack it",
    b"{\\rtf": "is rich text; save it as plain text",
    b"%PDF": "is a PDF; save it as plain text",
}
_MARKUP = re.compile(rb"\s*<[!?A-Za-z]")


def unpack(data: bytes, source: str) -> bytes:
    """The text of a plain or gzipped list, or UsageError for what is plainly no list."""
    for _ in range(2):  # a server may compress a .gz file once more
        if data.startswith(_GZIP):
            data = _gunzip(data, source)
    for signature, problem in _NOT_TEXT.items():
        if data.startswith(signature):
            raise UsageError(f"{source} {problem}")
    content = data if data.isascii() and b"\r" not in data else _as_utf8(data, source)
    if b"\0" in content:
        raise UsageError(f"{source} is not plain text; save it as UTF-8")
    if _MARKUP.match(content):
        raise UsageError(f"{source} is a web page or XML, not a list; is it an error page?")
    return content


def _as_utf8(data: bytes, source: str) -> bytes:
    """As `text.decode` reads it, but a block at a time."""
    if encoding := text.marked_encoding(data):
        return _recode(data, encoding, "replace", source)
    with contextlib.suppress(UnicodeDecodeError):
        return _recode(data, "utf-8", "strict", source)
    return _recode(data, "cp1252", "replace", source)


def _recode(data: bytes, encoding: str, errors: str, source: str) -> bytes:
    recoded = io.BytesIO()
    with io.TextIOWrapper(io.BytesIO(data), encoding, errors) as stream:
        while block := stream.read(_CHARACTERS_AT_ONCE):
            recoded.write(block.encode())
            limits.check_size(recoded.tell(), source)
    return recoded.getvalue()


def _gunzip(data: bytes, source: str) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            while block := stream.read(2**22):
                unpacked.write(block)
                limits.check_size(unpacked.tell(), source)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{source} is a damaged gzip file ({error}); fetch it again") from None
    return unpacked.getvalue()
