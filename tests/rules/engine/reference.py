"""The meaning of the rules in plain Python, over all lines at once."""

import ipaddress
from collections import defaultdict
from fractions import Fraction


def field(line, name):
    if name in ("client", "network"):
        if line.client.endswith(".example"):
            return line.client
        prefix = {"client": (32, 64), "network": (24, 48)}[name][":" in line.client]
        network = ipaddress.ip_network(f"{line.client}/{prefix}", strict=False)
        return str(network).removesuffix("/32")
    if name == "user_name":
        return None if line.user == "-" else line.user
    return {"path": line.path.split("?")[0], "user_agent": line.agent}[name]


def passes(line, keys, log):
    found = {"status": line.status, "method": line.method, "path": field(line, "path")}
    return (
        all(keys[name] == value for name, value in found.items() if name in keys)
        and ("seen" not in keys or is_seen(line, keys["seen"], log))
        and not any(passes(line, each, log) for each in keys.get("not", ()))
        and ("any" not in keys or any(passes(line, each, log) for each in keys["any"]))
    )


def is_seen(line, keys, log):
    first, last = -keys.get("before", 0), keys.get("after", 0) - keys.get("until", 0)
    same, other = keys.get("same", ["client"]), keys.get("other")
    return any(
        passes(near, keys, log)
        and all(field(near, name) == field(line, name) is not None for name in same)
        and (not other or field(near, other) != field(line, other))
        for near in log
        if first <= near.time - line.time <= last
    )


def is_over(window, keys, passing):
    counted = {field(line, keys["distinct"]) for line in window} if "distinct" in keys else window
    if len(counted) < keys["count"]:
        return False
    share = keys.get("share", {})
    percent = Fraction(100 * sum(line in passing for line in window), len(window))
    least, most = share.get("at_least", "0%"), share.get("at_most", "100%")
    return int(least[:-1]) <= percent <= int(most[:-1])


def offences(rules, lines):
    """Each as (rule, client, group, time, expiry)."""
    found = set()
    for name, keys in rules.items():
        per, groups = keys.get("per", ["client"]), defaultdict(list)
        for line in lines:
            needed = [field(line, each) for each in (*per, keys.get("distinct", "client"))]
            if not line.allowed and passes(line, keys, lines) and None not in needed:
                groups[" | ".join(needed[:-1])].append(line)
        for group, own in groups.items():
            passing = {line for line in own if passes(line, keys.get("share", {}), lines)}
            own = in_group(own, keys, per, passing)
            found |= {(name, client, group, *times) for client, *times in own}
    return found


def in_group(lines, keys, per, passing):
    expiries, repeats = defaultdict(lambda: -(10**9)), {}
    repeat = keys.get("repeat", {"factor": 1, "max": 10**9, "within": 0})
    share = keys.get("share", {})
    for now in sorted({line.time for line in lines}):
        window = [line for line in lines if now - keys["within"] < line.time <= now]
        free = [line for line in window if line.time >= expiries[field(line, "client")]]
        if free and is_over(free if "client" in per else window, keys, passing):
            blamed = (line for line in free if "spare_others" not in share or line in passing)
            for client in {field(line, "client") for line in blamed}:
                is_repeat = now - expiries[client] < repeat["within"]
                repeats[client] = repeats[client] + 1 if is_repeat else 0
                length = min(keys["expires"] * repeat["factor"] ** repeats[client], repeat["max"])
                expiries[client] = now + length
                yield client, now, now + length
