"""Made-up attacks. Each gives one client's (seconds, request, status, referrer)."""

from producer.shop import SITE
from tests.rules.benign import OUTDATED

AGENTS = ("curl/8.5.0", "python-requests/2.32.3", "Go-http-client/1.1", "-", OUTDATED)
SECRETS = ("/.env", "/api/.env.prod", "/.git/HEAD", "/.aws/credentials", "/wp-config.php.bak")
ADMIN = ("/phpmyadmin/", "/administrator/", "/actuator/env", "/old/wp-login.php", "/db.sql.gz")
EXPLOITS = ("/a?f=../../etc/passwd&n={}", "/a?id={}+UNION+SELECT+1", "/a?x=;wget+host/{}")


def one_probe(rng):
    yield 0, f"GET {rng.choice(SECRETS + ADMIN)}", rng.choice([403, 404, 444]), "-"


def sweep_with_a_referrer(rng):
    yield 0, "GET /", 200, "-"
    for n in range(20):
        yield 1 + n, f"GET /dir{n}/.env", rng.choice([200, 404]), f"{SITE}/"


def web_shells(rng):
    for n in range(50):
        yield n, f"GET /{rng.randrange(10**6):x}.php", 404, "-"


def injection(rng):
    exploit, status = rng.choice(EXPLOITS), rng.choice([200, 400, 500])
    for n in range(20):
        yield 3 * n, f"GET {exploit.format(n)}", status, "-"


def guessing(rng):
    pause = rng.choice([1, 5, 100])
    for n in range(60):
        yield n * pause, "POST /login", 401, f"{SITE}/login"


def guessing_at_a_form_of_any_name(rng):
    path, status = f"/{rng.randrange(10**6):x}/", rng.choice([200, 302])
    for n in range(60):
        yield 30 * n, f"GET {path}", 200, "-"
        yield 30 * n, f"POST {path}", status, SITE + path


def cards(rng):
    for n in range(20):
        yield n * 9, "POST /checkout/payment", rng.choice([402, 422]), f"{SITE}/checkout"


def flood(rng):
    for n in range(700):
        yield n // 6, f"GET /search?q={rng.randrange(10**6)}", 200, f"{SITE}/"


KINDS = (
    *(one_probe, sweep_with_a_referrer, web_shells, injection),
    *(guessing, guessing_at_a_form_of_any_name, cards, flood),
)
