"""Decides which clients are fraud. docs/python.md describes the interface."""

from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.lookup.interface import ListInfo, Lookup, Verdict, Verdicts
from fraud_ip.lookup.opening import lookup_of, open_lookup

__all__ = [
    "DEMO_LIST_NAME",
    "ListInfo",
    "Lookup",
    "Verdict",
    "Verdicts",
    "lookup_of",
    "open_lookup",
]
