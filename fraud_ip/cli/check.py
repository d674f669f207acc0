"""`fraud-ip check`: asks the lookup about clients."""

import contextlib

import click

from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import format_option, print_rows
from fraud_ip.settings import Settings


@click.command("check")
@click.argument("clients", metavar="CLIENT...", nargs=-1, required=True)
@format_option
@with_settings
def command(settings: Settings, clients: tuple[str, ...], output_format: str) -> None:
    """Say whether each address or host name is fraud, and by which list.

    A client that is not fraud but has a list is on an allow list.
    """
    from fraud_ip.lookup import open_lookup
    from fraud_ip.lookup.interface import canonical_clients

    asked = canonical_clients(clients)
    with contextlib.closing(open_lookup(settings)) as lookup:
        verdicts = lookup.match(asked).to_list()
    rows = [
        (client, verdict.action == "block", verdict.list_name, verdict.list_entry)
        for client, verdict in zip(asked.to_pylist(), verdicts, strict=True)
    ]
    print_rows(("client", "is_fraud", "list_name", "list_entry"), rows, output_format)
