"""Whether the job is alive and up to date, in words."""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from fraud_ip.base.values import brief_duration
from fraud_ip.jobs.status import read_status
from fraud_ip.tables import coverage
from fraud_ip.web.console import TheConsole

router = APIRouter()

Level = Literal["good", "warning", "bad"]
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
    facts: list[str]
    warnings: list[str]
    job: dict[str, Any] = Field(description="As `fraud-ip status --format json`")


@router.get("/api/status")
def status(console: TheConsole) -> Health:
    """The job's health, and whatever else needs attention."""
    settings, live = console.settings, console.live
    job = read_status(settings, may_ask_kafka=False)
    level, summary = _STATES[job["state"]]
    if level == "good" and job["lag"] > settings.batch_max_records:
        level, summary = "warning", "The job is running, but behind"
    elif level == "good" and (idle := job["idle_seconds"] or 0) > _IDLE_SECONDS:
        level, summary = "warning", f"No record has come for {brief_duration(idle)}"
    facts = []
    if last := job["last_batch"]:
        facts.append(f"last batch {brief_duration(last['age_seconds'])} ago")
    if job["lag"] is not None:
        facts.append(f"{job['lag']:,} records waiting")
    if rejected := job["totals"]["rejected"]:
        facts.append(f"{rejected:,} unreadable lines so far")
    lists = [*job["lists"], *map(vars, live.current.decider.lookup.lists())]
    warnings = [
        *(job["error"], job["export_warning"], job["rules_warning"], live.rules_warning),
        job["proxy_warning"] or console.proxies.warning(job["totals"]["records"]),
        *(each["warning"] for each in lists),
        *live.current.warnings,
        *(f"Kafka lost {gap}" for gap in job["gaps"][-3:]),
        (runs := job["hours_without_requests"]) and coverage.describe(runs),
        not settings.requests_enabled and "requests.enabled is false, so no traffic is shown here",
    ]
    told = list(dict.fromkeys(str(warning) for warning in warnings if warning))
    return Health(level=level, summary=summary, facts=facts, warnings=told, job=job)
