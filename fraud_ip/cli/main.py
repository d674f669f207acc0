"""The `fraud-ip` command. Each subcommand is the `command` of the module that bears its name."""

import importlib
from typing import NoReturn

import click

from fraud_ip.cli.common import CONTEXT, run

COMMANDS = (
    "demo",
    "init",
    "learn",
    "doctor",
    "stream",
    "scan",
    "query",
    "explain",
    "pardon",
    "block",
    "challenge",
    "undo",
    "check",
    "lists",
    "tables",
    "status",
    "stop",
    "audit",
    "hunt",
    "backtest",
    "report",
    "export",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"fraud_ip.cli.{cmd_name}").command
        return command


@click.group("fraud-ip", cls=_Commands, context_settings=CONTEXT)
@click.version_option(package_name="fraud-ip")
def fraud_ip() -> None:
    """Find attackers in access logs, block them, and keep every request in Hive tables."""


def main() -> NoReturn:
    run(fraud_ip)
