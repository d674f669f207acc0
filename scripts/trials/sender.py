"""Scans and overrides beside the job, until SIGTERM: `python -m trials.sender`.

It calls what `scan`, `block` and `pardon` call, since on HDFS each command would start a JVM.
"""

import logging
import random
import threading
import time
from pathlib import Path
from typing import Literal, cast

import click

from fraud_ip.cli.common import run, stop_on_signals, with_settings
from fraud_ip.enforce.decisions.overriding import record
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import open_storage
from fraud_ip.jobs.scan import scan
from fraud_ip.settings import Settings
from fraud_ip.tables.log.lease import current_holder
from fraud_ip.tables.overrides import Override
from trials.journal import Journal, override_of
from trials.traffic import Clock, Traffic

log = logging.getLogger("sender")
_LINES, _SECONDS_A_LINE = 200, 10
_LONGEST_PAUSE, _POLL_SECONDS = 6, 0.5


class _Unhurried(threading.Event):
    """A stop that never comes, and spaces out the polls of HDFS that wait on it, to save CPU."""

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(timeout and max(timeout, _POLL_SECONDS))


def _lines(number: int, now: float) -> list[bytes]:
    """A log's attackers are its own, so it is all one whose windows a scan uses."""
    traffic = Traffic(random.Random(number), [f"10.{number // 256}.{number % 256}"])
    return [traffic.line(now - n * _SECONDS_A_LINE, 0.3)[1] for n in range(_LINES, 0, -1)]


def _scan(settings: Settings, path: Path) -> None:
    """Again after each failure, as a person would. It waits for the job, so as to use the inbox."""
    while True:
        try:
            holder = current_holder(open_storage(settings.output_path, settings.spark))
            if holder and holder.is_job and holder.is_alive(time.time()):
                log.info("scanned %s: %s", path.name, scan(settings, [path], _Unhurried()))
                return
        except (FraudIpError, OSError) as error:
            log.warning("scan of %s: %s", path.name, error)
        time.sleep(1)


def _override(settings: Settings, journal: Journal, number: int) -> None:
    """Only once, since one that failed may have reached the inbox."""
    (client, action, reason), now = override_of(number), time.time()
    kind = cast(Literal["block", "pardon"], action)
    journal.note(number, "begun")
    try:
        record(settings, Override(client, kind, reason, "trial", now, now + 60), _Unhurried())
    except (FraudIpError, OSError) as error:
        log.warning("override %d: %s", number, error)
    else:
        journal.note(number, "accepted")
        log.info("sent override %d", number)


@click.command()
@click.argument("folder", type=Path)
@click.argument("started", type=float)
@with_settings
def sender(settings: Settings, folder: Path, started: float) -> None:
    stop, journal, clock = stop_on_signals(), Journal(folder), Clock(started)
    log.info("sending")
    for path in journal.logs()[-1:]:  # which a killed sender may have left at any step
        _scan(settings, path)
    while not stop.is_set():
        number = len(journal.logs())
        _scan(settings, journal.add_log(number, _lines(number, clock.now())))
        _override(settings, journal, number)
        stop.wait(random.uniform(0, _LONGEST_PAUSE))


if __name__ == "__main__":
    run(sender)
