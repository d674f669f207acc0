"""`fraud-ip query`."""

import re
from dataclasses import replace

import click

from fraud_ip.cli.common import with_settings
from fraud_ip.cli.output import format_option, print_result
from fraud_ip.cli.startup import start_quickly
from fraud_ip.errors import UsageError
from fraud_ip.settings import Settings
from fraud_ip.tables import hql

_NAMED = "\n".join(f"  {name:18}{what}" for name, what in hql.named_queries().items())


@click.command("query", epilog=f"\b\nNamed queries:\n{_NAMED}")
@click.argument("query", metavar="NAME-or-SQL")
@format_option
@click.option(
    "--engine",
    "choice",
    type=click.Choice(["auto", "duckdb", "spark"], case_sensitive=False),
    help="duckdb starts no JVM, and reads local tables.  [default: query.engine]",
)
@with_settings
def command(settings: Settings, query: str, output_format: str, choice: str | None) -> None:
    """Run Spark SQL or a named query on the tables and views."""
    named = hql.named_query(query)
    sql = named or query
    if len(sql.split()) < 2:
        raise UsageError(f"no query is named {query!r}; try {', '.join(hql.named_queries())}")

    start_quickly(settings)
    from fraud_ip.query.engine import Result, open_engine
    from fraud_ip.tables.coverage import warn_if_lacking

    if re.search(r"(?i)(\bfrom\b|\bjoin\b|\btable\b|[,.])[\s`]*requests\b", sql):
        warn_if_lacking(settings)
    settings = replace(settings, query_engine=choice or settings.query_engine)
    engine = open_engine(settings, for_own_sql=not named)
    if named == hql.named_query("suspects"):
        from fraud_ip.reports.suspects import todays_suspects

        print_result(Result.of(todays_suspects(settings, engine)), output_format)
    else:
        print_result(engine.stream(sql), output_format)
