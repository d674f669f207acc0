"""How a form answers a failure.

How common an answer is says nothing, since an attacker can send any number of tries. What counts
is how people get in: a run of one answer, then another, and then a page that is new to them. Each
client has one vote.
"""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from fraud_ip.onboarding.forms.attempts import REDIRECTS, REFUSALS, Attempt, Route
from fraud_ip.onboarding.forms.names import is_plain

_MOST_PAGES = 5


@dataclass(frozen=True)
class Failure:
    """As the keys of a form's `fails`."""

    statuses: tuple[int, ...]
    stays_on: tuple[str, ...] = ()
    sizes: tuple[int, int] | None = None

    def covers(self, attempt: Attempt) -> bool:
        moves_on = attempt.next_page not in (None, *self.stays_on)
        return (
            attempt.status in self.statuses
            and not (self.stays_on and attempt.is_accepted and moves_on)
            and (not self.sizes or self.sizes[0] <= attempt.size <= self.sizes[1])
        )

    def __str__(self) -> str:
        if self.stays_on:
            return f"any answer that leads to no page but {' or '.join(self.stays_on)}"
        accepted = [str(status) for status in self.statuses if status not in REFUSALS]
        if self.sizes:
            return f"{accepted[0]} and {self.sizes[0]:,} to {self.sizes[1]:,} bytes"
        return " or ".join([*accepted, "a refusal, such as 401"])


def failure_of(route: Route, attempts: Sequence[Attempt]) -> Failure | None:
    def turns(before: Iterable[int], after: Iterable[int]) -> int:
        former, latter = set(before), set(after)
        return _votes(attempts, lambda a: a.is_last and a.follows in former and a.status in latter)

    def ends(statuses: frozenset[int]) -> int:
        return _votes(attempts, lambda a: a.is_last and a.goes_on and a.status in statuses)

    plain, stays = frozenset([200]), _by_next_page(route, attempts)
    to_redirect, to_plain = turns({200, *REFUSALS}, REDIRECTS), turns(REDIRECTS, plain)
    if stays and _recovered(attempts, stays, REDIRECTS) > to_redirect:
        return stays
    has_plain = any(attempt.status == 200 for attempt in attempts)
    if to_redirect > to_plain + turns(REFUSALS, plain) or (
        has_plain and ends(REDIRECTS) > ends(plain)
    ):
        return Failure((200, *sorted(REFUSALS)))
    if to_plain > max(to_redirect, 1):
        return Failure((*sorted(REDIRECTS), *sorted(REFUSALS)))
    if turns(REFUSALS, plain) > (_recovered(attempts, stays, plain) if stays else 0):
        return Failure(tuple(sorted(REFUSALS)))
    return stays or _by_size(attempts)


def lets_people_in(attempts: Sequence[Attempt], fails: Failure) -> bool:
    """Whether most who get further have passed it, and somebody has failed it first."""
    further = [attempt for attempt in attempts if attempt.is_last and attempt.goes_on]
    passed = _votes(further, lambda attempt: not fails.covers(attempt))
    return (
        passed >= max(2, 0.75 * _votes(further, lambda _: True))
        and not fails.sizes
        and _recovered(attempts, fails, {200, *REDIRECTS, *REFUSALS}) > 0
        and (not fails.stays_on or _recovered(attempts, fails, REDIRECTS) > 0)
    )


def _by_next_page(route: Route, attempts: Sequence[Attempt]) -> Failure | None:
    """If nearly all who get in are served another page at once. A page is the form's if it follows
    retried attempts far more often than those.
    """
    passed = [a for a in attempts if a.is_last and a.goes_on and a.is_accepted]
    landings, retries = _next_pages(passed), _next_pages([a for a in attempts if not a.is_last])
    back = [page for page, share in retries.items() if share > max(0.1, 2 * landings.get(page, 0))]
    pages = sorted({route.path, *(page for page in back[:_MOST_PAGES] if page and is_plain(page))})
    fails = Failure((200, *sorted(REDIRECTS), *sorted(REFUSALS)), tuple(pages))
    moved = _votes(passed, lambda attempt: not fails.covers(attempt))
    return fails if moved >= max(2, 0.8 * _votes(passed, lambda _: True)) else None


def _by_size(attempts: Sequence[Attempt]) -> Failure | None:
    """If visitors' retries follow an answer of one size, and most runs end with another."""
    answered = [a for a in attempts if a.status == 200 and a.is_visitor]
    retried = {a.client: a.size for a in answered if not a.is_last}
    if len(retried) < 5:
        return None
    usual = statistics.median_low(retried.values())
    fails = Failure((200,), sizes=(int(usual * 0.95), int(usual * 1.05)))
    others = [a for a in answered if a.client in retried]
    is_alike = _share(fails.covers(a) for a in others if not a.is_last) > 0.7
    return (
        fails if is_alike and _share(fails.covers(a) for a in others if a.is_last) < 0.3 else None
    )


def _recovered(attempts: Sequence[Attempt], fails: Failure, statuses: Iterable[int]) -> int:
    """How many clients failed with one of these statuses, tried again and got in."""
    wanted = set(statuses)
    failed = {
        a.client for a in attempts if a.status in wanted and fails.covers(a) and not a.is_last
    }
    return _votes(attempts, lambda a: a.client in failed and a.is_last and not fails.covers(a))


def _next_pages(attempts: Sequence[Attempt]) -> dict[str | None, float]:
    """The share of the clients that each followed, the most common first."""
    counts = Counter(page for _, page in dict.fromkeys((a.client, a.next_page) for a in attempts))
    clients = _votes(attempts, lambda _: True)
    return {page: count / clients for page, count in counts.most_common()}


def _votes(attempts: Iterable[Attempt], test: Callable[[Attempt], bool]) -> int:
    return len({attempt.client for attempt in attempts if test(attempt)})


def _share(tests: Iterable[bool]) -> float:
    return statistics.fmean(list(tests) or [1])
