"""Storage on HDFS, through Hadoop's file system API in Spark's JVM."""

import contextlib
import errno
import posixpath
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.storage.base import Entry, Storage, despite_removal

# Hadoop waits a quarter of an hour for a host that does not answer; the job has its own retries.
_DEFAULTS = {
    "spark.hadoop.ipc.client.connect.timeout": "8000",
    "spark.hadoop.ipc.client.connect.max.retries.on.timeouts": "1",
    "spark.hadoop.ipc.client.connect.max.retries": "1",
    "spark.hadoop.ipc.client.rpc-timeout.ms": "60000",
}
_ERROR_NUMBERS = {
    "FileNotFoundException": errno.ENOENT,
    "FileAlreadyExistsException": errno.EEXIST,
    "AccessControlException": errno.EACCES,
    "PathIsNotEmptyDirectoryException": errno.ENOTEMPTY,
    "DSQuotaExceededException": errno.EDQUOT,
    "NSQuotaExceededException": errno.EDQUOT,
}
# No name has a slash, so none can start a status. Of two like fields, the first is a name.
_STATUS_START = re.compile(r"\{path=(?=[\w.+-]+:/)")
_STATUS = re.compile(
    r"(?s)(?P<path>.*); isDirectory=(?P<is_dir>true|false)(?:; length=(?P<size>\d+))?"
    r".*?; modification_time=(?P<time>\d+);"
)
_INLINE_BYTES = 256 * 1024  # Py4J passes bytes slowly, so larger files go by a local copy


def hadoop_configuration(spark_options: Mapping[str, str]) -> Any:
    java = gateway.jvm(spark_options)
    conf = java.org.apache.spark.SparkConf()
    for key, value in _DEFAULTS.items():
        conf.setIfMissing(key, value)
    for key, value in spark_options.items():
        conf.set(key, value)
    return java.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(conf)


class HadoopStorage(Storage):
    def __init__(self, root: str, spark_options: Mapping[str, str]) -> None:
        java, hadoop_conf = gateway.jvm(spark_options), hadoop_configuration(spark_options)
        package = java.org.apache.hadoop.fs
        self._new_path = package.Path
        self._new_file = java.java.io.File
        self._as_text = java.org.apache.commons.lang3.ArrayUtils.toString
        # FileSystem's own copies need the checksummed local file system, which Spark may lack.
        self._copy, self._conf = package.FileUtil.copy, hadoop_conf
        self._root = root
        with self._errors(""):
            self._fs = package.Path(root).getFileSystem(hadoop_conf)
            self._root = str(self._fs.makeQualified(package.Path(root)).toString()).rstrip("/")
            # FileSystem.rename answers any failure with `false`; FileContext.rename says why.
            self._context = package.FileContext.getFileContext(self._fs.getUri(), hadoop_conf)
        rename = getattr(package, "Options$Rename")
        self._keep = gateway.java_array(rename, [rename.NONE])
        self._overwrite = gateway.java_array(rename, [rename.OVERWRITE])

    def url(self, path: str = "") -> str:
        return posixpath.join(self._root, path).rstrip("/")

    def stat(self, path: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError), self._errors(path):
            return _entry(self._fs.getFileStatus(self._path(path)))
        return None

    def list(self, folder: str) -> list[Entry]:
        with contextlib.suppress(FileNotFoundError), self._errors(folder):
            statuses = self._fs.listStatus(self._path(folder))
            entries = _described(self._as_text(statuses))
            if len(entries) != len(statuses):  # not every file system writes them as HDFS does
                entries = [_entry(status) for status in statuses]
            return sorted(entries, key=lambda entry: entry.name)
        return []

    def read(self, path: str) -> bytes:
        with self._errors(path), tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "copy")
            self._copy(self._fs, self._path(path), self._new_file(str(copy)), False, self._conf)
            return copy.read_bytes()

    def write(self, path: str, data: bytes) -> None:
        self._put(path, data, self._overwrite)

    def create(self, path: str, data: bytes) -> None:
        self._put(path, data, self._keep)

    def move(self, source: str, target: str) -> None:
        with self._errors(source):
            self._fs.getFileStatus(self._path(source))

        def make_and_fill() -> None:
            self.make_folder(posixpath.dirname(target))
            with self._errors(target):
                self._context.rename(self._path(source), self._path(target), self._keep)

        despite_removal(make_and_fill)

    def delete(self, path: str) -> None:
        with self._errors(path):
            if not self._fs.delete(self._path(path), True) and self._fs.exists(self._path(path)):
                raise OSError(f"{self.url(path)}: could not be deleted")

    def remove(self, path: str) -> None:
        try:
            with self._errors(path):
                self._fs.delete(self._path(path), False)  # false only if there is nothing
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise

    def make_folder(self, path: str) -> None:
        with self._errors(path):
            if not self._fs.mkdirs(self._path(path)):
                raise OSError(f"{self.url(path)}: could not be made")

    def _put(self, path: str, data: bytes, rename_options: Any) -> None:
        folder, name = posixpath.split(path)
        draft = posixpath.join(folder, f".{name}.{uuid.uuid4().hex}.tmp")
        try:
            with self._errors(path):
                self._upload(self._path(draft), data)
                self._context.rename(self._path(draft), self._path(path), rename_options)
        except OSError:
            with contextlib.suppress(OSError):
                self.delete(draft)
            raise

    def _upload(self, target: Any, data: bytes) -> None:
        if len(data) > _INLINE_BYTES:
            with tempfile.NamedTemporaryFile() as copy:
                copy.write(data)
                copy.flush()
                self._copy(self._new_file(copy.name), self._fs, target, False, self._conf)
            return
        stream = self._fs.create(target, False)
        try:
            stream.write(data)
            stream.hsync()
        finally:
            stream.close()

    def _path(self, path: str) -> Any:
        return self._new_path(self.url(path) + "/")

    @contextlib.contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except gateway.JVM_ERRORS as error:
            if isinstance(error, Py4JError) and not gateway.is_alive():
                raise FraudIpError("Spark's JVM has ended") from error
            thrown = getattr(error, "java_exception", None)
            kind = "" if thrown is None else thrown.getClass().getSimpleName()
            number = _ERROR_NUMBERS.get(kind, errno.EIO)
            raise OSError(number, gateway.root_cause(error), self.url(path)) from error


def _entry(status: Any) -> Entry:
    name, modified = status.getPath().getName(), status.getModificationTime() / 1000
    return Entry(name, status.isDirectory(), status.getLen(), modified)


def _described(statuses: str) -> list[Entry]:
    """From `FileStatus.toString`, since `_entry` takes eight calls into the JVM for each file."""
    entries = []
    for found in filter(None, map(_STATUS.match, _STATUS_START.split(statuses)[1:])):
        name, is_dir = posixpath.basename(found["path"]), found["is_dir"] == "true"
        entries.append(Entry(name, is_dir, int(found["size"] or 0), int(found["time"]) / 1000))
    return entries
