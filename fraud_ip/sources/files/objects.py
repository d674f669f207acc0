"""Logs in a bucket as a source, read on this machine. A batch is the blocks of many objects.

An object that was read to its end is noted with its ETag, and so is not fetched again. Its lines
are known by their content too, as any file's are.
"""

import io
import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.runners import Batches, Given
from fraud_ip.sources import Batch, End, Source
from fraud_ip.sources.files.blocks import Batcher, BlockReader, Blocks
from fraud_ip.sources.files.content.runs import Content
from fraud_ip.sources.files.identity import digest
from fraud_ip.sources.files.inputs import BucketObject
from fraud_ip.sources.files.scan import FILES_TO_COME, Behind, Scan, end_at, stopped_in
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import State

RANGE_BYTES = 8 * 2**20
#: A request takes tens of milliseconds, so the starts of the next few objects are fetched early.
_AHEAD = 8


class BucketObjects(Source):
    kind = "scan"

    def __init__(self, scan: Scan, objects: Sequence[BucketObject], behind: Behind = ()) -> None:
        read = scan.writer.state.objects
        self._new = [each for each in objects if read.get(digest_of(each)) != each.version]
        self._scan, self._behind = scan, behind
        self._reader = BlockReader(scan, scan.leave)
        self._finished: dict[str, str] = {}

    def batches(self) -> Generator[Batch, None, None]:
        with ThreadPoolExecutor(_AHEAD, "fetch") as threads:
            batcher = Batcher(self._scan, self._blocks(threads), self._behind_if)
            for batch in batcher.batches():
                if self._scan.stop.is_set() and batcher.following:
                    raise stopped_in(batcher.following.path)
                yield Batch(batch.splits, partial(self._end, batch))
        last = Batch(None, partial(end_at, {}, self._behind))
        yield Batch(Given[Batches]([]), partial(self._end, last)) if self._finished else last

    def _behind_if(self, has_more: bool) -> Behind:
        return [FILES_TO_COME] if has_more else self._behind

    def _end(self, batch: Batch, state: State) -> End:
        end = batch.end(state)  # which looks for the next block, and so may finish objects
        finished, self._finished = self._finished, {}
        objects = layered.updated(end.state.objects, finished)
        return end._replace(state=replace(end.state, objects=objects))

    def _blocks(self, threads: ThreadPoolExecutor) -> Blocks:
        """Damage is noted, and reported when the scan ends."""
        for view in self._views(threads):
            if self._scan.stop.is_set():
                raise stopped_in(view.object)
            try:
                content = Content(view, str(view.object))
                content.has_ended = True
                recognition = self._reader.recognise(content)
                yield from self._reader.blocks(recognition, view.object, may_be_trimmed=False)
                self._finished[digest_of(view.object)] = view.object.version
            except UnavailableError:  # no fault of the object's
                raise
            except FraudIpError as error:
                self._scan.failures.append(error)

    def _views(self, threads: ThreadPoolExecutor) -> Iterator["_View"]:
        ahead: deque[_View] = deque()
        for each in self._new:
            ahead.append(_View(each, threads.submit(_fetch, each, 0)))
            if len(ahead) > _AHEAD:
                yield ahead.popleft()
        yield from ahead


def digest_of(file: BucketObject) -> str:
    return digest(str(file).encode())


class _View:
    """An object's bytes. It keeps the first range, which is read many times, and the newest."""

    def __init__(self, file: BucketObject, first: Future[bytes]) -> None:
        self.object, self.size, self.modified = file, file.size, file.modified
        self._first, self._newest, self._offset = first, (0, b""), 0

    def read(self, size: int, /) -> bytes:
        number, start = divmod(self._offset, RANGE_BYTES)
        if number and number != self._newest[0]:
            self._newest = number, _fetch(self.object, number * RANGE_BYTES)
        data = (self._newest[1] if number else self._first.result())[start : start + size]
        self._offset += len(data)
        return data

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == os.SEEK_DATA:
            raise io.UnsupportedOperation
        self._offset = offset + (0, self._offset, self.size)[whence]
        return self._offset


def _fetch(file: BucketObject, start: int) -> bytes:
    if start >= file.size:
        return b""
    try:
        return file.bucket.read_range(file.key, start, start + RANGE_BYTES, file.version)
    except (FileExistsError, FileNotFoundError):
        raise FraudIpError(f"{file} was replaced during the scan; scan it again") from None
    except PermissionError as error:  # as for one in an archive
        raise FraudIpError(f"cannot read {file}: {error.strerror}") from None
    except OSError as error:
        raise UnavailableError(f"cannot read {file}: {error.strerror}") from None
