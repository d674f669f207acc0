"""The `incidents:` section."""

from fraud_ip.base import values
from fraud_ip.parsing.events import NAMES
from fraud_ip.rules.fields import Source
from fraud_ip.rules.filters import Filter, Number, Text, all_of, any_of
from fraud_ip.rules.language.filter_keys import FilterContext, request_path
from fraud_ip.rules.language.forms import Forms
from fraud_ip.rules.language.named_filters import NamedFilters
from fraud_ip.rules.language.yaml_values import Value, optional
from fraud_ip.rules.seen import MAX_QUESTIONS
from fraud_ip.rules.threshold import Gauge, Share
from fraud_ip.rules.watching import CARD_TESTING, GAUGE, KINDS, STUFFING, Watching

_FORMS = {STUFFING: "login", CARD_TESTING: "payment"}
_NAMED = ("web.asset", "web.agent")
#: An attack goes on while it gets our own answers, or a rate limit's.
_TURNED_AWAY = Number("status", frozenset((status, status) for status in (401, 403, 429, 444)))


def read_incidents(
    root: Value, section: Value | None, filters: NamedFilters, forms: Forms, scope: FilterContext
) -> Watching:
    """Events are always watched. Requests are with the web pack, which knows what they are."""
    if section and section.is_scalar and not section.is_empty:
        if not section.read(values.boolean):
            return Watching()
        section = None
    given = section.mapping(KINDS) if section else {}
    keys = {kind: value.mapping(("enabled", "action", "path")) for kind, value in given.items()}
    kinds = tuple(k for k in KINDS if optional(keys.get(k, {}), "enabled", values.boolean, True))
    challenges = {}
    for kind, own in keys.items():
        if optional(own, "action", values.one_of("watch", "challenge"), "watch") == "challenge":
            challenges[kind] = optional(own, "path", request_path, None)
        elif "path" in own:
            raise own["path"].error("is that of the challenge, so add `action: challenge`")
    gauges, has_web = [], filters.has("web.asset")
    for kind, name in ((kind, _FORMS[kind]) for kind in kinds if kind in _FORMS):
        named = Text("event", regexes=frozenset([NAMES[name]]))
        tries = all_of([named, Text("outcome", frozenset(["success", "failure"]))])
        gauges.append(_gauge("events", kind, tries, Text("outcome", frozenset(["failure"]))))
        if has_web:
            sent, failed = forms.of_kind(name, root, scope)
            gauges.append(_gauge("requests", kind, sent, any_of([failed, _TURNED_AWAY])))
            if len(gauges[-1].questions) > MAX_QUESTIONS:
                raise root.error(f"the {name} forms have over {MAX_QUESTIONS} `seen` filters")
    assets, agents = (filters.named(n, root, scope) if has_web else None for n in _NAMED)
    if any(each and each != each.bound(True) for each in (assets, agents)):
        raise root.error(f"{' and '.join(_NAMED)} cannot have a `seen`, unless `incidents: false`")
    return Watching(kinds, tuple(gauges), assets, agents, challenges)


def _gauge(source: Source, kind: str, tries: Filter, failed: Filter) -> Gauge:
    name = f"{GAUGE}{source} {kind}"
    return Gauge(name, 2**40, 1, lateness=5, filter=tries, share=Share(failed), source=source)
