"""The `fraud-ip-producer` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from fraud_ip.base import paths, values
from fraud_ip.cli.common import CONTEXT, run, with_settings
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings

from . import traffic
from .attacks import AttackedShop

_SAMPLE_OPTIONS = ("repeat_share", "comma_form")
_TRAFFIC_OPTIONS = (
    "records_per_tick",
    "count",
    "duration",
    "seed",
    "attacks",
    "hosts",
    *_SAMPLE_OPTIONS,
)
_SHIP_OPTIONS = ("follow", "from_start", "state_dir")


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ValueError("expected a share from 0 to 1, such as 0.3")
    return float(text)


@click.command("fraud-ip-producer", context_settings=CONTEXT)
@click.argument("files", metavar="[--ship FILE...]", nargs=-1)
@click.option(
    "--records-per-tick",
    type=values.count,
    metavar="N",
    help="Records each producer.interval.  [default: the sample's 40 lines, or 200 with --attacks]",
)
@click.option("--count", type=values.count, metavar="N", help="Stop after this many records.")
@click.option("--duration", type=values.duration, metavar="TIME", help="Stop after 90s, 5m, ...")
@click.option("--seed", type=int, metavar="N", help="Draw the same addresses each time.")
@click.option(
    "--repeat-share",
    type=_share,
    default="0.2",
    show_default=True,
    metavar="SHARE",
    help="The share of records that come from a recent visitor.",
)
@click.option("--comma-form", is_flag=True, help="Write the comma form, not the common log format.")
@click.option("--attacks", is_flag=True, help="Send a shop's traffic, with attacks mixed in.")
@click.option("--hosts", is_flag=True, help="With --attacks, start lines with one of two hosts.")
@click.option("--ship", is_flag=True, help="Send the lines of each FILE; - is standard input.")
@click.option("--follow", is_flag=True, help="Go on sending new lines, through rotation.")
@click.option("--from-start", is_flag=True, help="Send lines that were shipped before, too.")
@click.option(
    "--state-dir",
    metavar="DIR",
    help="Where positions are kept.  [default: ~/.local/state/fraud-ip]",
)
@with_settings
def command(settings: Settings, files: Sequence[str], ship: bool, **options: Any) -> None:
    """Publish access-log lines to Kafka: made-up ones on a timer, or real ones with --ship."""
    if ship:
        _refuse(_TRAFFIC_OPTIONS, "is for made-up traffic, and does not go with --ship")
        if not files:
            raise UsageError("--ship needs a FILE, or - for standard input")
        _ship(settings, files, **{name: options[name] for name in _SHIP_OPTIONS})
    else:
        _refuse(_SHIP_OPTIONS, "goes with --ship FILE...")
        if files:
            raise UsageError(f"to send the lines of {files[0]}, add --ship")
        _generate(settings, **{name: options[name] for name in _TRAFFIC_OPTIONS})


def _refuse(names: Sequence[str], why: str) -> None:
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise UsageError(f"--{name.replace('_', '-')} {why}")


def _generate(
    settings: Settings,
    records_per_tick: int | None,
    count: int | None,
    duration: float | None,
    seed: int | None,
    attacks: bool,
    hosts: bool,
    repeat_share: float,
    comma_form: bool,
) -> None:
    from . import runs

    if attacks:
        _refuse(_SAMPLE_OPTIONS, "is for the sample's lines, and does not go with --attacks")
    else:
        _refuse(("hosts",), "goes with --attacks")
    form = traffic.comma_form if comma_form else traffic.common_form
    lines = AttackedShop(seed, hosts) if attacks else traffic.Traffic(form, repeat_share, seed)
    runs.generate(settings, lines, records_per_tick or lines.sample_size, count, duration)


def _ship(
    settings: Settings, files: Sequence[str], follow: bool, from_start: bool, state_dir: str | None
) -> None:
    from . import runs

    state = Path(state_dir).expanduser() if state_dir else paths.state_dir()
    (runs.ship_live if follow else runs.ship)(settings, files, state, files if from_start else ())


def main() -> NoReturn:
    run(command)
