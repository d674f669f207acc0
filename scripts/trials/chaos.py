"""Random faults under load. The job must outlive all but its own death, and lose nothing."""

import logging
import os
import random
from collections import Counter
from collections.abc import Sequence

import click

from fraud_ip.cli.common import CONTEXT, run, stop_on_signals
from fraud_ip.errors import UsageError
from trials.faults import THREE_KAFKAS, Faults, deal, kinds
from trials.growing import grow_under_faults
from trials.trial import open_trial

log = logging.getLogger("chaos")
_SERVERS = (THREE_KAFKAS, "hdfs", "hive2")
_KEYS = {"batch.interval": "500ms", "spark.ui.enabled": "false"}
_MANY = 20  # faults, whose starts of the job repay archiving its classes
_STRIKES_IN_RECOVERY = 0.25  # the share of faults that do not wait for the job to be well again


@click.command(context_settings=CONTEXT)
@click.option("--faults", "count", type=click.IntRange(1), default=50, show_default=True)
@click.option("--seed", type=int, help="Fixes the faults and their pauses. Random by default.")
@click.option(
    "--server",
    "chosen",
    type=click.Choice(("kafka", "minio", *_SERVERS)),
    multiple=True,
    default=_SERVERS,
    help="A server to use and to fail. One broker runs unless three are named.  [default: "
    f"{', '.join(_SERVERS)}]",
)
@click.option(
    "--only",
    metavar="FAULT",
    multiple=True,
    help="Deal just these, as often as each other, such as 'pause the job'.",
)
@click.option(
    "--logs",
    is_flag=True,
    help="Follow live logs, with `run` and then the producer. Rotate them, and replace the broker.",
)
def chaos(
    count: int, seed: int | None, chosen: Sequence[str], only: Sequence[str], logs: bool
) -> None:
    """Kill and pause the job, and kill its parts and its servers, at random. Then audit and count.

    After the first fault, Ctrl-C goes straight to the audit.
    """
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # for Arrow's client
    seed = random.randrange(10**6) if seed is None else seed
    log.info("seed %d", seed)
    chance = random.Random(seed)
    struck = (
        grow_under_faults(count, chance, click.echo)
        if logs
        else _strike_the_job(count, seed, chance, chosen, only)
    )
    tally = ", ".join(f"{name} x{times}" for name, times in sorted(Counter(struck).items()))
    click.echo(f"survived {len(struck)} of {count} faults with seed {seed}: {tally}")


def _strike_the_job(
    count: int, seed: int, chance: random.Random, chosen: Sequence[str], only: Sequence[str]
) -> list[str]:
    servers = sorted({*chosen} if THREE_KAFKAS in chosen else {"kafka", *chosen})
    known = kinds(servers)
    if unknown := [name for name in only if name not in known]:
        raise UsageError(f"no fault is called {unknown[0]!r}; choose from {', '.join(known)}")
    deck = only or [name for name, kind in known.items() for _ in range(kind.cards)]
    struck: list[str] = []
    with open_trial("chaos", servers, _KEYS) as trial:
        faults = Faults(trial, chance)
        with trial.under_load(seed, attacked=1, many_starts=count >= _MANY):
            stop = stop_on_signals()
            for name in deal(deck, count, chance):
                if stop.wait(chance.uniform(0, 2)):
                    break
                struck.append(name)
                log.info("fault %d of %d: %s", len(struck), count, name)
                known[name].strike(faults)
                if chance.random() >= _STRIKES_IN_RECOVERY:
                    # A batch in hand may have got past the fault, but a new run has none in hand.
                    trial.job.wait_for_batches(2 if trial.job.durations() else 1)
                trial.check_sender()
        click.echo(trial.run("audit"))
        click.echo(trial.count())
    return struck


if __name__ == "__main__":
    run(chaos)
