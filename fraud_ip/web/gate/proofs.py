"""Puzzles, and the passes that solving them earns. Each is signed for one address, and expires.

A puzzle has several parts, so that its time varies little. Part n is solved by a number for which
the SHA-256 of the puzzle's signature, n and that number, each number as four big-endian bytes,
starts with `BITS` zeros. challenge.js does that.
"""

import hashlib
import hmac
import secrets
import struct
import time
from collections.abc import Sequence

PARTS, BITS = 32, 16
_SECONDS_TO_SOLVE = 300


class Proofs:
    def __init__(self, key: str, seconds: float) -> None:
        self._key, self.seconds = key.encode(), seconds
        #: New in each process, since only this one knows which puzzles are spent.
        self._puzzle_key = secrets.token_bytes(32)
        self._spent: dict[str, float] = {}

    def puzzle(self, client: str) -> str:
        return _signed(self._puzzle_key, client, _SECONDS_TO_SOLVE)

    def redeem(self, client: str, puzzle: str, numbers: Sequence[int]) -> str | None:
        """A pass, the first time that a client shows the solution of its own puzzle."""
        if not _is_good(self._puzzle_key, client, puzzle) or puzzle in self._spent:
            return None
        if len(numbers) != PARTS or not all(solves(puzzle, *part) for part in enumerate(numbers)):
            return None
        now = time.time()
        while self._spent and self._spent[oldest := next(iter(self._spent))] < now:
            del self._spent[oldest]
        self._spent[puzzle] = now + _SECONDS_TO_SOLVE + 1
        return _signed(self._key, client, self.seconds)

    def is_pass(self, client: str, text: str) -> bool:
        return _is_good(self._key, client, text)


def solves(puzzle: str, part: int, number: int) -> bool:
    message = bytes.fromhex(puzzle[-64:]) + struct.pack(">II", part, number % 2**32)
    return int.from_bytes(hashlib.sha256(message).digest()[:4], "big") >> 32 - BITS == 0


def _signed(key: bytes, client: str, seconds: float) -> str:
    claim = f"{round(time.time() + seconds)}.{secrets.token_hex(8)}"
    return f"{claim}.{_signature(key, client, claim)}"


def _is_good(key: bytes, client: str, text: str) -> bool:
    claim, _, signature = text.rpartition(".")
    is_ours = text.isascii() and hmac.compare_digest(signature, _signature(key, client, claim))
    return is_ours and time.time() < int(claim.partition(".")[0])


def _signature(key: bytes, client: str, claim: str) -> str:
    return hmac.digest(key, f"{client} {claim}".encode(), "sha256").hex()
