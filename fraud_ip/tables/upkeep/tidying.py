"""Merges the small files of an hour that is still open, in place and in one commit.

That is for tables with no metastore. Our own readers go by the commit log, and start again if a
file goes under them. The newest files stay, for those who follow the commit feed.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor, Future

import pyarrow as pa

from fraud_ip.errors import FraudIpError
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log.commit import Move
from fraud_ip.tables.log.commit_log import KEPT
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.upkeep.merging import Merge

log = logging.getLogger(__name__)

#: It looks after so many commits, for hours with so many files that are smaller than this.
COMMITS_A_ROUND, _LEAST_FILES, _SMALL_BYTES = 200, 8, 256 * 2**10
_MOST_FILES = 1000


class Tidier:
    def __init__(self, writer: Writer, background: Executor) -> None:
        self._writer, self._background = writer, background
        self._looked = writer.next_number, writer.clock()
        self._work: Future[list[tuple[Merge, pa.Buffer]]] | None = None

    def step(self) -> None:
        """Call it between batches, while compaction reads no files."""
        writer, (number, since) = self._writer, self._looked
        if self._work and self._work.done():
            work, self._work = self._work, None
            self._commit(work.result())
        elif not self._work and writer.next_number >= number + COMMITS_A_ROUND:
            self._looked = writer.next_number, writer.clock()
            hours = [hour for hour, at in writer.touched.items() if at >= since]
            self._work = self._background.submit(self._merged, hours, writer.next_number - KEPT)

    def _merged(self, hours: Sequence[Partition], before: int) -> list[tuple[Merge, pa.Buffer]]:
        storage, made = self._writer.storage, []
        for hour in hours:
            numbered = sorted(
                (layout.commit_of(file.name) or 0, file.name, file.size)
                for file in layout.data_files(storage, hour.home)
                if file.size < _SMALL_BYTES and layout.rows_in(file.name)
            )
            files = {
                f"{hour.home}/{name}": size
                for n, name, size in numbered[:_MOST_FILES]
                if n < before
            }
            if len(files) >= _LEAST_FILES:
                try:
                    made.append(
                        (merge := Merge(hour.table, files, hour.home), merge.content(storage.read))
                    )
                except (OSError, FraudIpError) as error:
                    log.warning("cannot merge the files of %s: %s", hour.home, error)
        return made

    def _commit(self, made: Sequence[tuple[Merge, pa.Buffer]]) -> None:
        """But for the hours that compaction or expiry has taken up meanwhile."""
        writer, storage, moves, deletes = self._writer, self._writer.storage, [], list[str]()
        for merge, data in made:
            is_home = merge.target not in writer.state.replacements
            if is_home and all(map(storage.stat, merge.sources)):
                name = layout.file_name("merged", layout.rows_in_all(merge.sources))
                storage.write(draft := f"{writer.new_staging()}/{name}", data.to_pybytes())
                moves.append(Move(draft, f"{merge.target}/{name}"))
                deletes += merge.sources
        if moves:
            writer.commit("merge", writer.state, moves=moves, deletes=deletes)
