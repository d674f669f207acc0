"""The command line of scripts/benchmark."""

import json
import logging
import os
import platform
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from bench.measurements import MEASUREMENTS
from bench.rig import Rig
from fraud_ip.cli.common import CONTEXT, run
from fraud_ip.cli.output import print_rows


@click.command("benchmark", context_settings=CONTEXT)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
@click.option(
    "--only", type=click.Choice(list(MEASUREMENTS)), multiple=True, help="Just these measurements."
)
@click.option("--lines", default=4_000_000, show_default=True, help="Lines in each topic.")
@click.option("--entries", default=1_000_000, show_default=True, help="Entries in the list.")
@click.option("--batch-size", default=400_000, show_default=True, help="Records in a batch.")
@click.option(
    "--rounds",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Runs of each job in random, repeat, lists and those of rules. The middle counts.",
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Another checkout, for formats to compare combined lines with.",
)
def benchmark(as_json: bool, only: tuple[str, ...], baseline: Path | None, **setup: int) -> None:
    """Measure fraud-ip beside its rivals, on a real broker, and check every run's row counts."""
    figures: dict[str, Any] = {
        "setup": {**setup, "cores": os.cpu_count(), "machine": platform.machine()}
    }
    with tempfile.TemporaryDirectory(prefix="fraud-ip-benchmark-") as folder:
        rig = Rig(Path(folder), baseline, **setup)
        try:
            for name in only or MEASUREMENTS:
                measured = MEASUREMENTS[name](rig)
                logging.info("%s: %s", name, json.dumps(measured))
                figures |= measured
        finally:
            rig.servers.down()
    if as_json:
        click.echo(json.dumps(figures))
    else:
        print_rows(("figure", "value"), _flattened(figures), "table")


def _flattened(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in figures.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


if __name__ == "__main__":
    run(benchmark)
