"""One self-contained HTML page on a period. See docs/tables.md."""

import time
from pathlib import Path

from fraud_ip.infra.storage.out_file import OutFile
from fraud_ip.query.engine import open_engine
from fraud_ip.query.figures.templates import environment
from fraud_ip.reports.offence_states import open_decider
from fraud_ip.reports.page.summary import Summary, summarise
from fraud_ip.settings import Settings
from fraud_ip.tables.period import ALL_TIME, Period


def write_report(settings: Settings, out: str | Path, period: Period = ALL_TIME) -> Summary:
    """Write the page atomically, and return its figures."""
    file = OutFile(Path(out))
    engine = open_engine(settings)
    with open_decider(settings, engine) as decider:
        summary = summarise(engine, decider, period)
    page = environment(__name__).get_template("report.html")
    file.write(page.render(vars(summary), now=int(time.time())))
    return summary
