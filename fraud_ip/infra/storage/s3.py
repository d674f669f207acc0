"""Storage in an S3 bucket, with no JVM. It can be sent to Spark's workers.

`create` is a put with `If-None-Match`. There is no rename, so a move copies and then deletes, and
can be done twice. A folder is a prefix, or an empty object whose key ends in a slash. Each file is
one put and one copy, which S3 allows up to 5 GB; compaction's are of about 128 MB.
"""

import contextlib
import errno
import itertools
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from fraud_ip.base.retry import retrying
from fraud_ip.errors import UsageError
from fraud_ip.infra.aws import CONNECTIONS, Access
from fraud_ip.infra.storage.base import Entries, Entry, Storage

KEYS_A_REQUEST = 1000  # S3's limit for a listing's page, and for a deletion
_ERROR_NUMBERS = {
    "NoSuchKey": errno.ENOENT,
    "NoSuchBucket": errno.ENXIO,
    "AccessDenied": errno.EACCES,
    "XMinioAdminBucketQuotaExceeded": errno.EDQUOT,
    403: errno.EACCES,
    404: errno.ENOENT,
    409: errno.EAGAIN,  # another request for the same key is under way
    412: errno.EEXIST,
    416: errno.ERANGE,
    507: errno.ENOSPC,
}
_despite_conflicts = retrying((BlockingIOError, FileNotFoundError), (0.1, 0.5, 1), tries=8)
_despite_breaks = retrying(ConnectionAbortedError, tries=3)


