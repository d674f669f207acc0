"""A small shop's log and events, with crowds and attacks. Times are minutes from `start`."""

import ipaddress
import json
import random
from datetime import datetime, timedelta, timezone

from fraud_ip.jobs.scan import scan_files
from producer.shop import BROWSERS

DAY = 1440
MONDAY = datetime(2024, 3, 4, tzinfo=timezone.utc)
RULES = """packs: [web, events]
forms: {login: {path: /session, fails: {status: 3xx, stays_on: /enter}}}
"""


def event(when, client, name="login", outcome="failure", account="ann", **more):
    known = {"time": when.isoformat(), "client": client, "event": name, "outcome": outcome}
    return json.dumps(known | {"account": account} | more)


def recent():
    """A start from which minute `3 * DAY` is this one."""
    return datetime.now(timezone.utc).replace(second=0, microsecond=0) - timedelta(days=3)


class Traffic:
    def __init__(self, start=MONDAY, host=""):
        self.start, self._host, self._draw = start, host and f"{host}:443 ", random.Random(1)
        self._lines, self._events, self.taken = [], [], set()
        self._customers = [(f"user{n}@example.com", self.stranger()) for n in range(150)]

    def at(self, minute):
        return self.start + timedelta(minutes=minute)

    def stranger(self):
        address = ipaddress.ip_address(self._draw.randrange(24 << 24, 99 << 24))
        return str(address), self._draw.choice(BROWSERS)

    def days(self, count, visits=300):
        return self.visits(0, count * DAY, count * visits)

    def visits(self, first, minutes, count, landing="/"):
        for at in self._moments(first, minutes, count):
            is_known = self._draw.random() < 0.4
            account, who = self._draw.choice(self._customers) if is_known else (0, self.stranger())
            self.hit(at, who, f"GET {landing}")
            while self._draw.random() < 0.6:
                self.hit(at := at + 0.3, who, f"GET /products/{self._draw.randrange(500)}")
            if is_known:
                while self._draw.random() < 0.15:
                    self.login(at := at + 0.2, who, account, False)
                self.login(at + 0.2, who, account, True)
                if self._draw.random() < 0.4:
                    self.pay(at + 1, who, account, f"card of {account}", self._draw.random() < 0.9)
        return self

    def stuffing(self, first, minutes=10, count=200):
        for number, at in enumerate(self._moments(first, minutes, count)):
            has_worked = number % 50 == 25
            account = self._customers[number // 2 % 150][0] if has_worked else f"leaked{at}"
            self.taken |= {account} if has_worked else set()
            self.login(at, self.stranger(), account, has_worked)
        return self

    def cards(self, first, minutes=10, count=80):
        for at in self._moments(first, minutes, count):
            self.pay(at, self.stranger(), None, f"stolen {at}", False)
        return self

    def swarm(self, first, minutes=10, count=600, page="/products/{}"):
        for at in self._moments(first, minutes, count):
            self.hit(at, self.stranger(), f"GET {page.format(self._draw.randrange(9000))}")
        return self

    def flood(self, first, minutes=2, count=2400):
        bots = [self.stranger() for _ in range(40)]
        for at in self._moments(first, minutes, count):
            self.hit(at, self._draw.choice(bots), f"GET /search?q={at}")
        return self

    def outage(self, first, minutes, count):
        for at in self._moments(first, minutes, count):
            account, who = self._draw.choice(self._customers)
            for again in range(12):
                self.login(at + again * 0.15, who, account, False)
        return self

    def hit(self, at, who, request, status=200):
        stamp = f"{self.at(at):%d/%b/%Y:%H:%M:%S} +0000"
        line = f'{self._host}{who[0]} - - [{stamp}] "{request} HTTP/2.0" {status} 9 "-" "{who[1]}"'
        self._lines.append((at, line))

    def login(self, at, who, account, has_worked):
        self.hit(at, who, "POST /session", 302)
        self.hit(at + 0.01, who, "GET /account" if has_worked else "GET /enter")
        self._event(at, who, "login", has_worked, account)

    def pay(self, at, who, account, card, has_worked):
        self._event(at, who, "payment", has_worked, account, card=card)

    def lines(self, first=0, end=10**9):
        return [line for at, line in sorted(self._lines) if first <= at < end]

    def events(self, first=0, end=10**9):
        return [line for at, line in sorted(self._events) if first <= at < end]

    def scan(self, shop, first=0, end=10**9, names=("access.log", "events.jsonl")):
        """It appends that time to the files."""
        for name in names:
            lines = (self.lines if name.endswith(".log") else self.events)(first, end)
            with (shop.folder / name).open("a") as file:
                file.writelines(f"{line}\n" for line in lines)
        return scan_files(shop.settings(), [shop.folder / name for name in names])

    def _event(self, at, who, name, has_worked, account, **more):
        outcome, when = "success" if has_worked else "failure", self.at(at).replace(microsecond=0)
        self._events.append(
            (at, event(when, who[0], name, outcome, account, user_agent=who[1], **more))
        )

    def _moments(self, first, minutes, count):
        return sorted(first + self._draw.uniform(0, minutes) for _ in range(count))


def bad_day(host=""):
    """Three ordinary days, and one with a newsletter and an attack of each kind."""
    traffic, day = Traffic(host=host).days(4), 3 * DAY
    traffic.visits(day + 300, 15, 900, "/sale?utm_source=letter")
    return traffic.stuffing(day + 60).cards(day + 200).swarm(day + 600).flood(day + 900)


def told(incidents):
    """What must not depend on how the lines came."""
    kept = ("kind", "host", "started_at", "detected_at", "ended_at", "reason", "path", "chart")
    return sorted(tuple(row[name] for name in kept) for row in incidents)
