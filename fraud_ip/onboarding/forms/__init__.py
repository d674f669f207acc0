"""Finds a site's forms, and how each answers a failure, in a sample of its requests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fraud_ip.onboarding.forms.attempts import Attempt, Route, attempts_in
from fraud_ip.onboarding.forms.names import can_be_a_form, kind_by_name
from fraud_ip.onboarding.forms.outcomes import Failure, failure_of, lets_people_in
from fraud_ip.rules.language.forms import KINDS

#: Of each kind. Those that most clients use are kept.
MOST_FORMS = 10


@dataclass(frozen=True)
class FoundForm:
    kind: str
    route: Route
    #: None if the sample does not show it.
    fails: Failure | None
    attempts: int
    clients: int
    #: Whether its name gave its kind away, or else only the way that it is used.
    is_named: bool
    #: Whether parameters name other jobs at its path.
    shares_its_path: bool

    def __str__(self) -> str:
        fails = f"fails with {self.fails}" if self.fails else "no failure could be told apart"
        return f"{self.kind}: POST {self.route}, {fails} ({self.evidence})"

    @property
    def evidence(self) -> str:
        guess = "" if self.is_named else "; a login by its use, not its name"
        return f"sent {self.attempts:,} times by {self.clients:,} clients{guess}"


def find_forms(requests: pa.Table) -> list[FoundForm]:
    """`requests` has the columns that `attempts.COLUMNS` names, in the log's order."""
    found, attempts = [], attempts_in(requests)
    scripts = {route.path for route in attempts if route.parameters}
    for route, own in attempts.items():
        clients = {attempt.client for attempt in own}
        if len(clients) < 2 or not can_be_a_form(route):
            continue
        kind, fails = kind_by_name(route), failure_of(route, own)
        is_used = len({a.client for a in own if a.is_accepted and a.is_visitor}) > 1
        if (kind and (fails or is_used)) or (fails and lets_people_in(own, fails)):
            guess = "payment" if any(attempt.status == 402 for attempt in own) else "login"
            facts = len(own), len(clients), bool(kind), not kind and route.path in scripts
            found.append(FoundForm(kind or guess, route, fails, *facts))
    firsts = _first_forms(found, attempts)
    found = [f for f in found if f.is_named or f.kind != "login" or 2 * firsts[f.route] > f.clients]
    found.sort(key=lambda form: (-form.clients, form.route))
    return [form for kind in KINDS for form in [f for f in found if f.kind == kind][:MOST_FORMS]]


def _first_forms(
    forms: Sequence[FoundForm], attempts: Mapping[Route, Sequence[Attempt]]
) -> Mapping[Route, int]:
    """How many clients sent each form before any of the others. A login comes first."""
    sent = sorted((a.time, a.client, form.route) for form in forms for a in attempts[form.route])
    counts: dict[Route, int] = defaultdict(int)
    for route in {client: route for _, client, route in reversed(sent)}.values():
        counts[route] += 1
    return counts
