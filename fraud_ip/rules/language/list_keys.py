"""One list of the rules file. docs/lists.md describes its keys."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from fraud_ip.base import values
from fraud_ip.infra.storage import local_path
from fraud_ip.lists.feeds.catalogue import NamedFeed, catalogue
from fraud_ip.lists.spec import PRIVATE, ListSpec, Section, Selection, is_url
from fraud_ip.rules.language.yaml_values import Value, optional, percentage, suggestion
from fraud_ip.settings import secrets
from fraud_ip.settings.loading import locate

_FILE_KEYS = ("refresh", "column", "end_column", "where", "score_column", "min_score", "max_shrink")
#: The keys that say where a list comes from, and the other keys that each one takes.
_SOURCES = {
    "path": _FILE_KEYS,
    "url": (*_FILE_KEYS, "headers"),
    "feed": (*_FILE_KEYS, "headers", "url"),
    "entries": (),
    "builtin": (),
}


def read_list(name: str, section: Section, value: Value) -> ListSpec:
    keys = value.mapping((*_SOURCES, *_SOURCES["url"]))
    sources = [key for key in keys if key in _SOURCES and not (key == "url" and "feed" in keys)]
    if len(sources) != 1:
        raise value.error(f"give exactly one of {', '.join(_SOURCES)}")
    source = sources[0]
    for key in keys:
        if key != source and key not in _SOURCES[source]:
            raise keys[key].error(f"does not apply to a list with `{source}`")
    if source == "builtin":
        keys[source].read(values.one_of("private"))
        return ListSpec(name, section, entries=PRIVATE)
    if source == "entries":
        return ListSpec(name, section, entries=tuple(v.read(str) for v in keys[source].items()))
    if source == "feed":
        spec = _from_feed(ListSpec(name, section), keys)
    else:
        locate_it = _url if source == "url" else lambda path: _beside(value.file, path)
        spec = ListSpec(name, section, keys[source].read(locate_it))
    headers = keys["headers"].mapping() if "headers" in keys else {}
    return replace(
        spec,
        selection=_selection(keys, spec.selection),
        headers=tuple((key, item.read(secrets.with_variables)) for key, item in headers.items()),
        refresh=optional(keys, "refresh", values.duration, spec.refresh),
        max_shrink=optional(keys, "max_shrink", lambda t: float(percentage(t)), spec.max_shrink),
    )


def _from_feed(spec: ListSpec, keys: dict[str, Value]) -> ListSpec:
    """A mirror, which `url` names, may be asked as often as its owner likes."""
    feed = keys["feed"].read(_feed)
    if spec.action not in feed.sections:
        sections = " or ".join(f"`{section}:`" for section in feed.sections)
        raise keys["feed"].error(f"{feed.name} belongs under {sections}. {feed.about}")
    refresh = optional(keys, "refresh", values.duration, feed.refresh)
    if refresh < feed.least_refresh and "url" not in keys:
        least = values.exact_duration(feed.least_refresh)
        raise keys["refresh"].error(f"{feed.name} may be fetched at most once in {least}")
    location = optional(keys, "url", _url, feed.url)
    return replace(
        spec, location=location, selection=feed.selection, refresh=refresh, feed=feed.name
    )


def _selection(keys: dict[str, Value], default: Selection) -> Selection:
    where = keys["where"].mapping() if "where" in keys else {}
    chosen = Selection(
        optional(keys, "column", str, default.column),
        optional(keys, "score_column", str, default.score_column),
        optional(keys, "min_score", _number, default.min_score),
        optional(keys, "end_column", str, default.end_column),
        tuple((key, tuple(v.read(str) for v in item.items())) for key, item in where.items())
        or default.where,
    )
    if "score_column" in keys and chosen.min_score is None:
        raise keys["score_column"].error("has no effect without min_score")
    if "end_column" in keys and chosen.column is None:
        raise keys["end_column"].error("needs `column` too, for the start of each range")
    return chosen


def _feed(written: str) -> NamedFeed:
    name = re.sub(r"[_ .]", "-", written.lower())
    if name not in catalogue():
        raise ValueError(f"no feed has this name; {suggestion(name, catalogue())}")
    return catalogue()[name]


def _beside(rules_file: str, path: str) -> str:
    if is_url(path):
        raise ValueError("this is a URL; write `url:` in place of `path:`")
    if (local := local_path(rules_file)) is not None:
        return locate(path, Path(local).parent)
    if local_path(path) != path:
        return path
    remote = urlsplit(rules_file)
    joined = posixpath.normpath(posixpath.join(posixpath.dirname(remote.path), path))
    return f"{remote.scheme}://{remote.netloc}{joined}"


def _url(written: str) -> str:
    url = secrets.with_variables(written)
    if not is_url(url) or not urlsplit(url).hostname:
        raise ValueError("expected http:// or https://; a file, also on HDFS, takes `path:`")
    return url


def _number(written: str) -> float:
    if not re.fullmatch(r"-?\d*\.?\d+", written, re.ASCII):
        raise ValueError("expected a number, such as 3 or 0.75")
    return float(written)
