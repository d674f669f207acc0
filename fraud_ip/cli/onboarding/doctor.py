"""`fraud-ip doctor`."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import say
from fraud_ip.errors import FraudIpError
from fraud_ip.settings import Settings, redact

if TYPE_CHECKING:
    from fraud_ip.onboarding.sample import Sample

_LINES_SHOWN, _LONGEST = 3, 160
_FIELDS: tuple[str, ...] = (
    "client",
    "event_time",
    "host",
    "user_name",
    "method",
    "path",
    "status",
    "user_agent",
)
_FIELDS += ("event", "outcome", "account", "card")


@click.command("doctor")
@click.argument("log", required=False, type=Path)
@click.option(
    "--url", metavar="URL", help="A page of your site on this machine, to try a block on."
)
@with_settings
def command(settings: Settings, log: Path | None, url: str | None) -> None:
    """Show how lines are read, and check each step from the log to a refused request.

    Without a LOG it reads the newest stored lines. It exits 1 if a check fails.
    """
    from fraud_ip.infra.storage import open_storage
    from fraud_ip.onboarding.checks import check_sample, run_checks
    from fraud_ip.onboarding.sample import sample_of_file, sample_of_tables

    sample = sample_of_file(settings, log) if log else None
    if not log:
        with contextlib.suppress(FraudIpError, OSError):  # the check of the storage says why
            sample = sample_of_tables(settings, open_storage(settings.output_path, settings.spark))
    if sample:
        _show(sample)
    failures = 0
    for findings in (check_sample(sample) if sample else (), run_checks(settings, url)):
        for check, outcome, detail in findings:
            say(f"{outcome:7}{check:10} {redact(detail)}")
            failures += outcome == "FAILED"
    say("", f"Checks that failed: {failures}." if failures else "Nothing failed.")
    sys.exit(1 if failures else 0)


def _show(sample: "Sample") -> None:
    """Lines from the start, the middle and the end of the sample."""
    last = len(sample.rows) - 1
    for number in sorted({last * n // (_LINES_SHOWN - 1) for n in range(_LINES_SHOWN)}):
        (row,) = sample.rows.slice(number, 1).to_pylist()
        fields = (
            f"{name}={json.dumps(str(row[name])[:60], ensure_ascii=False)}"
            for name in _FIELDS
            if row[name] is not None
        )
        say((row["record"] or "")[:_LONGEST], f"  -> {row['error'] or ' '.join(fields)}", "")
