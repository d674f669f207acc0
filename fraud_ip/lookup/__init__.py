"""Decides which clients are on a list. These names are what a user's own lookup needs."""

from fraud_ip.lookup.interface import ListInfo, Lookup, Verdict, Verdicts

__all__ = ["ListInfo", "Lookup", "Verdict", "Verdicts"]
