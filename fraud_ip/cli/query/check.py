"""`fraud-ip check`: asks the lookup about clients."""

import contextlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraud_ip.base.text import printable
from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import format_option, print_rows
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import FraudIpError
from fraud_ip.settings import Settings

if TYPE_CHECKING:
    from fraud_ip.lookup import Lookup

log = logging.getLogger(__name__)


@click.command("check")
@click.argument("clients", metavar="CLIENT...", nargs=-1, required=True)
@format_option
@with_settings
def command(settings: Settings, clients: tuple[str, ...], output_format: str) -> None:
    """Say whether each address or host name is fraud, and by which list.

    A client that is not fraud but has a list is on an allow list. Where the decision differs from
    the lists' verdict, as for an offender or a pardoned client, standard error says so.
    """
    start_quickly(settings)
    from fraud_ip.lookup.interface import canonical_clients
    from fraud_ip.rules.in_force import open_lookup

    asked = canonical_clients(clients)
    with contextlib.closing(open_lookup(settings)) as lookup:
        verdicts = lookup.match(asked).to_list()
        rows = [
            (client, verdict.action == "block", verdict.list_name, verdict.list_entry)
            for client, verdict in zip(asked.to_pylist(), verdicts, strict=True)
        ]
        print_rows(("client", "is_fraud", "list_name", "list_entry"), rows, output_format)
        _note_decisions(settings, lookup, {client: is_fraud for client, is_fraud, *_ in rows})


def _note_decisions(settings: Settings, lookup: "Lookup", is_fraud: dict[str, bool]) -> None:
    from fraud_ip.infra.storage import local_path, needs_jvm

    folder = local_path(settings.output_path)
    if needs_jvm(settings.output_path):  # and Spark
        click.echo("that is the lists' verdict; `fraud-ip explain` gives the decision", err=True)
    elif folder is None or Path(folder).exists():
        from fraud_ip.enforce.decisions.ledger import Ledger
        from fraud_ip.enforce.decisions.networks import decisions

        try:
            ledger = Ledger(replace(settings, query_engine="duckdb"))
            found = decisions(ledger.decider(lookup, include_demo=True), list(is_fraud))
        except (FraudIpError, OSError) as error:
            log.warning("that is only the lists' verdict, since %s", error)
            return
        for decision in found:
            if decision.action != ("block" if is_fraud[decision.client] else "allow"):
                click.echo(printable(f"but {decision}"), err=True)