class S3Storage(Storage):
    is_bucket = True

    def __init__(self, location: str, access: Access) -> None:
        self._location, self._access = location, access
        self._bucket, *folders = location.partition("://")[2].split("/")
        self._root = "".join(f"{folder}/" for folder in folders if folder)
        if not self._bucket or {".", ".."} & {*folders} or any(c in self._bucket for c in ":@"):
            raise UsageError(
                "an S3 location is s3://bucket/prefix; set AWS_ENDPOINT_URL for a server of your"
                " own, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for its keys"
            )
        self._client = access.client()

    def __reduce__(self) -> tuple[Any, ...]:
        return S3Storage, (self._location, self._access.resolved())

    def url(self, path: str = "") -> str:
        return f"s3a://{self._bucket}/{self._root}{path}".rstrip("/")

    def stat(self, path: str) -> Entry | None:
        name = posixpath.basename(path)
        if found := self._head(path):
            return _file(name, found["ContentLength"], found)
        is_there = self._page(path, MaxKeys=1).get("Contents") or not self._prefix(path)
        return Entry(name, True, 0, 0) if is_there else None

    def is_file(self, path: str) -> bool:
        return bool(self._head(path))

    def list(self, folder: str) -> Entries:
        start, entries = len(self._prefix(folder)), []
        for page in self._pages(folder, Delimiter="/"):
            inner = (each["Prefix"][start:-1] for each in page.get("CommonPrefixes", ()))
            entries += [Entry(name, True, 0, 0) for name in inner]
            entries += [_file(o["Key"][start:], o["Size"], o) for o in page.get("Contents", ())]
        return sorted((each for each in entries if each.name), key=lambda entry: entry.name)

    def walk(self, folder: str) -> Iterator[tuple[str, Entry]]:
        objects = (each for page in self._pages(folder) for each in page.get("Contents", ()))
        return map(self._placed, objects)

    def list_all(self, folders: Collection[str]) -> dict[str, Entries]:
        """A request has a thousand keys of as many folders. Here a folder has a time too."""
        found: dict[str, dict[str, Entry]] = {folder: {} for folder in folders}
        ordered = sorted(f"{folder}/" for folder in folders)
        for _, own in itertools.groupby(ordered, lambda folder: folder.partition("/")[0]):
            for folder, path, entry in self._below([*own]):
                name, is_deeper, _ = path[len(folder) :].partition("/")
                entries = found[folder[:-1]]
                if name and (name not in entries or entries[name].modified < entry.modified):
                    entries[name] = Entry(name, True, 0, entry.modified) if is_deeper else entry
        return {folder: [own[name] for name in sorted(own)] for folder, own in found.items()}

    def read(self, path: str) -> bytes:
        return self._get(path)[0]

    def read_range(self, path: str, start: int, stop: int, version: str = "") -> bytes:
        """FileExistsError if the file is no longer that `version`."""
        condition = {"IfMatch": version} if version else {}
        return self._get(path, Range=f"bytes={start}-{stop - 1}", **condition)[0]

    def read_end(self, path: str, most: int) -> tuple[bytes, int]:
        """A file's last bytes, and its size."""
        try:
            data, answer = self._get(path, Range=f"bytes=-{most}")
        except OSError as error:
            if error.errno != errno.ERANGE:
                raise
            return b"", 0
        return data, int(answer.get("ContentRange", "").rpartition("/")[2] or len(data))

    def write(self, path: str, data: bytes) -> None:
        self._ask("put_object", path, Key=self._root + path, Body=data)

    def create(self, path: str, data: bytes) -> None:
        """A put whose reply was lost may have landed, and then its repeat is refused."""
        for attempt in _despite_conflicts.copy():
            with attempt:
                try:
                    self._ask("put_object", path, Key=self._root + path, Body=data, IfNoneMatch="*")
                except FileExistsError as error:
                    is_repeat = attempt.retry_state.attempt_number > 1 or _was_retried(error)
                    if not is_repeat or self.read(path) != data:
                        raise

    def move(self, source: str, target: str) -> None:
        if self.is_file(target) and self.is_file(source):
            raise FileExistsError(errno.EEXIST, "File exists", self.url(target))
        if any(self.move_all([(source, target)])):
            raise FileNotFoundError(errno.ENOENT, "No such file", self.url(source))

    def move_all(self, moves: Sequence[tuple[str, str]]) -> Iterator[str]:
        """No source goes before every copy is made. A target that is there is written again."""
        with ThreadPoolExecutor(CONNECTIONS, "copy") as threads:
            are_made = [*threads.map(lambda move: self._copy(*move), moves)]
        self.remove_all([source for source, _ in itertools.compress(moves, are_made)])
        return (move[1] for move, is_made in zip(moves, are_made, strict=True) if not is_made)

    def delete(self, path: str) -> None:
        keys = [each["Key"] for page in self._pages(path) for each in page.get("Contents", ())]
        self._delete(path, keys or [self._root + path])

    def remove(self, path: str) -> None:
        """A folder that holds anything needs no object of its own."""
        self._delete(path, {(self._root + path).rstrip("/"), self._prefix(path)} - {""})

    def remove_all(self, files: Iterable[str]) -> None:
        self._delete("", (self._root + path for path in files))

    def make_folder(self, path: str) -> None:
        self.write(f"{path}/", b"")

    def _prefix(self, folder: str) -> str:
        return f"{self._root}{folder}/" if folder else self._root

    def _head(self, path: str) -> Any:
        with contextlib.suppress(FileNotFoundError):
            return path and self._ask("head_object", path, Key=self._root + path)

    def _get(self, path: str, **options: str) -> tuple[bytes, Any]:
        def get() -> tuple[bytes, Any]:
            answer = self._ask("get_object", path, Key=self._root + path, **options)
            try:
                return answer["Body"].read(), answer
            except BotoCoreError as error:  # botocore tries again only until the headers have come
                raise ConnectionAbortedError(
                    errno.ECONNABORTED, str(error), self.url(path)
                ) from None

        return _despite_breaks.copy()(get)

    def _copy(self, source: str, target: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            origin = {"Bucket": self._bucket, "Key": self._root + source}
            self._ask("copy_object", target, Key=self._root + target, CopySource=origin)
            return True
        return False

    def _delete(self, path: str, keys: Iterable[str]) -> None:
        left = iter(keys)
        while some := [{"Key": key} for key in itertools.islice(left, KEYS_A_REQUEST)]:
            answer = self._ask("delete_objects", path, Delete={"Objects": some, "Quiet": True})
            for failure in answer.get("Errors", ()):
                if failure["Code"] != "NoSuchKey":
                    number = _ERROR_NUMBERS.get(failure["Code"], errno.EIO)
                    url = self.url(failure["Key"][len(self._root) :])
                    raise OSError(number, failure.get("Message") or failure["Code"], url)

    def _page(self, folder: str, **options: object) -> Any:
        given = {"Prefix": self._prefix(folder), "MaxKeys": KEYS_A_REQUEST} | options
        return self._ask("list_objects_v2", folder, **given)

    def _pages(self, folder: str, **options: str) -> Iterator[Any]:
        yield (page := self._page(folder, **options))
        while page["IsTruncated"]:
            token = page["NextContinuationToken"]
            yield (page := self._page(folder, **options, ContinuationToken=token))

    def _below(self, folders: Sequence[str]) -> Iterator[tuple[str, str, Entry]]:
        """Each key that has one of some sorted prefixes. It leaps over what lies between."""
        left, last, shared = [*reversed(folders)], "", posixpath.commonprefix([*folders])
        while left:
            after = self._root + max(last, left[-1][:-1])
            start = {"StartAfter": after} if after.startswith(self._root + shared) else {}
            page = self._page(shared, Prefix=self._root + shared, **start)
            for each in page.get("Contents", ()):
                last = each["Key"][len(self._root) :]
                while left and last > left[-1] and not last.startswith(left[-1]):
                    left.pop()
                if left and last.startswith(left[-1]):
                    yield left[-1], last, _file(posixpath.basename(last), each["Size"], each)
            if not page["IsTruncated"]:
                return

    def _placed(self, found: Any) -> tuple[str, Entry]:
        path = found["Key"][len(self._root) :]
        name = posixpath.basename(own := path.rstrip("/"))
        return own, _file(name, found["Size"], found) if own == path else Entry(name, True, 0, 0)

    def _ask(self, operation: str, path: str, **parameters: object) -> Any:
        try:
            return getattr(self._client, operation)(Bucket=self._bucket, **parameters)
        except ClientError as error:
            failure, status = error.response["Error"], error.response["ResponseMetadata"]
            code = failure.get("Code")
            number = _ERROR_NUMBERS.get(code) or _ERROR_NUMBERS.get(status["HTTPStatusCode"])
            why = f"{failure.get('Message') or 'refused'} ({code})"
            raise OSError(number or errno.EIO, why, self.url(path)) from error
        except BotoCoreError as error:
            raise OSError(errno.EIO, " ".join(str(error).split()), self.url(path)) from error


def _file(name: str, size: int, found: Any) -> Entry:
    """A listing has milliseconds, and a header has none."""
    return Entry(name, False, size, int(found["LastModified"].timestamp()), found["ETag"])


def _was_retried(error: OSError) -> bool:
    cause: Any = error.__cause__
    return bool(cause.response["ResponseMetadata"].get("RetryAttempts"))
