"""Becoming the writer of the configured output path."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import Storage, open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.log import reserve
from fraud_ip.tables.log.lease import Lease
from fraud_ip.tables.log.sweep import sweep
from fraud_ip.tables.log.writer import Registry, Writer


@contextlib.contextmanager
def open_writer(
    settings: Settings,
    command: str,
    stop: threading.Event,
    status: Callable[[], Mapping[str, Any]] = dict,
) -> Iterator[Writer]:
    """Hold the lease and give a recovered writer. `fraud-ip stop` sets `stop`.

    Files that were never committed go at the start, and this writer's own at the end.
    """
    storage = open_storage(settings.output_path, settings.spark)
    if storage.is_bucket:
        check_conditional_puts(storage)
    with Lease(storage, command, stop, status):
        registry: Registry | None = None
        if settings.hive_metastore_uris:
            from fraud_ip.tables.catalog import Catalog  # only now is Spark needed

            registry = Catalog(settings, storage)
        writer = Writer(storage, registry)
        writer.recover()
        sweep(writer)
        with contextlib.suppress(OSError):  # so that it is this user's, whoever first sends to it
            storage.make_folder(layout.INBOX)
        try:
            yield writer
        finally:
            with contextlib.suppress(OSError, FraudIpError):  # then the next writer sweeps
                writer.discard_staging()
    with contextlib.suppress(OSError):  # if there is room for it again
        reserve.keep(storage)


def check_conditional_puts(storage: Storage) -> None:
    """Some stores that speak S3 take the condition, and overwrite all the same."""
    storage.create(probe := f"{layout.WRITER}/.probe-{layout.tag()}", b"first")
    try:
        storage.create(probe, b"second")
    except FileExistsError:
        return
    finally:
        storage.remove_all([probe])
    raise UsageError(
        f"the store of {storage.url()} ignores If-None-Match, so two writers could both commit;"
        " upgrade it, or choose another output.path"
    )
