"""`fraud-ip init`."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraud_ip.base.values import comma_list
from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import say
from fraud_ip.errors import UsageError
from fraud_ip.lists.spec import file_specs
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.onboarding.web_servers import Installation


@click.command("init")
@click.argument("log", required=False, type=Path)
@click.option("--dir", "folder", type=Path, default=".", metavar="DIR", help="Write them there.")
@click.option("--force", is_flag=True, help="Replace files that are there.")
@click.option(
    "--server",
    type=click.Choice(("nginx", "apache", "caddy")),
    help="Whose log it is, if that is unclear.",
)
@with_settings
def command(
    settings: Settings, log: Path | None, folder: Path, force: bool, server: str | None
) -> None:
    """Write the settings, the rules, the web server's snippet and a systemd unit, to suit a LOG.

    With no LOG it looks for the usual ones of nginx, Apache and Caddy. It changes no system file.
    Keys that you give with --set or -c are written too, and so are --list and --allow.
    """
    from fraud_ip.onboarding import first_files, web_servers
    from fraud_ip.onboarding.clock import machine_zone
    from fraud_ip.onboarding.forms import find_forms, reading, writing
    from fraud_ip.onboarding.sample import sample_of_file

    found: dict[str, str] = {}
    pattern = str(log.absolute()) if log else next(iter(settings.log_files), None)
    if not pattern and (usual := web_servers.usual_logs(server)):
        server, pattern = usual
    live = _busiest(pattern) if pattern else None
    log = log or (live if live and _may_read(live) else None)
    if log and log.is_file() and not log.stat().st_size:
        log = None
    if "log.timezone" not in settings.given and (zone := machine_zone()):
        found["log.timezone"], settings = zone, replace(settings, log_timezone=zone)
    sample = sample_of_file(settings, log) if log else None
    suited = sample.suited if sample and "log.format" not in settings.given else None
    if sample and suited:
        found["log.format"] = suited.log_format
        settings = replace(settings, log_format=suited.log_format)
        sample = sample.read_again(settings)
    config, rules = folder / first_files.SETTINGS, folder / first_files.RULES
    proxies = [
        *settings.trusted_proxies,
        *comma_list(first_files.trusted_proxies(sample, sure=True)),
    ]
    site = None
    if pattern and live:
        found["log.files"] = pattern.replace(",", "?")
        first_line = sample.lines[0].as_py() if sample else b""
        site = _installation(
            settings,
            server or web_servers.server_of(live, first_line),
            folder,
            live,
            proxies,
            found,
        )
    texts = {folder / name: text for name, text in site.files.items()} if site else {}
    if not force and (taken := next(filter(Path.exists, (config, rules, *texts)), None)):
        raise UsageError(f"{taken} is there already; add --force to replace it, or use --dir")
    folder.mkdir(parents=True, exist_ok=True)
    lists = file_specs(settings.block_files, settings.allow_files)
    forms = []
    if log and sample and not sample.problem:
        as_written = replace(settings, trusted_proxies=tuple(proxies))
        forms = find_forms(reading.requests_in_logs(as_written, [log]))
    text = writing.with_forms(first_files.rules_text(sample, lists), forms)
    rules.write_text(text, encoding="utf-8")
    config.write_text(
        first_files.settings_text({**found, **settings.given}, sample), encoding="utf-8"
    )
    say(f"Wrote {config}, and {rules} with the web and events packs.")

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

    if site:
        _write(site, texts)
        say(f"For {site.server}, which logs to {pattern}: {', '.join(site.files)}.")
    elif not pattern:
        say(f"No usual log is here that this user can see, so set log.files in {config}.")
    own, named = f"-c {shlex.quote(str(config))}", shlex.quote(str(log or live or "access.log"))
    say("", "Next:")
    if sample and sample.problem:
        say(f"  fraud-ip doctor {named} {own}")
    if site:
        say(*(f"  {step}" for step in site.steps), f"  fraud-ip run {own}", "", *site.later)
        say(
            "To see whether the server enforces:",
            f"  fraud-ip doctor --url http://localhost/ {own}",
        )
        say("To only look at what the log has so far:")
    say(f"  fraud-ip scan {named} {own}", f"  fraud-ip query suspects {own}")


def _busiest(pattern: str) -> Path | None:
    """Of the live logs. A rotated one or a pipe is none."""
    from fraud_ip.sources.files.followed import live_logs, without_rotated

    files = [path for path in without_rotated(live_logs(pattern)) if path.is_file()]
    return max(files, key=lambda path: path.stat().st_size, default=None)


def _may_read(log: Path) -> bool:
    if not (may_read := os.access(log, os.R_OK)):
        say(
            f"This user cannot read {log}. Join its group, {log.group()}, and run `fraud-ip learn`."
        )
    return may_read


def _installation(
    settings: Settings,
    server: str,
    folder: Path,
    log: Path,
    proxies: list[str],
    found: dict[str, str],
) -> "Installation | None":
    """It adds its keys to those `found`."""
    from fraud_ip.onboarding.web_servers import Installation, free_port

    if not re.fullmatch(r"[\w./@+-]+", str(folder := folder.resolve())):
        say(f"{folder} has a space or an odd sign, so the web server's files need another --dir.")
        return None
    if settings.get("export.format", server) != server:
        return None
    if (console := free_port(settings.serve_port)) != settings.serve_port:
        found["serve.port"] = str(console)
    site = Installation(
        server,
        folder,
        log,
        settings.gate_port or free_port(max(console + 1, 8081)),
        proxies,
        settings.export_file,
    )
    found |= site.settings | {"gate.port": str(site.gate_port)}
    return site


def _write(site: "Installation", texts: dict[Path, str]) -> None:
    """And an empty export, so that the server starts before `run` does."""
    from fraud_ip.enforce.export.formats import BlockList, render

    if site.export.parent.is_dir() and not site.export.exists():
        site.export.write_text(render(BlockList(), site.server), encoding="utf-8")
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
