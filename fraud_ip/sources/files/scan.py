"""What one scan keeps from its first file to its last, wherever they are read."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fraud_ip.errors import FraudIpError
from fraud_ip.parsing.parser import LogParser
from fraud_ip.sources import End
from fraud_ip.sources.files.content.last_line import Ending
from fraud_ip.sources.files.identity import Known
from fraud_ip.sources.files.inputs import Input
from fraud_ip.sources.files.last_lines import say_left
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import FilePosition, State
from fraud_ip.tables.log.writer import Committer, Writer

#: Among the sources that have more to come, it stands for the files that are not yet open.
FILES_TO_COME = ("", 0)
Behind = Sequence[tuple[str, int]]


@dataclass
class Scan:
    writer: Committer
    parser: LogParser
    stop: threading.Event
    #: It hears how many bytes of a file are read.
    progress: Callable[[Input, int], None] = lambda file, size: None
    #: It hears of each half-written line that is left for a later scan.
    left_line: Callable[[], None] = lambda: None
    #: Why some files could not be read to their ends. They hold no other file back.
    failures: list[FraudIpError] = field(default_factory=list)
    #: Each local file's when it was first opened, so that another try reads no further.
    sizes: dict[tuple[int, int], int] = field(default_factory=dict)
    is_live: bool = False

    def __post_init__(self) -> None:
        self.is_beside_the_job = not isinstance(self.writer, Writer)
        self.known = Known(self.writer.state.files)
        self.started = time.time_ns() // 1000

    def received_at(self) -> int:
        """For the next batch. Counts that live lines share go by the present time."""
        return time.time_ns() // 1000 if self.is_live or self.is_beside_the_job else self.started

    def leave(self, name: str, ending: Ending) -> None:
        say_left(name, ending)
        self.left_line()


def end_at(positions: Mapping[str, FilePosition], behind: Behind, state: State) -> End:
    return End(replace(state, files=layered.updated(state.files, positions)), behind)


def stopped_in(file: Input) -> FraudIpError:
    return FraudIpError(f"stopped in {file}; scan it again to go on from there")
