"""This machine's files as a source, each read to its end once. Small ones share a batch."""

import os
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.sources import Batch, Source
from fraud_ip.sources.files.blocks import Batcher, BlockReader, Blocks
from fraud_ip.sources.files.content.runs import Content
from fraud_ip.sources.files.content.stream import DamagedLogError, open_file
from fraud_ip.sources.files.content.view import FileView, RewrittenError
from fraud_ip.sources.files.scan import FILES_TO_COME, Behind, Scan, end_at, stopped_in


class LocalFiles(Source):
    kind = "scan"

    def __init__(self, scan: Scan, paths: Sequence[Path], behind: Behind = ()) -> None:
        self._scan, self._paths, self._behind = scan, paths, behind
        self._reader = BlockReader(scan, scan.leave)

    def batches(self) -> Generator[Batch, None, None]:
        yield from self._batches_of(self._paths[:-1], [FILES_TO_COME])
        yield from self._batches_of(self._paths[-1:], self._behind)
        yield Batch(None, partial(end_at, {}, self._behind))

    def _batches_of(self, paths: Sequence[Path], behind: Behind) -> Iterator[Batch]:
        blocks = (block for path in paths for block in self._readable(path))
        batcher = Batcher(self._scan, blocks, lambda _: behind)
        for batch in batcher.batches():
            if self._scan.stop.is_set() and batcher.following:
                raise stopped_in(batcher.following.path)
            yield batch

    def _readable(self, path: Path) -> Blocks:
        """The new lines. Damage is noted, and reported when the scan ends."""
        if self._scan.stop.is_set():
            yield None  # so that the batch ends, and keeps what has been read
        try:
            with open_file(path) as file:  # opened once, since the name may be rotated meanwhile
                if not file.seekable():
                    raise UsageError(
                        f"{path} is not a regular file; `fraud-ip-producer --ship` reads pipes"
                    )
                found = os.fstat(file.fileno())
                size = self._scan.sizes.setdefault((found.st_dev, found.st_ino), found.st_size)
                content = Content(FileView(file, size), str(path))
                yield from self._reader.blocks(self._reader.recognise(content), path)
        except RewrittenError:
            why = f"{path} was truncated during the scan; scan it again, with its rotated copy"
            self._scan.failures.append(DamagedLogError(why))
        except UnavailableError:  # no fault of the file's
            raise
        except FraudIpError as error:
            self._scan.failures.append(error)
