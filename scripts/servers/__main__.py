"""The command line behind `scripts/cluster`."""

import logging
import sys
from pathlib import Path

import click

from fraud_ip.errors import FraudIpError, UsageError
from servers.cluster import Cluster
from servers.server import PORTS

_servers = click.argument("servers", nargs=-1, required=True, metavar="SERVER...")
_folder = click.option(
    "--dir",
    "cluster",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda _context, _option, folder: Cluster(folder),
    help="The folder of the cluster's data, logs and settings.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def commands() -> None:
    """Real servers on loopback.

    SERVER is kafka, secure-kafka, old-kafka (a Kafka 2.8 broker), three-kafkas, hdfs, minio, yarn,
    hbase, hive (a Hive 4 metastore and HiveServer2), hive2 (a Hive 2.3 metastore, which alone
    reaches minio) or kerberos (a KDC, and Kafka, HDFS, YARN and a Hive 2.3 metastore that ask for
    its tickets).
    """


def _port_range(text: str) -> range:
    first, _, last = text.partition("-")
    if not (first.isdecimal() and last.isdecimal() and 0 < int(first) <= int(last) < 2**16):
        raise ValueError("expected the first and the last port, such as 20000-20099")
    return range(int(first), int(last) + 1)


@commands.command()
@_servers
@_folder
@click.option(
    "--ports",
    type=_port_range,
    metavar="FIRST-LAST",
    default=f"{PORTS[0]}-{PORTS[-1]}",
    show_default=True,
    help="The ports that new servers choose from. Each keeps its own from then on.",
)
def up(servers: tuple[str, ...], cluster: Cluster, ports: range) -> None:
    """Start servers, and write DIR/env and DIR/streaming.properties.

    If one does not start, those that this command started end with it.
    """
    cluster.up(*servers, ports=ports)
    cluster.detach()
    click.echo(f"Environment: {cluster.env_file}\nSettings:    {cluster.properties_file}")


@commands.command()
@_folder
def down(cluster: Cluster) -> None:
    """Stop all servers. Their data stays."""
    if not cluster.folder.is_dir():
        raise UsageError(f"{cluster.folder} does not exist. Give the --dir that `up` was given.")
    cluster.down()


@commands.command()
@_servers
@_folder
def restart(servers: tuple[str, ...], cluster: Cluster) -> None:
    """Stop servers and start them again, with the same ports and data."""
    cluster.restart(*servers)
    cluster.detach()


@commands.command()
@_servers
@_folder
def kill(servers: tuple[str, ...], cluster: Cluster) -> None:
    """End servers with SIGKILL, as a crash would. `up` brings them back."""
    cluster.kill(*servers)


@commands.command()
@_folder
def status(cluster: Cluster) -> None:
    """List each process with its pid and log."""
    for server in cluster.members:
        for process in server.processes.values():
            click.echo(f"{server.name:20}{process.name:16}{process.pid or 'down':<9}{process.log}")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("servers", "fraud_ip"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        commands(prog_name="scripts/cluster")
    except (FraudIpError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(getattr(error, "exit_code", 1))


if __name__ == "__main__":
    main()
