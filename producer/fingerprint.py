"""What a log is known by: the size of its leading hole, and the bytes that follow."""

from dataclasses import dataclass

from fraud_ip.logs.files import holes
from fraud_ip.logs.files.stream import LogStream

from .positions import Position, Positions, digest

#: The bytes at a log's start, and before a position, of which a digest is kept.
WINDOW = 4096


@dataclass(frozen=True)
class Fingerprint:
    hole: int
    head: bytes

    @classmethod
    def read(cls, reader: LogStream) -> "Fingerprint":
        return cls(reader.hole, reader.read(WINDOW))

    def first_line(self) -> str:
        return digest(holes.label(self.hole) + self.head.partition(b"\n")[0].removesuffix(b"\r"))

    def up_to(self, offset: int) -> str:
        return digest(holes.label(self.hole) + self.head[:offset])

    def among(self, positions: Positions) -> list[Position]:
        """The positions of the logs that start like this one, the furthest first."""
        return [at for at in positions.starting_with(self.first_line()) if self._fits(at)]

    def _fits(self, position: Position) -> bool:
        if self.hole and len(self.head) < min(position.offset, WINDOW):
            return True  # too short to compare, but no other generation has this hole and line
        return self.up_to(position.offset) == position.head


def window_before(reader: LogStream, offset: int) -> bytes:
    """The last bytes before an offset, fewer if the log ends sooner. The reader must be new."""
    size = min(offset, WINDOW)
    reader.skip(offset - size)
    return reader.read(size)
