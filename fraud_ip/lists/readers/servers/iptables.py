"""iptables rules, as `iptables-save`, `iptables -S` or a script has them, by their source."""

import re

from fraud_ip.lists.readers.context import Order
from fraud_ip.lists.readers.meaning import Said, word_says
from fraud_ip.lists.readers.servers.dialect import GAP, START, UNREAD, Dialect, Found, rule

_COMMAND = re.compile(r"(?:sudo |\[\d+:\d+\] )?(?:\S{0,64}ip6?tables\S{0,16} |\$\S+ )?(-.*)")
_FRAME = re.compile(r"\*\w+|:\S+ \S+ \[.*|COMMIT")
_OPTION = re.compile(r"(! )?(--?[A-Za-z][\w-]*)((?: (?!-|! -)\S+)*)")
_SHORT = {
    "--append": "-A",
    "--insert": "-I",
    "--delete": "-D",
    "--source": "-s",
    "--src": "-s",
    "--src-range": "-s",
    "--jump": "-j",
    "--protocol": "-p",
    "--match": "-m",
    "--table": "-t",
    "--in-interface": "-i",
    "--dports": "--dport",
    "--destination-port": "--dport",
    "--ctstate": "--state",
}
#: Options that leave a rule in force for every new connection of its source.
_NEUTRAL = {"-A", "-I", "-D", "-s", "-j", "-m", "-t", "-i", "-w", "--reject-with", "--match-set"}
_WEB = {"-p": {"tcp", "all"}, "--dport": {"80", "443", "http", "https"}, "--state": {"NEW"}}


class Iptables(Dialect):
    SIGN = (
        rf"{START}([^#\s]+{GAP}){{0,4}}(-[AI]|--append|--insert){GAP}"
        rf"(.*(-j|--jump){GAP}|.*\\$)"
        rf"|{START}Chain \S+ \((policy|\d+ references)"
    )

    def read(self, line: str) -> Found | None:
        if line.startswith("Chain "):
            raise self._context.error("is the output of `iptables -L`; use that of `iptables-save`")
        if _FRAME.fullmatch(line):
            return []
        if not (command := _COMMAND.fullmatch(line)) or line.startswith("- "):
            return None
        written = [
            (bool(no), _SHORT.get(name, name), value.strip())
            for no, name, value in _OPTION.findall(command[1])
        ]
        options = {name: value for _, name, value in written}
        negated = {name for no, name, value in written if no or value.startswith("!")}
        change = next((name for name in ("-A", "-I", "-D") if name in options), None)
        chain = options[change].partition(" ")[0] if change else ""
        target = options.get("-j", "LOG")
        if chain in ("", "OUTPUT", "POSTROUTING") or target in ("LOG", "NFLOG"):
            return []
        said = _target_says(target)
        if "-s" not in options:
            if said and "--match-set" in options and not negated:
                self._sets.use(options["--match-set"].partition(" ")[0], said)
            if said is None or options.keys() - {change, "-j", "-t"}:
                return []
        if said is None or "-s" in negated:
            return [(line, UNREAD)]
        if said == "block" and (negated or not _stops_the_web(options)):
            said, target = "nothing", "further conditions"
        if change == "-D":
            said, target = "except" if said == self._context.action else "nothing", "-D"
        # Each inserted rule goes before all that are there.
        order: Order = "first" if change == "-A" else "last"
        group = self._context.group(said, target, ("chain", chain), order, -(order == "last"))
        return [rule(source, group) for source in options.get("-s", "all").split(",")]


def _target_says(target: str) -> Said | None:
    if target == "RETURN":
        return "except"
    return word_says(target) if target in ("ACCEPT", "DROP", "REJECT") else None


def _stops_the_web(options: dict[str, str]) -> bool:
    return all(
        name in _NEUTRAL or not _WEB.get(name, set()).isdisjoint(value.split(","))
        for name, value in options.items()
    )
