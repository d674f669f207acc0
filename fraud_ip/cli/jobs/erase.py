"""`fraud-ip erase`."""

import click

from fraud_ip.cli.common import stop_on_signals, with_settings
from fraud_ip.cli.enforce.overrides import this_user, with_author
from fraud_ip.cli.output import format_option, print_rows
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings

_BEYOND_REACH = (
    "Kafka's topics, the log files, backups, block and allow lists, alerts that were sent, and"
    " exports and reports"
)


@click.command("erase")
@click.argument("clients", metavar="[CLIENT]...", nargs=-1)
@click.option("--account", "accounts", multiple=True, help="An account or a user name.")
@click.option("--yes", is_flag=True, help="Erase. Without it, this only shows what would go.")
@with_author
@format_option
@with_settings
def command(
    settings: Settings,
    clients: tuple[str, ...],
    accounts: tuple[str, ...],
    yes: bool,
    author: str | None,
    output_format: str,
) -> None:
    """Remove a client or an account from everything under output.path.

    Their rows go, and so does each line that names them. In others' offences and notes the name
    is masked. It may run beside the job. If it is killed, run it again.
    """
    import pyarrow as pa

    from fraud_ip.enforce.decisions.ledger import require_tables
    from fraud_ip.infra.storage import open_storage
    from fraud_ip.parsing.proxies import TrustedProxies
    from fraud_ip.pipeline.erasing import erase, preview
    from fraud_ip.pipeline.erasing.search import SEARCHED, Search, subject_of

    subject = subject_of(clients, accounts)
    if TrustedProxies(settings.trusted_proxies).trusts(pa.array(subject.clients, "string")).any():
        raise UsageError("that is a trusted proxy, so the lines of all its visitors would go")
    require_tables(settings)
    storage = open_storage(settings.output_path, settings.spark)
    search = Search(settings, storage, subject)
    if yes:
        name = (author or this_user()).encode(errors="replace").decode()
        tally = erase(settings, search, name, stop_on_signals())
    else:
        tally = preview(search)
    rows = [(table, tally.removed[table], tally.masked[table]) for table in SEARCHED]
    print_rows(("table", "removed", "masked"), rows, output_format)
    notes = [
        "Erased, also from the rules' state and the unsent alerts."
        if yes
        else "Nothing has changed. --yes erases these, and clears the rules' state and the alerts."
    ]
    if subject.clients:
        notes.append("The client's blocks, challenges and pardons end with that.")
    if tally.doubtful:
        notes.append(
            f"{tally.doubtful:,} other lines have the account's name as a word, such as in a path."
            " They stay, since it may mean something else there."
        )
    versions = "the bucket's old versions, " * storage.is_bucket
    click.echo("\n".join([*notes, f"It cannot reach {versions}{_BEYOND_REACH}."]), err=True)
