"""The period that `write_report` takes, under its released name."""

from fraud_ip.query.period import ALL_TIME, Period

__all__ = ["ALL_TIME", "Period"]
