"""`fraud-ip run`."""

import contextlib
import gc
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraud_ip.base.pacer import Pacer
from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.cli.startup import keep_one_heap, start_quickly
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage.out_file import OutFile
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.jobs.progress import Progress

log = logging.getLogger(__name__)

#: The loop wakes the others at once. They look by themselves only for expiries and changed lists.
_POLL_SECONDS, _RELOAD_SECONDS = 3, 0.5


@click.command("run")
@click.argument("logs", metavar="[LOG...]", nargs=-1)
@with_settings
def command(settings: Settings, logs: tuple[str, ...]) -> None:
    """Follow logs, block their attackers and serve the console, until Ctrl-C.

    A LOG is a live log's path, or a glob in quotes, which also takes files that appear later. The
    default is log.files. It keeps export.file current, and needs neither Kafka nor Java.
    """
    stop, thresholds = stop_on_signals(), gc.get_threshold()
    keep_one_heap()
    start_quickly(settings)
    from fraud_ip.enforce.export.selection import Criteria
    from fraud_ip.jobs.progress import Progress
    from fraud_ip.jobs.run import open_run
    from fraud_ip.web.server import listen, serving

    patterns = _patterns([os.path.abspath(name) for name in logs] or settings.log_files)  # noqa: PTH100
    if settings.export_run and not settings.export_file:
        raise UsageError("export.run has no effect without export.file; set that too")
    file = OutFile(Path(settings.export_file)) if settings.export_file else None
    if not (file or settings.gate_port is not None):
        log.warning("neither export.file nor gate.port is set, so only bouncers can enforce blocks")
    progress = Progress(log_every=60)
    console, export = (Pacer(threading.Event(), _POLL_SECONDS) for _ in range(2))
    with (
        open_run(settings, patterns, stop, progress) as follow,
        listen(settings) as listener,
        serving(settings, Criteria(), listener, stop, console),
        _exporting(settings, file, export, stop, progress) if file else contextlib.nullcontext(),
    ):
        gc.freeze()
        gc.set_threshold(*thresholds)
        follow([export, console])


def _patterns(names: Sequence[str]) -> list[str]:
    """Without the rotated files that a shell may have put beside a live one."""
    from fraud_ip.sources.files.content.stream import open_file
    from fraud_ip.sources.files.followed import live_logs, without_rotated

    if not names:
        raise UsageError("name a LOG, or set log.files; `fraud-ip init` finds the usual ones")
    globs = [name for name in names if live_logs(name) != [Path(name)]]
    paths = without_rotated([Path(name) for name in names if name not in globs])
    if not (paths or globs):
        raise UsageError(f"{names[0]} is a rotated log; name the live one, or use `fraud-ip scan`")
    for path in paths:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise UsageError(f"{path} is not a regular file; have the server log to one")
        if path.exists() or not path.parent.is_dir():
            open_file(path).close()
    for pattern in globs:
        if not live_logs(pattern):
            log.warning("no log matches %s; waiting for one", pattern)
    return [*map(str, paths), *globs]


@contextlib.contextmanager
def _exporting(
    settings: Settings, file: OutFile, pacer: Pacer, stop: threading.Event, progress: "Progress"
) -> Iterator[None]:
    """On a thread of its own, whose failure ends the process."""
    from fraud_ip.enforce.export.selection import Criteria
    from fraud_ip.enforce.export.watch import Target, Watch
    from fraud_ip.rules.in_force import open_lookup

    target = Target(file, settings.export_format, settings.export_run, _RELOAD_SECONDS)
    with (
        contextlib.closing(open_lookup(settings)) as lookup,
        ThreadPoolExecutor(1, "export") as thread,
    ):
        watch = Watch(settings, lookup, Criteria(), target)
        progress.export_warning = lambda: watch.warning
        (running := thread.submit(watch.run, pacer)).add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            pacer.stop.set()
            pacer.wake()
        running.result()
