"""The script that `spark-submit` runs on YARN. It takes its options from the bundle."""

import sys
import threading
from pathlib import Path

try:
    import click

    from fraud_ip.cli.common import run, stop_on_signals
    from fraud_ip.infra.jvm.session import BUNDLE
    from fraud_ip.jobs.progress import Progress
    from fraud_ip.jobs.stream import run_stream
    from fraud_ip.submit.job_file import JobFile
except ImportError as error:
    print(
        f"error: {sys.executable}: {error}; ship a Python environment with --environment, or"
        " name one that the nodes have in spark.pyspark.python",
        file=sys.stderr,
    )
    sys.exit(2)


@click.command()
def command() -> None:
    job = JobFile.read(Path(BUNDLE))
    # A signal in a container is YARN's doing, as when it drains a node. To end cleanly then
    # would report success, and no next attempt would follow.
    stop = stop_on_signals() if job.deploy_mode == "client" else threading.Event()
    run_stream(job.install(), stop, Progress(), until_caught_up=job.until_caught_up)


if __name__ == "__main__":
    run(command)
