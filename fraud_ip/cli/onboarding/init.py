"""`fraud-ip init`."""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from fraud_ip.base.values import comma_list
from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import say
from fraud_ip.errors import UsageError
from fraud_ip.lists.spec import file_specs
from fraud_ip.settings import Settings


@click.command("init")
@click.argument("log", required=False, type=Path)
@click.option("--dir", "folder", type=Path, default=".", metavar="DIR", help="Write them there.")
@click.option("--force", is_flag=True, help="Replace files that are there.")
@with_settings
def command(settings: Settings, log: Path | None, folder: Path, force: bool) -> None:
    """Write streaming.properties and rules.yaml, with the web pack, to suit a LOG.

    Keys that you give with --set or -c are written too, and so are --list and --allow.
    """
    from fraud_ip.onboarding import first_files
    from fraud_ip.onboarding.clock import machine_zone
    from fraud_ip.onboarding.forms import find_forms, reading, writing
    from fraud_ip.onboarding.sample import sample_of_file

    found = {}
    if "log.timezone" not in settings.given and (zone := machine_zone()):
        found["log.timezone"], settings = zone, replace(settings, log_timezone=zone)
    sample = sample_of_file(settings, log) if log else None
    suited = sample.suited if sample and "log.format" not in settings.given else None
    if sample and suited:
        found["log.format"] = suited.log_format
        settings = replace(settings, log_format=suited.log_format)
        sample = sample.read_again(settings)
    config, rules = folder / first_files.SETTINGS, folder / first_files.RULES
    if not force and (taken := next((path for path in (config, rules) if path.exists()), None)):
        raise UsageError(f"{taken} is there already; add --force to replace it, or use --dir")
    folder.mkdir(parents=True, exist_ok=True)
    lists = file_specs(settings.block_files, settings.allow_files)
    forms = []
    if log and sample and not sample.problem:
        proxies = comma_list(first_files.trusted_proxies(sample, sure=True))
        as_written = replace(settings, trusted_proxies=(*settings.trusted_proxies, *proxies))
        forms = find_forms(reading.requests_in_logs(as_written, [log]))
    text = writing.with_forms(first_files.rules_text(sample, lists), forms)
    rules.write_text(text, encoding="utf-8")
    config.write_text(
        first_files.settings_text({**found, **settings.given}, sample), encoding="utf-8"
    )
    say(f"Wrote {config}, and {rules} with the web pack.")

    if sample:
        say(f"Of {log}: {sample.problem or f'the first {len(sample.rows):,} lines can be read'}.")
        if suited and suited.danger:
            why = "" if suited.danger in (sample.forgery or "") else f": {suited.danger}"
            say(f"log.format is now {suited.log_format}{why}.")
        for warning in filter(None, (sample.forgery, sample.skew)):
            say(f"{warning[0].upper()}{warning[1:]}.")
    if forms:
        say(f"The site's forms, which you can correct in {rules}:", *(f"  {f}" for f in forms))
    else:
        say("No form is known yet. Once people have logged in, run `fraud-ip learn`.")
    if "log.timezone" in found:
        say(f"Times with no zone are read in this machine's, {settings.log_timezone}.")
    elif "log.timezone" not in settings.given:
        say("This machine's zone has no name, so times with no zone are UTC; see log.timezone.")
    for suspicion in sample.suspicions if sample else ():
        done = (
            "are now in trusted.proxies"
            if suspicion.is_sure
            else "are suggested as trusted.proxies"
        )
        say(f"{suspicion.evidence}. These look like proxies, and {done}.")
        if not suspicion.has_header:
            say("Nobody behind a proxy can be caught until the server logs the visitor's address.")
    names = [name for own in first_files.feeds(sample).values() for name in own]
    say(f"Feeds to consider, ready in {rules}: {', '.join(names)}.")

    own, named = f"-c {shlex.quote(str(config))}", shlex.quote(str(log or "access.log"))
    say("", "Next:")
    if sample and sample.problem:
        say(f"  fraud-ip doctor {named} {own}")
    say(f"  fraud-ip scan {named} {own}", f"  fraud-ip query suspects {own}")
