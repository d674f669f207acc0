"""One line of each kind that `auto` reads, with what it says."""

import json

from tests.parsing.reading import COMBINED, EVERYTHING, REQUEST, TAIL, TIME, VISITOR, WHEN

ORIGIN = {"client": VISITOR, "event_time": WHEN}
HOST = {"host": "shop.example"}
NGINX_JSON = json.dumps(
    {
        "time_local": "05/Mar/2024:11:00:00 +0100",
        "remote_addr": VISITOR,
        "request": "GET /a?b=1 HTTP/1.1",
        "status": "200",
        "body_bytes_sent": 5,
        "http_referer": "http://r.example/",
        "http_user_agent": "ua 1",
    }
)
CADDY = {
    "level": "info",
    "ts": 1709632800.0,
    "msg": "handled request",
    "request": {
        "remote_ip": VISITOR,
        "client_ip": "198.51.100.9",
        "proto": "HTTP/1.1",
        "method": "GET",
        "uri": "/a?b=1",
        "headers": {"User-Agent": ["ua 1"], "Referer": ["http://r.example/"]},
    },
    "size": 5,
    "status": 200,
}
TRAEFIK = {
    "ClientAddr": f"{VISITOR}:50000",
    "ClientHost": "198.51.100.9",
    "DownstreamContentSize": 5,
    "DownstreamStatus": 200,
    "RequestMethod": "GET",
    "RequestPath": "/a?b=1",
    "RequestProtocol": "HTTP/1.1",
    "StartUTC": "2024-03-05T10:00:00.000000123Z",
    "request_Referer": "http://r.example/",
    "request_User-Agent": "ua 1",
    "time": "2024-03-05T10:00:09Z",
}
HAPROXY = "[05/Mar/2024:10:00:00.000] www~ app/s1 0/0/1/2/3 200 5 - - ---- 1/1/0/0/0 0/0"
ELB = '192.0.2.9:80 0.001 0.002 0.000 200 200 34 5 "GET https://shop.example:443/a?b=1 HTTP/1.1" "ua 1" - -'
APACHE_ERROR = "[Tue Mar 05 10:00:00.000000 2024] [core:error] [pid 7:tid 8]"
NGINX_ERROR = "2024/03/05 10:00:00 [error] 7#7: *3"

PREFIXES = {
    "RFC 3164": "<190>Mar  5 10:00:01 web1 nginx: ",
    "syslog file": "Mar 15 10:00:01 web1.example httpd[77]: ",
    "syslog with no host": "Mar  5 10:00:01 nginx: ",
    "syslog with no tag": "Mar  5 10:00:01 192.0.2.9 ",
    "syslog with no colon": "Mar  5 10:00:01 192.0.2.9 nginx ",
    "syslog in German": "Mär 05 10:00:01 web1 nginx[7]: ",
    "syslog with an ISO time": "2024-03-05T12:00:01.123456+02:00 2001:db8::9 nginx: ",
    "RFC 5424": "<190>1 2024-03-05T10:00:01Z web1 nginx 7 - - \ufeff",
    "RFC 5424 with nothing known": "<190>1 - - - - - - ",
    "RFC 5424 with data": '210 <190>1 2024-03-05T10:00:01Z web1 nginx - - [a@1 b="x\\] y"][c] ',
    "CRI": "2024-03-05T10:00:01.123456789Z stdout F ",
    "docker logs -t": "2024-03-05T10:00:01.123456789Z ",
    "docker compose": "web-1  | ",
    "docker service": "web.1.a1b2c3@node-1    | ",
    "journalctl with no date": "web1 nginx[7]: ",
    "journalctl with no date or process id": "web1 nginx: ",
    "journalctl short-monotonic": "[  812.123456] web1 nginx[7]: ",
    "journalctl short-unix": "1709632801.123456 web1 nginx[7]: ",
    "journalctl short-full": "Tue 2024-03-05 10:00:01 UTC web1 nginx[7]: ",
    "kubectl": "[pod/web-1/nginx] ",
    "blanks and a byte order mark": "\ufeff \t",
}
VIRTUAL_HOSTS = [
    "shop.example",
    "shop.example:443",
    "192.0.2.9:80",
    "198.51.100.9",
    "[2001:db8::9]:443",
    "_",
    "-",
]

