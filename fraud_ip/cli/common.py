"""What every command shares: the settings options, logging, and errors without a stack trace."""

import functools
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import click

from fraud_ip.base import text
from fraud_ip.base.values import moment
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.jvm.install.spark_home import prefer_own_pyspark
from fraud_ip.settings import load_settings, redact

Command = Callable[..., None]
CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_USUAL_FILE = Path("streaming.properties")
#: One writes that file, and the other's made-up traffic must stay out of that file's tables.
_WITHOUT_USUAL_FILE = ("init", "demo")


def with_settings(command: Command) -> Command:
    """Add -c, --set, --list and --allow, and pass the command a `Settings` as first argument."""

    @click.option(
        "-c",
        "--config",
        metavar="FILE",
        help=f"The properties file.  [default: ./{_USUAL_FILE}, if it is there]",
    )
    @click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True, help="Override a setting.")
    @click.option(
        "--list",
        "block",
        metavar="FILE",
        multiple=True,
        help="Use this block list instead of the rules file's lists.",
    )
    @click.option(
        "--allow",
        metavar="FILE",
        multiple=True,
        help="Use this allow list instead of the rules file's.",
    )
    @functools.wraps(command)
    def configured(
        config: str | None,
        pairs: Sequence[str],
        block: Sequence[str],
        allow: Sequence[str],
        **options: Any,
    ) -> None:
        file = config or _usual_file()
        command(load_settings(file, dict(map(_split_pair, pairs)), block, allow), **options)

    return configured


def _usual_file() -> Path | None:
    """Settings can name code to run, so a stranger's file in a shared folder is not taken."""
    if click.get_current_context().command.name in _WITHOUT_USUAL_FILE or not _USUAL_FILE.is_file():
        return None
    if str(_USUAL_FILE.stat().st_uid) not in ("0", str(os.geteuid()), os.environ.get("SUDO_UID")):
        raise UsageError(f"./{_USUAL_FILE} is another user's; to use it, add -c {_USUAL_FILE}")
    logging.getLogger(__name__).info("using the settings in %s", _USUAL_FILE.absolute())
    return _USUAL_FILE


def _split_pair(pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE, not {pair!r}")
    return key.strip(), value


def moving_moment(value: str) -> Callable[[], datetime]:
    """The same for a command that goes on running, while `24h` keeps counting back from now."""
    moment(value)
    return lambda: moment(value)


def with_period(command: Command, kind: Callable[[str], Any] = moment) -> Command:
    """Add --since and --until."""
    since = click.option(
        "--since", type=kind, metavar="TIME", help="From this UTC time, or 7d ago."
    )
    until = click.option(
        "--until", type=kind, metavar="TIME", help="Up to but not including this time."
    )
    return since(until(command))


def with_moving_period(command: Command) -> Command:
    return with_period(command, moving_moment)


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C and SIGTERM set. A second Ctrl-C ends the process, which is safe too."""
    stop = threading.Event()

    def request(number: int, _: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Not set here: the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, request)
    signal.signal(signal.SIGTERM, request)
    return stop


def _safe(message: str) -> str:
    return "\n".join(map(text.printable, redact(message).split("\n")))


class _SafeFormatter(logging.Formatter):
    """Log lines in UTC, with secrets masked and control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return _safe(f"{stamp} {record.levelname} {super().format(record)}")


def _configure_logging(debug: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    for library in ("botocore", "kafka", "py4j", "thriftpy2"):  # their failures are raised too
        logging.getLogger(library).setLevel(logging.INFO if debug else logging.CRITICAL + 1)


def run(command: click.Command, args: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit. FRAUD_IP_DEBUG=1 shows the stack trace of an expected error too."""
    debug = bool(os.environ.get("FRAUD_IP_DEBUG"))
    _configure_logging(debug)
    prefer_own_pyspark()
    try:
        command.main(args)
    except (FraudIpError, OSError) as error:
        if debug:
            logging.exception("failed")
        click.echo(f"error: {_safe(str(error))}", err=True)
        sys.exit(error.exit_code if isinstance(error, FraudIpError) else 1)
    except Exception:
        logging.exception("unexpected error")
        sys.exit(1)
