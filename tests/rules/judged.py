"""Runs a rules file over log lines, as the job does."""

from datetime import datetime, timedelta, timezone

from fraud_ip.jobs.scan import scan_files
from fraud_ip.settings import load_settings
from tests.support.product import rows

START = datetime(2024, 3, 5, 10, tzinfo=timezone.utc)


def line(seconds, client, rest):
    stamp = (START + timedelta(seconds=seconds)).strftime("%d/%b/%Y:%H:%M:%S +0000")
    return f"{client} - - [{stamp}] {rest}"


def offenders(folder, rules, lines, keys=None):
    (folder / "rules.yaml").write_text(rules)
    (folder / "access.log").write_text("".join(f"{each}\n" for each in lines))
    given = {"output.path": str(folder / "out"), "rules.file": str(folder / "rules.yaml")}
    scan_files(load_settings(None, given | (keys or {})), [folder / "access.log"])
    return rows(folder / "out", "offenders")
