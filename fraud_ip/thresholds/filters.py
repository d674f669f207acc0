"""Which lines pass a rule's status, method and path filters.

Parsing a request is dear, so a line is parsed only if its text shows that it might pass.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.logs.parser import LogParser
from fraud_ip.thresholds.threshold import Threshold

# A log can spell any letter or digit as an escape, which hides it from a search of the text.
# This has a pass of its own, because a search is fastest when it has one first letter.
_ESCAPE = r"\\(?:u00|x)[3-7]"


def matching_lines(
    rules: Sequence[Threshold], records: pa.StringArray, eligible: Mask, parser: LogParser
) -> list[Mask]:
    """For each rule, the eligible lines that pass its filters. No line is parsed twice."""
    matches = [eligible] * len(rules)
    filtered = {n: rule for n, rule in enumerate(rules) if any(filters_of(rule))}
    if not filtered:
        return matches
    likely = np.logical_or.reduce([_might_pass(rule, records) for rule in filtered.values()])
    likely |= as_mask(pc.match_substring_regex(records, _ESCAPE))
    likely &= eligible
    requests = parser.requests(records.filter(likely))
    for n, rule in filtered.items():
        matches[n] = likely.copy()
        matches[n][likely] = _passes(rule, requests)
    return matches


def filters_of(rule: Threshold) -> list[list[str]]:
    """A rule's statuses, paths and methods, in a form that is equal for equal filters."""
    return [sorted(set(map(str, values))) for values in (rule.status, rule.paths, rule.methods)]


def _might_pass(rule: Threshold, records: pa.StringArray) -> Mask:
    """The lines that have, for each filter, the longest word of one of its values."""
    likely = np.ones(len(records), np.bool_)
    for values in filters_of(rule):
        words = [max(re.split("[^A-Za-z0-9]", value), key=len) for value in values]
        if words and all(words):
            found = as_mask(pc.match_substring_regex(records, "|".join(words), ignore_case=True))
            likely[likely.nonzero()] = found
            records = records.filter(found)
    return likely


def _passes(rule: Threshold, requests: pa.RecordBatch) -> Mask:
    passes = np.ones(len(requests), np.bool_)
    if rule.status:
        passes &= as_mask(pc.is_in(requests["status"], pa.array(rule.status)))
    if rule.methods:
        passes &= as_mask(pc.is_in(pc.ascii_upper(requests["method"]), pa.array(rule.methods)))
    if rule.paths:
        passes &= as_mask(pc.match_substring_regex(requests["path"], _path_pattern(rule.paths)))
    return passes


def _path_pattern(paths: Sequence[str]) -> str:
    """Matches a request target that has one of these paths, whatever its host and query."""
    choices = "|".join("[^?#]*".join(map(re.escape, path.split("*"))) for path in paths)
    return f"^(?:(?i:https?)://[^/?#]*)?(?:{choices})(?:[?#]|$)"
