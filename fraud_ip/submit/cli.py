"""`scripts/submit-yarn`, which is `python -m fraud_ip.submit`."""

import contextlib
import logging
import os
import shlex
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraud_ip.cli.common import CONTEXT, with_settings
from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.storage import local_path, open_storage
from fraud_ip.settings import Settings
from fraud_ip.settings.kerberos import keytab_of
from fraud_ip.settings.loading import locate

if TYPE_CHECKING:
    from fraud_ip.submit.submission import Submission

log = logging.getLogger(__name__)

_MODES = ("client", "cluster")
_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")  # what YARN unpacks


@click.command("submit-yarn", context_settings=CONTEXT)
@click.option(
    "--deploy-mode",
    type=click.Choice(_MODES),
    help="Run the driver here, or in a container.  [default: cluster]",
)
@click.option("--environment", metavar="ARCHIVE", help="A packed Python environment for the nodes.")
@click.option("--principal", metavar="NAME", help="The Kerberos principal, for Hadoop and Kafka.")
@click.option("--keytab", metavar="FILE", help="Its keytab.")
@click.option("--detach", is_flag=True, help="Print the application's id, and do not wait.")
@click.option("--dry-run", is_flag=True, help="Print the spark-submit line, and submit nothing.")
@click.option(
    "--until-caught-up", is_flag=True, help="End once all that Kafka held at the start is stored."
)
@with_settings
def command(
    settings: Settings,
    deploy_mode: str | None,
    environment: str | None,
    principal: str | None,
    keytab: str | None,
    detach: bool,
    dry_run: bool,
    until_caught_up: bool,
) -> None:
    """Run `fraud-ip stream` on YARN, and wait for its result.

    Ctrl-C ends a client-mode job cleanly. In cluster mode it only ends the wait.
    """
    mode = deploy_mode or settings.spark.get("spark.submit.deployMode", "cluster")
    _check(settings, mode, detach)
    packed = _packed_environment(environment) if environment else None
    chosen = {
        "spark.kerberos.principal": principal,
        "spark.kerberos.keytab": keytab,
        "spark.yarn.submit.waitAppCompletion": "false" if detach else None,
    }
    settings = replace(settings, given={**settings.given, **{k: v for k, v in chosen.items() if v}})

    from fraud_ip.submit.bundle import Bundle
    from fraud_ip.submit.command_line import command_line, process_environment, spark_options
    from fraud_ip.submit.spark_defaults import spark_defaults
    from fraud_ip.submit.submission import Submission

    variables = process_environment()  # first, for starting a JVM to read HDFS changes them
    with tempfile.TemporaryDirectory(prefix="fraud-ip-") as scratch:
        bundle = Bundle(Path(scratch))
        bundle.build(settings, click.get_current_context().params["pairs"], mode, until_caught_up)
        line = command_line(settings, bundle, mode, spark_options(settings, bundle, mode, packed))
        if dry_run:
            click.echo(shlex.join(line))
            return
        if login := keytab_of(spark_defaults() | settings.spark):
            login.check()
        _check_surroundings(settings)
        began = time.time()
        submission = Submission(line, bundle, variables, login)
        if mode == "client":
            code = submission.wait_for_client()
            sys.exit(code if code in (0, 2) else 1)
        if submission.wait_for_cluster():
            raise _failure(settings, submission, began)
        click.echo(submission.application)


def _check(settings: Settings, mode: str, detach: bool) -> None:
    if mode not in _MODES:
        raise UsageError(f"spark.submit.deployMode={mode}: expected client or cluster")
    if detach and mode == "client":
        raise UsageError("--detach needs --deploy-mode cluster: in client mode the driver is here")
    if (master := settings.spark.get("spark.master", "yarn")) != "yarn":
        raise UsageError(f"spark.master is {master}; remove it, or run `fraud-ip stream`")
    if local_path(settings.output_path) is not None:
        raise UsageError(
            f"output.path is {settings.output_path}, which is another disk on each YARN node;"
            " set it to hdfs://... or s3://..."
        )
    if not settings.output_path.lower().startswith(("hdfs:", "viewfs:", "s3:", "s3a:")):
        open_storage(settings.output_path)  # which refuses it, with the reason


def _packed_environment(archive: str) -> str:
    location = locate(archive, Path.cwd())
    if not location.endswith(_ARCHIVES):
        raise UsageError(
            f"--environment takes a {', '.join(_ARCHIVES)} file, as venv-pack and conda-pack write"
        )
    if (path := local_path(location)) is None:
        return location
    if not Path(path).is_file():
        raise UsageError(f"--environment: there is no file {path}")
    return Path(path).as_uri()


def _check_surroundings(settings: Settings) -> None:
    """Meet here what would else fail each attempt in turn, in a container's log."""
    from fraud_ip.infra.jvm.install.java import spark_java
    from fraud_ip.infra.kafka.cluster import Cluster

    _check_kafka_keytab(settings)
    folder = os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR")
    if not (folder and Path(folder).is_dir()):
        raise UsageError("set HADOOP_CONF_DIR to the folder with the cluster's yarn-site.xml")
    spark_java()
    try:
        with Cluster(settings) as cluster:
            cluster.describe(settings.topics)
    except UnavailableError as error:
        log.warning("%s; submitting all the same, as the nodes may reach it", error)


def _check_kafka_keytab(settings: Settings) -> None:
    from fraud_ip.infra.jvm.kafka_options import JAAS_FILE
    from fraud_ip.infra.kafka.security import kerberos, sasl

    has_own_login = any(JAAS_FILE in value for value in settings.spark.values())
    if sasl.mechanism(settings) == "GSSAPI" and not (kerberos.keytab(settings) or has_own_login):
        raise UsageError(
            "Kafka's GSSAPI needs a keytab on YARN, as no container has your ticket; give"
            " --principal and --keytab, or a keyTab in kafka.sasl.jaas.config"
        )


def _failure(settings: Settings, submission: "Submission", began: float) -> FraudIpError:
    """YARN knows only an exit code, but a job that got as far as its lease left the cause there."""
    from fraud_ip.tables.log.lease import current_holder

    if (application := submission.application) is None:
        return FraudIpError("spark-submit failed; its own message is above")
    cause = ""
    with contextlib.suppress(FraudIpError, OSError):
        holder = current_holder(open_storage(settings.output_path, settings.spark))
        if holder and holder.error and holder.beat > began:
            cause = f": {holder.error}"
    kind = UsageError if submission.job_code == UsageError.exit_code else FraudIpError
    return kind(
        f"{application} failed or was killed{cause}; see `yarn logs -applicationId {application}`"
    )
