"""Thresholds: so many matching requests within a sliding window make a client an offender.

1. Workers turn each part of a batch into events, sorted by a hash of rule and group (`events`).
2. The driver plans a step from their summaries and the state, reading no row (`steps`).
3. Each shard, a range of hashes, is advanced on its own, in any process (`shards`). If events ask
   what else was seen, a round of answers comes first (`evidence`).
4. The driver makes the new state from the shards' reports, and commits it with their offenders.

All of it is pure. `fraud_ip.pipeline.judging` moves the files.
"""
