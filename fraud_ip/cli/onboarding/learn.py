"""`fraud-ip learn`."""

from datetime import datetime
from pathlib import Path

import click

from fraud_ip.base import text
from fraud_ip.cli.common import with_period, with_settings
from fraud_ip.cli.output import say
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings


@click.command("learn")
@click.argument("logs", nargs=-1, type=Path, metavar="[LOG]...")
@with_period
@click.option("--dry-run", is_flag=True, help="Show the forms, and write nothing.")
@with_settings
def command(
    settings: Settings,
    logs: tuple[Path, ...],
    since: datetime | None,
    until: datetime | None,
    dry_run: bool,
) -> None:
    """Find the site's forms and how each fails, and add them to the rules file.

    It reads the LOGs, or else the newest stored requests. Forms that the file has stay as they are.
    """
    from fraud_ip.infra.storage import local_path
    from fraud_ip.infra.storage.out_file import OutFile
    from fraud_ip.onboarding.forms import find_forms, reading, writing
    from fraud_ip.rules.language.parsing import parse_rules
    from fraud_ip.tables.period import Period

    if logs and (since or until):
        raise UsageError("--since and --until choose among the stored requests; leave out the LOG")
    location = settings.rules_file
    path = Path(found) if location and (found := local_path(location)) else None
    if not path and not dry_run:
        raise UsageError("rules.file names no file on this machine; set it, or add --dry-run")
    content = text.decode(path.read_bytes()) if path else "packs: [web]"
    parse_rules(content, str(location))
    if logs:
        requests = reading.requests_in_logs(settings, logs)
    else:
        requests = reading.stored_requests(settings, Period(since, until))

    forms = find_forms(requests)
    new = writing.unnamed(content, forms)
    say(
        f"Forms in {len(requests):,} requests:"
        + ("" if forms else " none that people got through.")
    )
    say(*(f"  {form}" + ("" if form in new else "; the file has it") for form in forms))
    if new and dry_run:
        say("", *writing.with_forms("packs: [web]", new).splitlines()[3:])
    elif new and path:
        parse_rules(edited := writing.with_forms(content, new), str(location))
        OutFile(path).write(edited)
        say(f"Added {len(new)} to {path}. Correct them there; `fraud-ip backtest` tries them.")
