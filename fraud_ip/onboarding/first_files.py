"""The settings and the rules that `init` writes."""

import json
from collections.abc import Iterator, Mapping, Sequence

import javaproperties

from fraud_ip.lists.feeds.catalogue import catalogue
from fraud_ip.lists.spec import ListSpec, is_url
from fraud_ip.onboarding.sample import Sample
from fraud_ip.settings import is_secret_key, redact

SETTINGS, RULES = "streaming.properties", "rules.yaml"
_BLOCK_FEEDS = ("spamhaus-drop", "spamhaus-drop-v6", "ipsum")
#: Each is named after a word of its user agent.
_ALLOW_FEEDS = ("googlebot", "bingbot", "applebot", "uptimerobot")
_WORKING = {"rules.file": RULES, "output.path": "fraud-ip-data", "batch.interval": "1s"}
_OPTIONAL = {
    "log.timezone": "America/New_York",
    "broker.list": "localhost:9092",
    "topic": "iprecords",
    "trusted.proxies": "10.0.0.0/8",
    "geo.databases": "GeoLite2-Country.mmdb,GeoLite2-ASN.mmdb",
    "alerts.notify": "${env:ALERTS_URL}",
    "retention.all": "30d",
}


def trusted_proxies(sample: Sample | None, *, sure: bool) -> str:
    found = sample.suspicions if sample else ()
    return ",".join(net for each in found if each.is_sure == sure for net in each.networks)


def feeds(sample: Sample | None) -> dict[str, list[str]]:
    """By section: well-kept lists of attackers, and the crawlers and monitors in the log."""
    friends = [name for name in _ALLOW_FEEDS if sample and sample.has_agent(name)]
    return {"block": list(_BLOCK_FEEDS), **({"allow": friends} if friends else {})}


def settings_text(given: Mapping[str, str], sample: Sample | None) -> str:
    """`given` are the user's own keys. A secret is left for the user to fill in."""
    secret = {key for key, text in given.items() if is_secret_key(key) or redact(text) != text}
    chosen = _WORKING | {key: text for key, text in given.items() if key not in secret}
    chosen["rules.file"] = RULES
    proxies = filter(None, (chosen.get("trusted.proxies"), trusted_proxies(sample, sure=True)))
    if joined := ",".join(proxies):
        chosen["trusted.proxies"] = joined
    optional = {key: text for key, text in _OPTIONAL.items() if key not in chosen}
    optional |= dict.fromkeys(sorted(secret), "${env:NAME}")
    if perhaps := trusted_proxies(sample, sure=False):
        optional["trusted.proxies"] = ",".join(filter(None, (joined, perhaps)))
    lines = [
        "# Pass this file with -c. Relative paths start at its folder.",
        *(_assignment(key, text) for key, text in chosen.items()),
        "",
        "# Take the # from what you need. `run` and `scan` need no Kafka.",
        *(f"#{_assignment(key, text)}" for key, text in optional.items()),
    ]
    return "".join(f"{line}\n" for line in lines)


def rules_text(sample: Sample | None, own: Sequence[ListSpec]) -> str:
    """`own` are the user's own lists."""
    return "".join(f"{line}\n" for line in _rules(sample, own))


def _assignment(key: str, text: str) -> str:
    line = javaproperties.join_key_value(key, text, ensure_ascii=False)
    return line.replace("\\:", ":")  # only a key needs that, and none has a colon


def _rules(sample: Sample | None, own: Sequence[ListSpec]) -> Iterator[str]:
    yield "# What counts as fraud. A running job picks up each edit; `fraud-ip backtest` tries one."
    yield ""
    yield "# Probes, exploits, password guessing, card testing and scraping. The second pack is"
    yield "# idle until your application logs its logins and payments."
    yield "packs: [web, events]"
    yield ""
    yield "# Public lists. Each is downloaded once you take the # from it and from its section."
    for section in ("block", "allow"):
        files, names = [s for s in own if s.action == section], feeds(sample).get(section, [])
        if files or names:
            yield f"{section}:" if files else f"#{section}:"
        for spec in files:
            source = {"url" if is_url(str(spec.location)) else "path": spec.location}
            yield f"  {json.dumps(spec.name)}: {json.dumps(source, ensure_ascii=False)}"
        for name in names:
            yield f"#  {name}: {{feed: {name}}}  # {catalogue()[name].about}"
