"""Whether the job is alive and up to date, in words."""

import time
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from fraud_ip.base.values import brief_duration
from fraud_ip.jobs.status import read_status
from fraud_ip.tables import coverage
from fraud_ip.web.console import TheConsole
from fraud_ip.web.models import Time

router = APIRouter()

Level = Literal["good", "neutral", "warning", "bad"]
_IDLE_SECONDS = 900
_STATES: dict[str, tuple[Level, str]] = {
    "running": ("good", "The job is running and up to date"),
    "starting": ("warning", "The job is starting"),
    "retrying": ("bad", "The job is retrying after a fault"),
    "stopped": ("warning", "The job is not running"),
    "never run": ("warning", "The job has not run yet"),
    "failed": ("bad", "The job has failed"),
    "dead": ("bad", "The job has died"),
}


class Health(BaseModel):
    level: Level
    summary: str
    stale_since: Time | None = Field(
        description="If the job should be storing requests, and is not"
    )
    facts: list[str]
    warnings: list[str]
    blocks_have_run_out: bool = Field(description="There were offences, and none stops anybody now")
    job: dict[str, Any] = Field(description="As `fraud-ip status --format json`")


@router.get("/api/status")
def status(console: TheConsole) -> Health:
    """The job's health, and whatever else needs attention."""
    settings, live = console.settings, console.live
    job = read_status(settings, may_ask_kafka=False)
    level, summary, stale_since = _verdict(job, settings.batch_max_records)
    facts = []
    if last := job["last_batch"]:
        age = brief_duration(last["age_seconds"])
        facts.append(f"last {'scan' if job['only_scanned'] else 'batch'} {age} ago")
    if job["lag"] is not None and not stale_since:
        facts.append(f"{job['lag']:,} records waiting")
    if rejected := job["totals"]["rejected"]:
        facts.append(f"{rejected:,} unreadable lines so far")
    lists = [*job["lists"], *map(vars, live.current.decider.lookup.lists())]
    warnings = [
        *(job["error"], job["export_warning"], job["rules_warning"], live.policy.warning),
        job["proxy_warning"] or console.proxies.warning(job["totals"]["records"]),
        *(each["warning"] for each in lists),
        *live.current.warnings,
        *(f"Kafka lost {gap}" for gap in job["gaps"][-3:]),
        (runs := job["hours_without_requests"]) and coverage.describe(runs),
        not settings.requests_enabled and "requests.enabled is false, so no traffic is shown here",
    ]
    told = list(dict.fromkeys(str(warning) for warning in warnings if warning))
    return Health(
        level=level,
        summary=summary,
        stale_since=stale_since,
        facts=facts,
        warnings=told,
        blocks_have_run_out=bool(job["totals"]["offenders"])
        and not len(live.current.decider.offences),
        job=job,
    )


def _verdict(job: dict[str, Any], batch_size: int) -> tuple[Level, str, Any]:
    """With the time since which nothing new has been stored for that reason."""
    state, totals = job["state"], job["totals"]
    if job["only_scanned"] and state == "stopped":
        names = {"offenders": "offence", "fraud": "flagged request", "records": "scanned line"}
        found = (f"{totals[key]:,} {name}{'s' * (totals[key] != 1)}" for key, name in names.items())
        return "neutral", "Found {} and {} in {}".format(*found), None
    level, summary = _STATES[state]
    if state in ("stopped", "failed", "dead"):
        return (
            level,
            summary.replace("job", "last scan" if job["only_scanned"] else "job"),
            job["last_seen"],
        )
    if state != "running":
        return level, summary, job["stalled_since"]
    if job["stalled_since"]:
        return "warning", "The job is waiting for its source or its tables", job["stalled_since"]
    if job["lag"] > batch_size:
        return "warning", "The job is running, but behind", None
    if (idle := job["idle_seconds"] or 0) > _IDLE_SECONDS:
        return "warning", f"No record has come for {brief_duration(idle)}", int(time.time() - idle)
    return level, summary, None
