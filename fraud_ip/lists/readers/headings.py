"""Headings and JSON keys, as `heading` spells them, by what they hold."""

import re

_FAMILY = r"(v?[46])?"
_OF_IP = rf"(ip|range|addr(ess)?|net)?{_FAMILY}"

ADDRESS_HEADINGS = re.compile(
    r"(client|source|src|remote|bad|blocked|attacker)?"
    r"(ip(v?[46])?(add?r(ess(es|e)?)?|prefix(es)?|ranges?|networks?|cidrs?|s)?|add?ress(es)?|addr)"
    rf"{_FAMILY}|(cidrs?|networks?|subnets?|netblocks?|prefix(es)?|ranges?){_FAMILY}"
    r"|v[46]|client|entry|entries|indicator|ioc"
)
#: One host, which is listed without the network, range or name that stands beside it.
HOST_HEADINGS = re.compile(rf"ip{_FAMILY}(addr(ess)?)?{_FAMILY}")
DOMAIN_HEADINGS = re.compile(r"domain(s|name)?|host(s|names?)?|fqdn")
SCORE_HEADINGS = re.compile(r".*(score|confidence)|confidencelevel|risk|count|hits|reports|attacks")
ASN_HEADINGS = re.compile(r"asn?|asn(um(ber)?|o)|autonomoussystem(number)?")

#: The two ends of a range, an end that needs no start but `ip`, and the length of a prefix.
FIRST_HEADINGS = re.compile(rf"(ip)?{_OF_IP}(start|first|from|begin|low|min)(ip)?{_OF_IP}")
LAST_HEADINGS = re.compile(rf"(ip)?{_OF_IP}(end|last|to|stop|high|max)(ip)?{_OF_IP}")
END_HEADINGS = re.compile(r"ipend|endip")
MASK_HEADINGS = re.compile(
    rf"(ip)?{_FAMILY}((sub)?(net)?mask|subnet|(net(work)?|cidr)?prefix|cidr)"
    rf"(len(gth)?|bits|size)?{_FAMILY}|p(fx)?len|len(gth)?|bits"
)

#: Threat feeds have a value of any kind, and its kind beside it.
KIND_HEADINGS = re.compile(r"(ioc|indicator|attribute|observable)?type|kind|scope|target")
VALUE_HEADINGS = re.compile(r"(ioc|indicator|attribute|observable)?value|ioc|indicator")


def heading(name: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_untold(name: str) -> bool:
    """Whether a heading leaves open what kind of value it heads."""
    return not (ADDRESS_HEADINGS.fullmatch(name) or DOMAIN_HEADINGS.fullmatch(name))


def without_family(name: str) -> str:
    """What `ip`, `ipv4` and `IPv6` have in common, as do `bad4` and `bad_v6`."""
    return re.sub(r"ip|v?[46]", "", heading(name))
