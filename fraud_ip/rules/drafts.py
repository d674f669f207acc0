"""Thresholds that somebody types to try them out, beside the rules in force.

A draft holds no list, so it can name no file, URL or environment variable.
"""

from collections.abc import Sequence

import yaml

from fraud_ip.base.values import exact_duration
from fraud_ip.errors import UsageError
from fraud_ip.lists.feeds.loading import LoadedList, load_lists
from fraud_ip.lookup.interface import Lookup
from fraud_ip.lookup.tags import Tags
from fraud_ip.rules.file import check_geo, rules_location
from fraud_ip.rules.in_force import Policy
from fraud_ip.rules.language.parsing import Rules, parse_rules
from fraud_ip.rules.language.yaml_values import Value
from fraud_ip.rules.packs import PACKS, load_pack
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings

EXAMPLE = "many-missing:\n  status: 404\n  distinct: path\n  count: 20\n  within: 5m\n"
_NAME, _LONGEST = "the draft", 20_000
_TUNABLE = ("per", "distinct", "count", "within", "expires", "action")
_SECTIONS = ("block", "allow", "tag", "packs", "paths", "filters", "forms", "incidents")


def read_draft(
    settings: Settings, rules: Rules, loaded: Sequence[LoadedList], lookup: Lookup, text: str
) -> Policy:
    """The draft's thresholds alone. They may use all that `rules` names."""
    edits = _thresholds_in(text)
    edited = parse_rules(rules.content, rules_location(settings), edits)
    if not (thresholds := tuple(rule for rule in edited.thresholds if rule.name in edits)):
        raise UsageError(f"{_NAME} has no rule that is enabled")
    check_geo(settings, thresholds, _NAME)
    have = {one.spec.name: one for one in loaded}
    named = Rules(edited.lists, thresholds).named_lists
    lists = [have[spec.name] for spec in named if spec.name in have]
    lists += load_lists([spec for spec in named if spec.name not in have], settings)
    return Policy(lookup, thresholds, Tags().with_lists(lists))


def draft_of(rules: Rules, name: str) -> str:
    """A rule in force as text to edit. Of a pack's rule, that is its numbers."""
    written = Value.parse(rules.content, "the rules").mapping().get("thresholds")
    own = written.mapping().get(name) if written else None
    keys = {key: value for key, value in _packed(name).items() if key in _TUNABLE}
    keys |= own.mapping() if own else {}
    return str(yaml.serialize(_mapping({name: _mapping({k: v.node for k, v in keys.items()})})))


def description_of(rule: Threshold) -> str:
    """What it catches, in a sentence."""
    if catches := _packed(rule.name).get("catches"):
        return catches.read(str)
    words = f"{rule.count:,} " + (
        f"different values of {rule.distinct} in " if rule.distinct else ""
    )
    words += rule.noun if rule.count == 1 else rule.source
    words += f" with {rule.filter}" if str(rule.filter) else ""
    words += f" for one {' and '.join(rule.per)}" if rule.per != ("client",) else ""
    words += f" within {exact_duration(rule.within)}" if rule.count > 1 else ""
    return f"{rule.reason}: {words}" if rule.reason else words


def _thresholds_in(text: str) -> dict[str, Value]:
    """With or without `thresholds:` above them, or one rule's keys with no name."""
    if len(text) > _LONGEST:
        raise UsageError(f"{_NAME} may have {_LONGEST:,} characters; for more, run `backtest`")
    if not any(line.partition("#")[0].strip() for line in text.splitlines()):
        raise UsageError("write a rule, such as `login: {status: 401, count: 20, within: 5m}`")
    keys = (root := Value.parse(text, _NAME)).mapping()
    if section := next((keys[name] for name in _SECTIONS if name in keys), None):
        raise section.error("only thresholds can be tried here; for a whole file, run `backtest`")
    if list(keys) == ["thresholds"]:
        return keys["thresholds"].mapping()
    return {"draft": root} if "count" in keys else keys


def _packed(name: str) -> dict[str, Value]:
    pack = name.partition(".")[0]
    found = load_pack(pack).thresholds.get(name) if pack in PACKS else None
    return found[1] if found else {}


def _mapping(nodes: dict[str, yaml.Node]) -> yaml.Node:
    pairs = [(yaml.ScalarNode("tag:yaml.org,2002:str", key), node) for key, node in nodes.items()]
    return yaml.MappingNode("tag:yaml.org,2002:map", pairs, flow_style=False)
