"""Find attackers in access logs, block them, and keep every record exactly once.

The names here are the Python API. Each is imported on first use, so a program that only asks a
lookup never loads Spark.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError

if TYPE_CHECKING:
    from fraud_ip.enforce.decisions.api import decide as decide
    from fraud_ip.jobs.scan import scan_files as scan_files
    from fraud_ip.lookup import Lookup as Lookup
    from fraud_ip.lookup import Verdict as Verdict
    from fraud_ip.reports.page import write_report as write_report
    from fraud_ip.rules.in_force import open_lookup as open_lookup
    from fraud_ip.settings import Settings as Settings
    from fraud_ip.settings import load_settings as load_settings
    from fraud_ip.tables.catalog import open_tables as open_tables

_HOMES = {
    "Lookup": "lookup",
    "Settings": "settings",
    "Verdict": "lookup",
    "decide": "enforce.decisions.api",
    "load_settings": "settings",
    "open_lookup": "rules.in_force",
    "open_tables": "tables.catalog",
    "scan_files": "jobs.scan",
    "write_report": "reports.page",
}
__all__ = ["FraudIpError", "UnavailableError", "UsageError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fraud_ip' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fraud_ip.{_HOMES[name]}"), name)
