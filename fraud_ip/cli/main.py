"""The `fraud-ip` command. Each subcommand is the `command` of the module that bears its name."""

import importlib
from typing import NoReturn

import click

from fraud_ip.cli.common import CONTEXT, run

#: Each one's folder, in the order of `--help`.
COMMANDS = {
    **dict.fromkeys(("demo", "init", "learn", "doctor"), "onboarding"),
    **dict.fromkeys(("run", "stream", "scan"), "jobs"),
    **dict.fromkeys(("query", "explain"), "query"),
    **dict.fromkeys(("pardon", "block", "challenge", "undo", "mark"), "enforce"),
    **dict.fromkeys(("check", "lists"), "query"),
    **dict.fromkeys(("tables", "erase", "status", "stop"), "jobs"),
    **dict.fromkeys(("audit", "hunt", "backtest", "report"), "query"),
    "export": "enforce",
    "serve": "jobs",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"fraud_ip.cli.{COMMANDS[cmd_name]}.{cmd_name}")
        command: click.Command = module.command
        return command


@click.group("fraud-ip", cls=_Commands, context_settings=CONTEXT)
@click.version_option(package_name="fraud-ip")
def fraud_ip() -> None:
    """Find attackers in access logs, block them, and keep every request in Hive tables."""


def main() -> NoReturn:
    run(fraud_ip)
