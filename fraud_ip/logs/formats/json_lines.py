"""JSON lines: a server's record (nginx, Caddy, Traefik), or a shipper's envelope around a line.

Keys are matched exactly and at their own depth, because visitors name the keys of header objects.
In each list the first key that a line has counts.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.arrays import Mask, as_mask
from fraud_ip.logs.fields import REQUEST, Wanted
from fraud_ip.logs.formats.json_objects import Objects, as_text, whole_values
from fraud_ip.logs.patterns import ADDRESS, Columns, kept, matches, only


def _keys(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# The peer comes before what a server has itself made of a forwarded header.
_CLIENT_KEYS = _keys(
    "remote_addr request.remote_ip request.remote_addr ClientAddr remote_ip remoteAddr remoteIP"
    " remoteIp remote_address remote_host httpRequest.remoteIp request.client_ip client_ip clientip"
    " clientIP clientIp client_addr ClientHost"
)
# A shipper may use these for something else.
_VAGUE_CLIENT_KEYS = _keys("remote client.ip source.ip src_ip client ip")
_FIELD_KEYS = {
    "forwarded": _keys(
        "http_x_forwarded_for x_forwarded_for x-forwarded-for X-Forwarded-For forwarded_for xff"
        " request.headers.X-Forwarded-For request_X-Forwarded-For ClientHost"
    ),
    "time": _keys(
        "time_iso8601 time_local msec StartUTC StartLocal ts timestamp time @timestamp date"
    ),
    "request": _keys("request request_line"),
    "method": _keys("request_method method request.method RequestMethod http.request.method"),
    "path": _keys("request_uri request.uri RequestPath uri path url.original url"),
    "query": _keys("args query_string query"),
    "protocol": _keys("server_protocol protocol request.proto RequestProtocol"),
    "status": _keys("status DownstreamStatus status_code code http.response.status_code"),
    "bytes_sent": _keys(
        "body_bytes_sent bytes_sent size bytes DownstreamContentSize http.response.body.bytes"
    ),
    "referrer": _keys(
        "http_referer http_referrer referer referrer request.headers.Referer request_Referer"
    ),
    "user_agent": _keys(
        "http_user_agent user_agent.original user_agent request.headers.User-Agent"
        " request_User-Agent userAgent agent"
    ),
}
# Filebeat, Logstash and Vector; journald; Fluent Bit and Docker; Loki; Google Cloud.
_INNER_KEYS = _keys("event.original message MESSAGE json log line textPayload jsonPayload")


def record_or_envelope(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """Every JSON object. One that names a client is a record, whatever its message says."""
    claimed = _are_objects(lines)
    if not claimed.any():
        return claimed, {}
    objects = Objects(kept(claimed, lines))
    absent = pa.nulls(int(claimed.sum()), pa.string())

    def values(keys: tuple[str, ...]) -> pa.StringArray:
        found = objects.first_of(keys)
        return absent if found is None else found

    clients, inner = values(_CLIENT_KEYS), values(_INNER_KEYS)
    if clients.null_count:
        vague = values(_VAGUE_CLIENT_KEYS)
        is_request = as_mask(pc.or_(inner.is_null(), values(_FIELD_KEYS["status"]).is_valid()))
        clients = pc.coalesce(clients, only(is_request & matches(f'"{ADDRESS}"', vague), vague))
    is_record = as_mask(clients.is_valid())

    columns = {"inner": _inner_lines(only(~is_record, inner))}
    if is_record.any():
        raw = {name: values(_FIELD_KEYS[name]) for name in _FIELD_KEYS.keys() & wanted}
        if "request" in raw:
            # Some formats give the key `request` to the path alone.
            is_path = as_mask(pc.starts_with(raw["request"], '"/'))
            raw["path"] = pc.coalesce(raw["path"], only(is_path, raw["request"]))
        for name, found in (raw | {"client": clients}).items():
            if name in wanted and found is not absent:
                usable = found if name in REQUEST else whole_values(found)
                columns[name] = as_text(only(is_record, usable))
    return claimed, columns


def envelope(lines: pa.StringArray, wanted: Wanted) -> tuple[Mask, Columns]:
    """Only the JSON objects that hold a line."""
    claimed = _are_objects(lines)
    inner = Objects(lines.filter(claimed)).first_of(_INNER_KEYS) if claimed.any() else None
    if inner is None:
        return np.zeros(len(lines), np.bool_), {}
    claimed[claimed] = as_mask(inner.is_valid())
    return claimed, {"inner": _inner_lines(inner.drop_null())}


def _are_objects(lines: pa.StringArray) -> Mask:
    # A visitor's text at the start of another format's line cannot have a bare quote.
    braced = as_mask(pc.starts_with(lines, "{"))
    return matches(r'\{\s*"', lines) if braced.any() else braced


def _inner_lines(values: pa.StringArray) -> pa.StringArray:
    """A shipper holds a line as a string, or as an object if it has decoded it."""
    return pc.if_else(pc.starts_with(values, "{"), values, as_text(values))
