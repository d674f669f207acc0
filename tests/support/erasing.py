"""Erases a client in this process."""

import threading

from fraud_ip.infra.storage import open_storage
from fraud_ip.pipeline import erasing
from fraud_ip.pipeline.erasing.search import Search, subject_of


def erase(settings, client):
    search = Search(settings, open_storage(settings.output_path), subject_of([client], []))
    return erasing.erase(settings, search, "dpo", threading.Event())
