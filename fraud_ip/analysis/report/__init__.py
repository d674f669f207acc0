"""One self-contained HTML page on a period. See docs/acting.md."""

from pathlib import Path

from fraud_ip.analysis.out_file import OutFile
from fraud_ip.analysis.period import ALL_TIME, Period
from fraud_ip.analysis.report.page import render
from fraud_ip.analysis.report.summary import Summary, summarise
from fraud_ip.jvm.results import query_errors
from fraud_ip.settings import Settings
from fraud_ip.warehouse.catalog import open_tables


def write_report(settings: Settings, out: str | Path, period: Period = ALL_TIME) -> Summary:
    """Write the page atomically, and return its figures."""
    file = OutFile(Path(out))
    spark = open_tables(settings)
    with query_errors():
        summary = summarise(spark, period)
    file.write(render(summary))
    return summary
