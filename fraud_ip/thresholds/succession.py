"""Which stored state a rule goes on from, and which outlast a batch that has no use for them.

The stream's rules are the ones that an output path lives by, so a rule that it no longer has is
forgotten. A scan is a visitor: it may have other rules or none, and must leave the windows of the
stream, or of another scan, for their return. So a name may have several states, oldest first.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from fraud_ip.thresholds.clocks import Clocks, SourcePartition
from fraud_ip.thresholds.filters import filters_of
from fraud_ip.thresholds.offences import Window
from fraud_ip.thresholds.state import Named, RuleState, WindowState
from fraud_ip.thresholds.threshold import Threshold

#: Microseconds that scans wait for a return: a week, as Kafka keeps records by default.
PATIENCE = 7 * 86_400 * 10**6


def carried_over(state: WindowState, rule: Threshold, is_scan: bool) -> RuleState:
    """A rule's own state, or else a namesake's. Requests chosen by other filters do not count."""
    blank = RuleState(filters_of(rule), window=Window.of(rule))
    namesakes = [held for name, held in state.named() if name == rule.name]
    if not namesakes:
        return blank
    nearest = namesakes[-1 if is_scan else 0]
    held = next((held for held in namesakes if _is_same_rule(held, blank)), nearest)
    if held.filters != blank.filters:
        return replace(blank, offences=held.offences)
    return replace(held, window=blank.window, idle_since=None)


def beside_others(state: WindowState, own: Mapping[str, RuleState], now: int) -> list[Named]:
    """A scan's states, among those that it found and had no rule for."""
    new, kept = dict(own), []
    for name, held in state.named():
        if name in new and _is_same_rule(held, new[name]):
            kept.append((name, new.pop(name)))
        elif held.idle_since is None:
            kept.append((name, replace(held, idle_since=now)))
        elif now - held.idle_since <= PATIENCE + _span(held):
            kept.append((name, held))
    return [*kept, *new.items()]


def awaited(clocks: Clocks, topic_ids: Collection[str]) -> set[SourcePartition]:
    """The stream's partitions, in which unread records gather while a scan holds the output."""
    return {
        partition
        for partition, clock in clocks.partitions.items()
        if partition[0] in topic_ids
        and clock.event_time is not None
        and clocks.now - clock.heard <= PATIENCE
    }


def _is_same_rule(one: RuleState, other: RuleState) -> bool:
    return (one.filters, one.window) == (other.filters, other.window)


def _span(held: RuleState) -> int:
    return held.window.reach + held.window.expires if held.window else 0
