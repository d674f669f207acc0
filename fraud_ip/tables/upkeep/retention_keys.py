"""How long each table keeps its rows. `status` asks too, so this loads no Arrow."""

from fraud_ip.settings import Settings
from fraud_ip.tables import layout


def retention_of(settings: Settings) -> dict[str, float]:
    """Seconds to keep, for the tables that have a retention.

    `overrides` and `erasures` hold no line of a log, and even an expired pardon ends offences.
    """
    chosen = {
        layout.RAW: settings.retention_iprecords,
        layout.ERASED: settings.retention_iprecords,
        layout.FRAUD: settings.retention_fraudips,
        layout.OFFENDERS: settings.retention_offenders,
        layout.REQUESTS: settings.retention_requests or settings.retention_iprecords,
        layout.EVENTS: (events := settings.retention_events or settings.retention_iprecords),
        layout.REVIEWS: events,
        layout.INCIDENTS: settings.retention_offenders,
    }
    return {t: seconds for t, own in chosen.items() if (seconds := own or settings.retention_all)}
