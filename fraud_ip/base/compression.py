"""gzip, bzip2, xz and zstd, told by a file's first bytes and never by its name."""

import importlib
import re
import sys
import zlib
from collections.abc import Iterator
from typing import IO

#: What follows a compressed file's name.
SUFFIX = r"\.(?:gz|bz2|xz|zst)"
#: A file may be compressed again on its way, but not without end.
MOST_LAYERS = 3
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_FORMATS = {
    "gzip": ("gzip", rb"\x1f\x8b"),
    "bzip2": ("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": ("lzma", rb"\xfd7zXZ\x00"),
    "zstd": (_ZSTD, rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18"),  # the second is pzstd's
}


def format_of(head: bytes) -> str | None:
    return next((name for name, (_, magic) in _FORMATS.items() if re.match(magic, head)), None)


def unpack(file: IO[bytes], name: str, size: int) -> Iterator[bytes]:
    """The content in pieces of at most a size. EOFError if it is cut short, OSError if corrupt."""
    module = importlib.import_module(_FORMATS[name][0])  # some builds of Python lack bz2 or lzma
    corrupt = getattr(module, "LZMAError", None) or getattr(module, "ZstdError", zlib.error)
    try:
        with module.open(file) as content:
            while piece := content.read1(size):
                yield piece
    except corrupt as error:
        raise OSError(error) from None