SAMPLES = {
    "combined": (COMBINED, EVERYTHING),
    "CRLF": (COMBINED + "\r\n", EVERYTHING),
    "common": (
        f'{VISITOR} - - {TIME} "GET /a?b=1 HTTP/1.1" 200 5\r',
        REQUEST | {"user_agent": None},
    ),
    "user": (f"{VISITOR} - ann lee {TAIL}", EVERYTHING | {"user_name": "ann lee", "host": None}),
    "escaped user": (rf"{VISITOR} - \"b\xc3\xa9\" {TAIL}", {"user_name": '"bé"'}),
    "quoted host before the request": (
        COMBINED.replace("] ", '] "Shop.Example:443" '),
        EVERYTHING | HOST,
    ),
    "two quoted fields before the request": (
        COMBINED.replace("] ", '] "-" "shop.example" '),
        EVERYTHING | HOST,
    ),
    "bare host before the request": (COMBINED.replace("] ", "] shop.example "), EVERYTHING | HOST),
    "lighttpd": (f"{VISITOR} shop.example - {TAIL}", EVERYTHING | HOST | {"user_name": None}),
    "lighttpd with a user": (f"{VISITOR} shop.example ann {TAIL}", HOST | {"user_name": "ann"}),
    "LiteSpeed in quotes": (f'"{COMBINED}"', EVERYTHING),
    "LiteSpeed in quotes with a host": (f'"shop.example {COMBINED}"', EVERYTHING | HOST),
    "LiteSpeed common in quotes": (f'"{VISITOR} - - {TIME} "GET /a?b=1 HTTP/1.1" 200 5"', REQUEST),
    "empty user": (f'{VISITOR} - "" {TAIL}', EVERYTHING | {"user_name": None}),
    "ident": (f"{VISITOR} root ann {TAIL}", EVERYTHING | {"user_name": "ann"}),
    "ident like an address": (f"{VISITOR} 198.51.100.9 - {TAIL}", EVERYTHING),
    "no ident": (f"{VISITOR} - {TAIL}", EVERYTHING),
    "host after the client": (f"{VISITOR} shop.example - - {TAIL}", EVERYTHING | HOST),
    "host name": (f"Pool-7.Example - ann {TAIL}", EVERYTHING | {"client": "pool-7.example"}),
    "host name with an ident": (f"pool.example root - {TAIL}", {"client": "pool.example"}),
    "host name after a virtual host": (
        f"shop.example:80 pool.example - - {TAIL}",
        {"client": "pool.example"},
    ),
    "IPv6 with a zone": (f"FE80::0:1%eth0 - - {TAIL}", EVERYTHING | {"client": "fe80::1"}),
    "Traefik text": (f'{COMBINED} 7 "web@docker" "http://192.0.2.9:80" 3ms', EVERYTHING),
    "comma form": (COMBINED.replace("[", "").replace("]", "").replace(" ", ", "), EVERYTHING),
    **{f"virtual host {host}": (f"{host} {COMBINED}", EVERYTHING) for host in VIRTUAL_HOSTS},
    **{name: (prefix + COMBINED, EVERYTHING) for name, prefix in PREFIXES.items()},
    "nginx JSON": (NGINX_JSON, EVERYTHING),
    "nginx JSON in parts": (
        f'{{ "msec" : 1709632800.000, "ip": "{VISITOR}", "method": "GET", "uri": "/a", "args": "b=1", "referer": "" }}',
        ORIGIN | {"path": "/a?b=1", "referrer": None},
    ),
    "nginx JSON with default escapes": (
        NGINX_JSON.replace("ua 1", r"\x22\xC3\xA9"),
        {"user_agent": '"é'},
    ),
    "Apache JSON": (
        json.dumps(
            {
                "time": TIME,
                "remoteIP": VISITOR,
                "request": "/a",
                "query": "?b=1",
                "userAgent": "ua 1",
            }
        ),
        ORIGIN | {"path": "/a?b=1", "user_agent": "ua 1"},
    ),
    "Caddy": (json.dumps(CADDY), EVERYTHING),
    "old Caddy": (
        '{"ts":1.7096328e+09,"request":{"remote_addr":"[2001:db8::7]:5"}}',
        ORIGIN | {"client": "2001:db8::7"},
    ),
    "Traefik": (json.dumps(TRAEFIK), EVERYTHING),
    "Filebeat": (
        json.dumps(
            {
                "@timestamp": "2025-01-01T00:00:00Z",
                "log": {"offset": 1},
                "ip": "192.0.2.9",
                "client": "acme",
                "message": COMBINED,
            }
        ),
        EVERYTHING,
    ),
    "Filebeat with decoded JSON": (json.dumps({"log": {"offset": 1}, "json": CADDY}), EVERYTHING),
    "Fluent Bit": (
        json.dumps({"date": 1.5, "log": COMBINED + "\n"}).replace("/", "\\/"),
        EVERYTHING,
    ),
    "Fluent Bit file": (f"web.log: [1709632809.5, {json.dumps({'log': COMBINED})}]", EVERYTHING),
    "three wrappers": (
        json.dumps({"message": PREFIXES["CRI"] + json.dumps({"log": NGINX_JSON})}),
        EVERYTHING,
    ),
    "JSON through syslog": (PREFIXES["RFC 3164"] + NGINX_JSON, EVERYTHING),
    "HAProxy": (
        f'Mar  5 10:00:01 lb haproxy[7]: {VISITOR}:5000 {HAPROXY} {{a|b}} {{}} "GET /a?b=1 HTTP/1.1"',
        ORIGIN | REQUEST,
    ),
    "HAProxy with IPv6": (
        f'2001:db8::7:443 {HAPROXY} "GET https://shop.example/#22\\n HTTP/2.0"',
        {"client": "2001:db8::7", "path": '/"\\n'},
    ),
    "HAProxy in the zone of syslog": (
        f"2024-03-05T10:00:01+02:00 lb haproxy[7]: {VISITOR}:5 {HAPROXY}",
        {"event_time": WHEN.replace(hour=8)},
    ),
    "HAProxy TCP": (
        f"::ffff:{VISITOR}:5000 [05/Mar/2024:10:00:00.000] db db/s1 0/0/9 5 -- 1/1/0/0/0 0/0",
        ORIGIN | {"status": None, "bytes_sent": 5},
    ),
    "HAProxy error": (
        f"{VISITOR}:5000 [05/Mar/2024:10:00:00.000] www/1: SSL handshake failure",
        ORIGIN,
    ),
    "HAProxy default": (
        f"haproxy[7]: Connect from {VISITOR}:5000 to 192.0.2.9:443 (www/HTTP)",
        {"client": VISITOR, "event_time": None},
    ),
    "ALB": (
        f"h2 2024-03-05T10:00:00.000000Z app/shop/0a1b {VISITOR}:5000 {ELB}",
        EVERYTHING | {"referrer": None},
    ),
    "ALB with no target": (
        'https 2024-03-05T10:00:00.000000Z app/shop/0a1b 2001:db8::7:443 - -1 -1 -1 503 - 34 5 "- - - " "-"',
        {"client": "2001:db8::7", "status": 503, "method": None, "user_agent": None},
    ),
    "ALB out of shape": (f"h2 2024-03-05T10:00:00Z app/a/1 {VISITOR}:5000 - -1 x", ORIGIN),
    "virtual host in syslog with no tag": (
        f"2024-03-05T10:00:01Z shop.example:443 {COMBINED}",
        EVERYTHING | HOST,
    ),
    "JSON that ends in a key": (NGINX_JSON[: NGINX_JSON.index("_referer")], REQUEST),
    "classic ELB": (f"2024-03-05T10:00:00.000000Z shop {VISITOR}:5000 {ELB}", ORIGIN | REQUEST),
    "NLB": (
        f"tls 2.0 2024-03-05T10:00:00 net/shop/0a1b 2c3d {VISITOR}:5000 192.0.2.9:443 5 2 98 246 -",
        ORIGIN,
    ),
    "Apache error": (f"{APACHE_ERROR} [client {VISITOR}:5000] AH00128: no file", ORIGIN),
    "Apache system error": (
        f"{APACHE_ERROR} (13)Permission denied: [client 2001:db8::7:443] x",
        {"client": "2001:db8::7"},
    ),
    "Apache 2.2 error": (
        "[Tue Mar 05 10:00:00 2024] [error] [client 2001:db8::7:443] x",
        ORIGIN | {"client": "2001:db8::7:443"},
    ),
    "Apache error over HTTP/2": (f"{APACHE_ERROR} [remote {VISITOR}:5000] AH01618: x", ORIGIN),
    "lighttpd digest error": (
        f"2024-03-05 10:00:00: (http_auth.c.1136) digest: auth failed for  ann : wrong password, IP: {VISITOR}",
        ORIGIN | {"user_name": "ann"},
    ),
    "lighttpd error in the journal": (
        f"web1 lighttpd[7]: (mod_auth.c.789) password doesn't match for /a username: b IP: {VISITOR}",
        {"client": VISITOR, "user_name": "b", "event_time": None},
    ),
    "nginx error": (
        f'{NGINX_ERROR} open() "/a" failed, client: {VISITOR}, server: , request: "GET /a HTTP/1.1", host: "h", referrer: "r"',
        ORIGIN | {"path": "/a", "referrer": "r", "status": None},
    ),
}
