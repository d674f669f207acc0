"""`fraud-ip scan`."""

import sys
import threading

import click

from fraud_ip.base.text import printable
from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.settings import Settings

_ADVICE = """
  To try other rules on the stored lines: fraud-ip backtest
  To try other lists: fraud-ip hunt
  After a change of log.format or trusted.proxies: fraud-ip tables rebuild
  To start afresh: scan again with --set output.path=NEW"""


@click.command("scan")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@with_settings
def command(settings: Settings, paths: tuple[str, ...]) -> None:
    """Add log files, plain or compressed, to the tables without Kafka.

    A PATH is a file or a folder, on this machine, as s3://bucket/prefix, or as hdfs://..., which
    Spark reads. Scanning a file again adds only its new lines, also after it was rotated or
    gzipped. It may run beside the job.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from fraud_ip.jobs.scan import scan
    from fraud_ip.sources.files.inputs import Input, find_inputs, size_of

    files = find_inputs(settings, paths)
    has_left_a_line = threading.Event()
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def show(file: Input, size: int) -> None:
            name, total = printable(file.name), max(size, size_of(file))
            bar.update(task, description=escape(name), completed=size, total=total)
            if not sys.stderr.isatty() and size < total:
                click.echo(f"{name}: {size / total:.0%}", err=True)

        counts = scan(settings, files, stop_on_signals(), show, has_left_a_line.set)
    rare = ("offenders", "unreadable_requests", "unreadable_times")
    named = ((getattr(counts, name), counts.called(name).replace("_", " ")) for name in rare)
    more = (f", {n} {name.removesuffix('s' * (n == 1))}" for n, name in named if n)
    click.echo(f"{counts}, {counts.rejected} rejected{''.join(more)}")
    if not (counts.records or has_left_a_line.is_set()):
        _say_why_nothing_is_new([str(file) for file in files if size_of(file)])


def _say_why_nothing_is_new(filled: list[str]) -> None:
    if not filled:
        click.echo("nothing to read: every file is empty", err=True)
        return
    named = f"{printable(filled[0])} was" if len(filled) == 1 else "these files were"
    click.echo(
        f"nothing new: {named} read before, and each line is stored once.{_ADVICE}", err=True
    )
