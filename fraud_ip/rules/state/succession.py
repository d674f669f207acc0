"""Which stored state a rule goes on from, and which outlast a batch that has no use for them.

The stream's rules are the ones that an output path lives by, so a rule that it no longer has is
forgotten. A scan is a visitor: it may have other rules or none, and must leave the windows of the
stream, or of another scan, for their return. So a name may have several states, oldest first.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from fraud_ip.rules.engine.clocks import Clocks, SourcePartition
from fraud_ip.rules.engine.windows import Window
from fraud_ip.rules.state.index import RuleState, WindowState
from fraud_ip.rules.threshold import Threshold

#: Microseconds that scans wait for a return: a week, as Kafka keeps records by default.
PATIENCE = 7 * 86_400 * 10**6


def carried_over(
    state: WindowState, rule: Threshold, is_scan: bool, new_owners: Iterator[int]
) -> RuleState:
    """A rule's own state, or else that of another rule with its name.

    Requests chosen by other filters do not count. A scan reads the other's rows, but writes as a
    new owner, whom the other does not read.
    """
    blank = RuleState(rule.name, rule.fingerprint, Window.of(rule), (), ())
    same_name = [held for held in state.rules if held.name == rule.name] or [blank]
    nearest = same_name[-1 if is_scan else 0]
    held = next((held for held in same_name if _is_same_rule(held, blank)), nearest)
    requests, offences = held.requests, held.offences
    if held.fingerprint != blank.fingerprint:
        requests = ()
    is_apart = is_scan and not _is_same_rule(held, blank)
    stored = {owner for run in state.runs for owner in run.spans}

    def owners(former: tuple[int, ...]) -> tuple[int, ...]:
        own = next(new_owners) if is_apart or not former else former[-1]
        return (*(owner for owner in former if owner in stored and owner != own), own)

    forgotten = held.forgotten if requests else None
    return replace(blank, requests=owners(requests), offences=owners(offences), forgotten=forgotten)


def beside_others(state: WindowState, own: Sequence[RuleState], now: int) -> list[RuleState]:
    """A scan's states, among those that it found and had no rule for."""
    new, kept = {held.name: held for held in own}, []
    for held in state.rules:
        if held.name in new and _is_same_rule(held, new[held.name]):
            kept.append(new.pop(held.name))
        elif held.idle_since is None:
            kept.append(replace(held, idle_since=now))
        elif now - held.idle_since <= PATIENCE + _span(held):
            kept.append(held)
    return [*kept, *new.values()]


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
    return (one.fingerprint, one.window) == (other.fingerprint, other.window)


def _span(held: RuleState) -> int:
    return held.window.reach + held.window.expires if held.window else 0
