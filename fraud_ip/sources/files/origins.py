"""Where in which file a line lies, as the producer says in a Kafka header (version 1).

The header is a record's first, and its value is the `FIELDS`, big-endian. One of another version is
ignored. `fraud_ip.sources.kafka.repeats` reads them.
"""

import struct

from fraud_ip.sources.files.identity import HEAD_BYTES, KEY_LENGTH

HEADER, VERSION = "fraud-ip", 1
#: With their types, as `struct` names them.
FIELDS = {
    "version": "B",
    # Random, and new whenever the producer may send a line again.
    "reading": "I",
    # Whether the producer saw the file begin, so that no other can have sent these lines.
    "is_witnessed": "B",
    # The file's `Fingerprint.key`, and its `head_number`.
    "key": "Q",
    "head": "Q",
    # The line's number, and its byte offset and length with its ending.
    "line": "q",
    "start": "q",
    "length": "I",
    # The CRC-32 of all that comes before the line, and of that and the line.
    "start_crc": "I",
    "end_crc": "I",
}
pack = struct.Struct(">" + "".join(FIELDS.values())).pack


def head_number(digest: str, size: int) -> int:
    """The digest of a file's head as a number, or 0 while the file is shorter than a head."""
    return int(digest[:KEY_LENGTH], 16) if size >= HEAD_BYTES else 0


def key_text(key: int) -> str:
    return f"{key:0{KEY_LENGTH}x}"
