"""Where each partition is read from, and whether Kafka still has what comes next."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.cluster import Cluster, Offsets, Ranges, Topic
from fraud_ip.settings import Settings
from fraud_ip.tables.log.commit import Gap, State, TopicPosition

log = logging.getLogger(__name__)
Topics = Mapping[str, Topic]
CUT_OFF = "cut off the end of the log"
_GAPS_KEPT = 1000


class DataLossError(FraudIpError):
    """Records that were never read are gone from Kafka."""


def resume(settings: Settings, cluster: Cluster, state: State) -> tuple[Topics, State]:
    """The topics as they are now, and the state with a position for each of their partitions."""
    cluster_id = cluster.id()
    known = [name for name in settings.topics if _sources_named(state, cluster_id, name)]
    present = identify(state, cluster_id, cluster.describe(settings.topics, expected=known))
    state = _with_first_ids(state, cluster_id, present)
    gaps = [
        gap
        for name in settings.topics
        for gap in _lost_with_topic(state, cluster_id, name, present.get(name))
    ]
    _check(settings, gaps)
    topics = {name: present.get(name) or cluster.ensure_topic(name) for name in settings.topics}
    topics = identify(state, cluster_id, topics)
    partitions = [(name, number) for name, topic in topics.items() for number in topic.partitions]
    earliest, latest = cluster.earliest(partitions), cluster.latest(partitions)
    starts = earliest if state.topics else _first_offsets(settings, cluster, earliest, latest)

    positions = dict(state.topics)
    for name, topic in topics.items():
        position = positions.get(topic.id, TopicPosition(name, cluster_id, {}, {}))
        first = {number: starts[name, number] for number in topic.partitions} | dict(position.first)
        following = first | dict(position.next)
        for number in topic.partitions:
            offset, oldest, end = following[number], earliest[name, number], latest[name, number]
            if offset < oldest:
                gaps.append(Gap(name, topic.id, number, offset, oldest, "expired"))
            elif offset > end:
                gaps.append(Gap(name, topic.id, number, end, offset, CUT_OFF))
            following[number] = min(max(offset, oldest), end)
        positions[topic.id] = replace(position, first=first, next=following)
    _check(settings, gaps)
    for gap in gaps:
        log.warning("skipping lost records: %s", gap)
    return topics, replace(state, topics=positions, gaps=(*state.gaps, *gaps)[-_GAPS_KEPT:])


def identify(state: State, cluster: str, topics: Topics) -> dict[str, Topic]:
    """The topics under their source ids.

    One for which the brokers give no id is the source that last had its name in this cluster,
    even if that has an id: in a rolling upgrade only some brokers know it.
    """

    def source_id(name: str) -> str:
        known = _sources_named(state, cluster, name)
        return known[-1] if known else source_by_name(state, cluster, name)

    return {
        name: replace(topic, id=source_id(name)) if topic.id == name else topic
        for name, topic in topics.items()
    }


def source_by_name(state: State, cluster: str, name: str) -> str:
    """The source id of a topic that has no id: its name, unless another cluster's has that."""
    is_taken = name in state.topics and state.topics[name].cluster != cluster
    return f"{name}@{cluster}" if is_taken else name


def _sources_named(state: State, cluster: str, name: str) -> list[str]:
    """The ids of the sources that have had this name, oldest first."""
    return [key for key, at in state.topics.items() if (at.cluster, at.name) == (cluster, name)]


def _with_first_ids(state: State, cluster: str, topics: Topics) -> State:
    """A topic that an upgrade has given its first id goes on under it, from where it stood."""
    positions = dict(state.topics)
    for name, topic in topics.items():
        last = source_by_name(state, cluster, name)
        if topic.id not in positions and _sources_named(state, cluster, name)[-1:] == [last]:
            log.info("the brokers have given %s its first id, %s", name, topic.id)
            positions[topic.id] = replace(positions[last], first=positions[last].next)
    return replace(state, topics=positions)


def _lost_with_topic(state: State, cluster: str, name: str, now: Topic | None) -> Iterator[Gap]:
    """On the same cluster, a known name with a new id is a topic that was deleted."""
    if now and now.id in state.topics:
        return
    for source_id in _sources_named(state, cluster, name)[-1:]:
        reason = "the topic was recreated" if now else "the topic was deleted"
        for number, offset in state.topics[source_id].next.items():
            yield Gap(name, source_id, number, offset, None, reason)


def _check(settings: Settings, gaps: list[Gap]) -> None:
    if gaps and settings.on_data_loss == "fail":
        raise DataLossError(
            f"Kafka has lost records: {'; '.join(map(str, gaps))}. To record the gap and go on,"
            " start once with --set on.data.loss=skip"
        )


def _first_offsets(
    settings: Settings, cluster: Cluster, earliest: Offsets, latest: Offsets
) -> Offsets:
    if isinstance(settings.starting_offsets, str):
        return latest if settings.starting_offsets == "latest" else earliest
    found = cluster.at_time(earliest, settings.starting_offsets)
    return {key: min(offset, latest[key]) for key, offset in found.items()}


def offsets(state: State, topics: Topics) -> Offsets:
    """The next offset to read in each partition of these topics."""
    return {
        (name, number): state.topics[topic.id].next[number]
        for name, topic in topics.items()
        for number in topic.partitions
    }


def backlog(starts: Offsets, ends: Offsets) -> Offsets:
    """How many offsets each partition that is behind has to go."""
    return {key: ends[key] - start for key, start in starts.items() if ends[key] > start}


def next_ranges(starts: Offsets, ends: Offsets, limit: int) -> Ranges:
    """At most `limit` offsets, shared out by how far each partition is behind."""
    behind = backlog(starts, ends)
    total, left, ranges = sum(behind.values()), limit, {}
    for key, size in behind.items():
        share = min(size, -(-size * left // total))
        total, left = total - size, left - share
        if share:
            ranges[key] = range(starts[key], starts[key] + share)
    return ranges


def advanced(state: State, topics: Topics, ranges: Ranges) -> State:
    """The state once these ranges are read."""
    positions = dict(state.topics)
    for (name, number), offset_range in ranges.items():
        position = positions[topics[name].id]
        positions[topics[name].id] = replace(
            position, next={**position.next, number: offset_range.stop}
        )
    return replace(state, topics=positions)
