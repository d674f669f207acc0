"""Many batches in one run of the job, whose use of the machine must stay flat after warm-up."""

import contextlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

from fraud_ip.cli.common import CONTEXT, run, stop_on_signals
from fraud_ip.errors import FraudIpError
from trials.job import Job
from trials.run_soak import samples_of_run
from trials.trial import open_trial

log = logging.getLogger("soak")
_SAMPLES = 150
_KEYS = {
    "batch.interval": "200ms",
    # A collection now and then shows what the heap really holds, which its size does not.
    "spark.cleaner.periodicGC.interval": "20s",
    # These pools have a thread for each query of the last minute, so they would follow the pace.
    "spark.sql.shuffleExchange.maxThreadThreshold": "4",
    "spark.sql.resultQueryStage.maxThreadThreshold": "4",
}
_JAVA = ("-Xlog:gc:file=gc.log::filecount=0", "-Xms64m", "-Xmn48m")
#: By unit: the growth that is still flat, as a share and an amount on top.
_ALLOWED = {
    "MB": (0.05, 10),
    "threads": (0, 5),
    "open files": (0, 5),
    "files": (0.5, 0),
    "seconds": (0.5, 0),
}


@dataclass(frozen=True)
class Trend:
    """A measure in the third and in the last fifth of a run. The first two are warm-up."""

    name: str
    unit: str
    early: float
    late: float

    @classmethod
    def of(cls, name: str, unit: str, values: Sequence[float]) -> "Trend":
        """A leak lifts the floor, while noise only adds peaks: so compare lower quartiles."""
        fifth = max(len(values) // 5, 1)
        middle = (len(values) - fifth) // 2
        early, late = sorted(values[middle : middle + fifth]), sorted(values[-fifth:])
        return cls(name, unit, early[fifth // 4], late[fifth // 4])

    @property
    def is_flat(self) -> bool:
        share, amount = _ALLOWED[self.unit]
        return self.late <= self.early * (1 + share) + amount

    def __str__(self) -> str:
        verdict = "flat" if self.is_flat else "GROWING"
        return f"{self.name:<16}{self.unit:<12}{self.early:>9.2f}{self.late:>9.2f}  {verdict}"


def _measure(job: Job, gc_log: Path) -> Iterator[tuple[str, str, float]]:
    groups = {"driver Python": job.driver(), "JVM": job.jvm(), "workers": job.workers()}
    for name, processes in groups.items():
        with contextlib.suppress(psutil.NoSuchProcess):
            yield name, "MB", sum(each.memory_info().rss for each in processes) / 2**20
            yield name, "threads", sum(each.num_threads() for each in processes)
            yield name, "open files", sum(each.num_fds() for each in processes)
    if kept := re.findall(r"Pause Full.*->(\d+)M", gc_log.read_text()):
        yield "JVM live heap", "MB", int(kept[-1])


@click.command(context_settings=CONTEXT)
@click.option("--batches", type=click.IntRange(20), default=1500, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True, help="Fixes the traffic.")
@click.option("--run", "is_run", is_flag=True, help="Soak `fraud-ip run` instead, with no server.")
def soak(batches: int, seed: int, is_run: bool) -> None:
    """Run the job with every feature on, and exit 1 if anything grows or is lost.

    After the first batches, Ctrl-C gives the verdict on those that have run.
    """
    series: dict[tuple[str, str], list[float]] = defaultdict(list)
    if is_run:
        for name, unit, value in samples_of_run(batches, seed):
            series[name, unit].append(value)
        _judge(
            series, f"each line exactly once, and {max(series['tables', 'files'])} files at most"
        )
        return
    with open_trial("soak", ["kafka"], _KEYS, _JAVA) as trial:
        job, gc_log = trial.job, trial.folder / "gc.log"
        with trial.under_load(seed, attacked=0.15):
            stop = stop_on_signals()
            while (done := len(job.durations())) < batches and not stop.is_set():
                job.wait_for_batches(max(batches // _SAMPLES, 1))
                sample = list(_measure(job, gc_log))
                for name, unit, value in sample:
                    series[name, unit].append(value)
                if done * 10 // batches != len(job.durations()) * 10 // batches:
                    shown = (f"{name} {value:.0f} {unit}" for name, unit, value in sample)
                    log.info("batch %d: %s", len(job.durations()), ", ".join(shown))
        series["batch", "seconds"] = job.durations()
        _judge(series, trial.count())
    click.echo(f"flat over {len(series['batch', 'seconds'])} batches")


def _judge(series: Mapping[tuple[str, str], Sequence[float]], counted: str) -> None:
    trends = [Trend.of(name, unit, values) for (name, unit), values in series.items()]
    click.echo("\n".join([f"{'':28}{'early':>9}{'late':>9}", *map(str, trends), counted]))
    if growing := [f"{trend.name} ({trend.unit})" for trend in trends if not trend.is_flat]:
        raise FraudIpError(f"not flat: {', '.join(growing)}")


if __name__ == "__main__":
    run(soak)
