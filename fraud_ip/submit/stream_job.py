"""The script to give `spark-submit`. It takes the options of `fraud-ip stream`."""

from fraud_ip.cli.common import run
from fraud_ip.cli.jobs.stream import command

if __name__ == "__main__":
    run(command)
