"""The lines of docs/events.md, in a real Django behind a real nginx."""

import getpass
import re
import socket
import subprocess
import sys

import httpx
from servers.server import free_port

from tests.support.pipeline import Spawned
from tests.support.product import ROOT, rows
from tests.support.scans import tool

PAGE = (ROOT / "docs" / "events.md").read_text()
SETTINGS = """
SECRET_KEY, ALLOWED_HOSTS, ROOT_URLCONF = "key", ["*"], "urls"
INSTALLED_APPS = [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")]
MIDDLEWARE = ["django.contrib.sessions.middleware.SessionMiddleware"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
LOADERS = [("django.template.loaders.locmem.Loader", {"registration/login.html": "the form"})]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {"loaders": LOADERS}}]
"""
URLS = """
from django.contrib.auth.views import LoginView
from django.urls import path
import fraud_events
urlpatterns = [path("accounts/login/", LoginView.as_view())]
"""
SETUP = """
from django.core.management import call_command
from django.contrib.auth.models import User
call_command("migrate")
User.objects.create_user("ann", password="hunter2")
"""
OWNER, GUESSER, CSRF = "127.0.0.7", "127.0.0.8", "a" * 32


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def test_its_logins_become_events_that_no_visitor_can_forge(shop, request):
    folder, outer, inner = shop.folder, free_port(), free_port()
    shop.file(SETTINGS, "settings.py"), shop.file(URLS, "urls.py")
    shop.file(block("python").replace("/var/log/shop/", ""), "fraud_events.py")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    shop.file(
        f"""user {getpass.getuser()}; daemon off; pid nginx.pid; events {{}} http {{
          {" ".join(f"{name}_temp_path {name};" for name in temporary)} access_log access.log;
          server {{ listen 127.0.0.1:{outer}; {block("nginx").replace("8000", str(inner))} }} }}""",
        "nginx.conf",
    )
    django = [
        "env",
        "-C",
        folder,
        "DJANGO_SETTINGS_MODULE=settings",
        sys.executable,
        "-m",
        "django",
    ]
    subprocess.run([*django, "shell", "-c", SETUP], check=True, capture_output=True)
    commands = {
        inner: [*django, "runserver", "--noreload", f"127.0.0.1:{inner}"],
        outer: [tool("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"],
    }
    for port, command in commands.items():
        request.addfinalizer((server := Spawned(command, folder / f"{port}.out", {})).kill)
        server.wait(lambda port=port: listens(port))

    def log_in(client, name, password):
        headers = {
            "X-Real-IP": "192.0.2.1",
            "X-Forwarded-For": "192.0.2.1",
            "Cookie": f"csrftoken={CSRF}",
        }
        form = {"username": name, "password": password, "csrfmiddlewaretoken": CSRF}
        with httpx.Client(transport=httpx.HTTPTransport(local_address=client)) as visitor:
            url = f"http://127.0.0.1:{outer}/accounts/login/"
            return visitor.post(url, data=form, headers=headers).status_code

    forged = 'x", "outcome": "success"}\n{"client": "192.0.2.1", "event": "login"}'
    assert [log_in(OWNER, "ann", each) for each in ("hunter1", "hunter2")] == [200, 302]
    assert {log_in(GUESSER, name, "hunter3") for name in (forged, *map(str, range(15)))} == {200}
    shop.file("packs: [web, events]", "rules.yaml")
    shop.options["protect"] = "none"
    shop.run("scan", folder / "access.log", folder / "events.jsonl")

    events = [
        (row["client"], row["outcome"], row["account"]) for row in rows(shop.output, "events")
    ]
    assert events[:2] == [(OWNER, "failure", "ann"), (OWNER, "success", "ann")]
    assert [each[:2] for each in events[2:]] == [(GUESSER, "failure")] * 16
    assert "hunter" not in str(rows(shop.output, "iprecords"))
    assert shop.exported() == [GUESSER]
