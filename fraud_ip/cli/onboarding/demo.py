"""`fraud-ip demo`."""

import contextlib
import html
import logging
import os
import shutil
import sys
import tempfile
import textwrap
import threading
import webbrowser
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fraud_ip.base import values
from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.cli.output import print_result, say
from fraud_ip.settings import Settings
from fraud_ip.tables import hql

if TYPE_CHECKING:
    from fraud_ip.query.engine import Engine

_SECONDS, _BROWSER_SECONDS, _WIDEST = 20, 60, 100
#: The report leaves out the days of logins that come before the wave of stuffing.
_WAVE = timedelta(minutes=10)
_DISPLAYS = {"DISPLAY", "WAYLAND_DISPLAY"}
#: The first so many rows of each, or the last.
_SHOWN = {"top-offenders": 5, "fraud-over-time": -2, "fraud-share": 1}


@click.command("demo")
@click.option(
    "--duration",
    type=values.duration,
    metavar="S",
    help="Seconds of traffic.  [default: 20, or with --serve until Ctrl-C]",
)
@click.option("--serve", is_flag=True, help="Open the console on the live traffic.")
@with_settings
def command(settings: Settings, duration: float | None, serve: bool) -> None:
    """Run Kafka, the producer and the job on this machine, then show who was caught and why.

    The tables go to ./fraud-ip-demo, unless output.path is set, and a report to
    ./fraud-ip-report.html.
    """
    stop = stop_on_signals()

    from fraud_ip.demo.run import demo_settings, run_demo
    from fraud_ip.query.engine import Result, open_engine
    from fraud_ip.reports.page import write_report
    from fraud_ip.tables.log.commit import Counts
    from fraud_ip.tables.period import Period

    scratch = tempfile.TemporaryDirectory(prefix="fraud-ip-")
    settings = demo_settings(settings, Path(click.get_current_context().with_resource(scratch)))
    if serve:
        _run_with_console(settings, duration, stop)
        _name_the_taken(open_engine(settings))
        click.echo(f"\ntables: {settings.output_path}")
        return
    started = datetime.now(timezone.utc)
    run_demo(settings, duration or _SECONDS, stop)
    engine = open_engine(settings)
    results = {name: engine.table(str(hql.named_query(name))) for name in _SHOWN}
    for name, rows in _SHOWN.items():
        click.echo(f"\n{name}")
        print_result(Result.of(results[name][:rows] if rows > 0 else results[name][rows:]), "table")
    say("", "offences", *_offence_lines(engine.table(str(hql.named_query("offences"))).to_pylist()))
    _name_the_taken(engine)
    (share,) = results["fraud-share"].to_pylist()
    report = Path("fraud-ip-report.html").absolute()
    write_report(settings, report, Period(started - _WAVE))
    click.echo(f"\ntables: {settings.output_path}\nreport: {report}")
    click.echo(Counts(share["records"], share["fraud_records"]))


def _name_the_taken(engine: "Engine") -> None:
    from fraud_ip.query.engine import Result

    say("", "incidents")
    for reason in engine.table(str(hql.named_query("incidents")))["reason"].to_pylist():
        say(*_wrapped(reason))
    say("", "accounts-at-risk")
    taken = engine.table(str(hql.named_query("accounts-at-risk")))
    print_result(Result.of(taken.select(["account", "client", "event_time"])), "table")


def _offence_lines(rules: list[dict[str, Any]]) -> Iterator[str]:
    """A reason is too long for a column, so it stands below its rule."""
    longest = max((len(row["rule"]) for row in rules), default=0)
    for row in rules:
        count = f"{row['offenders']:>4} offender{'s,' if row['offenders'] > 1 else ', '}"
        yield f"{row['rule']:{longest}}  {row['action']:9} {count} newest {row['newest']}"
        yield from _wrapped(row["reason"])


def _wrapped(reason: str) -> list[str]:
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    return textwrap.wrap(reason, width, initial_indent="    ", subsequent_indent="    ")


def _open_browser(link: str, stop: threading.Event) -> None:
    """Through a private file, since every user can read a browser's command line.

    It is in the working folder: a browser in a snap may read neither /tmp nor hidden folders.
    """
    with (
        contextlib.suppress(OSError),
        tempfile.NamedTemporaryFile(
            "w", prefix="fraud-ip-", suffix=".html", dir=Path.cwd()
        ) as page,
    ):
        page.write(f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">')
        page.flush()
        # It may return only when the browser ends.
        uri = Path(page.name).as_uri()
        threading.Thread(target=webbrowser.open, args=[uri], daemon=True).start()
        stop.wait(_BROWSER_SECONDS)


def _run_with_console(settings: Settings, duration: float | None, stop: threading.Event) -> None:
    from fraud_ip.demo.run import run_demo
    from fraud_ip.enforce.export.selection import Criteria
    from fraud_ip.web.server import listen, serving
    from fraud_ip.web.tokens import printable

    @contextlib.contextmanager
    def console(of_job: Settings) -> Iterator[None]:
        logging.disable(logging.WARNING)  # the job says the same of the rules, and makes the tables
        with serving(of_job, Criteria(), listener, stop) as url:
            logging.disable(logging.NOTSET)
            click.echo(f"\nconsole: {printable(url, sys.stdout)}  (Ctrl-C ends the demo)\n")
            # Without a display, a browser would take over this terminal.
            if sys.stdout.isatty() and (sys.platform == "darwin" or _DISPLAYS & os.environ.keys()):
                threading.Thread(target=_open_browser, args=[url, stop], daemon=True).start()
            yield

    for name in ("fraud_ip.jobs", "fraud_ip.sources"):  # so that the address stays in sight
        logging.getLogger(name).setLevel(logging.WARNING)
    with listen(settings) as listener:
        run_demo(settings, duration, stop, console)
