"""The product as users install it, far from the checkout."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile

import psutil
import pytest

from producer.accounts import TAKEN
from tests.support.pipeline import Spawned
from tests.support.product import QUICK_JVM, ROOT, flags, rows
from tests.support.served import Visitor, address_in

pytestmark = pytest.mark.cluster


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files that git would take from the working tree."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for step in (("init",), ("add", "."), (*identity, "commit", "-m", "copy")):
        call("git", *step, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built by way of the source distribution, so that it too must be whole."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_claims_only_its_own_names(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {
        "fraud_ip",
        "fraud_ip_producer",
    }


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.release)])
def test_the_installed_demo_ends_with_its_totals_and_leaves_no_process(
    source, wheel, repository, tmp_path
):
    venv, work = tmp_path / "venv", tmp_path / "work"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    package = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    # With a checkout on PYTHONPATH, pip would take the package for installed.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "PYSPARK"))
    }
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    call(*pip, "install", "--no-deps", package, env=env)
    # The dependencies are borrowed. A path file's folder has its own path files ignored, so the
    # editable checkout does not come with them.
    site = next(venv.glob("lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    work.mkdir()
    env["DEMO_UNDER_TEST"] = str(work)
    where = call(
        venv / "bin/python", "-c", "import fraud_ip; print(fraud_ip.__file__)", cwd=work, env=env
    )
    assert where.startswith(str(site))

    out = call(
        venv / "bin/fraud-ip", "demo", "--duration", "2", *flags(QUICK_JVM), cwd=work, env=env
    )

    records, fraud = map(
        int, re.fullmatch(r"(\d+) records, (\d+) fraud \(\d+\.\d%\)", out.splitlines()[-1]).groups()
    )
    stored = [len(rows(work / "fraud-ip-demo", table)) for table in ("iprecords", "fraudips")]
    assert stored == [records, fraud] and 0 < fraud < records / 5
    assert re.search(r"web\.probe +block .* 203\.0\.113\.\d+\n +Probed for secrets", out)
    assert max(map(len, out.partition("\ntables: ")[0].splitlines())) <= 80
    hosts = [row["host"] for row in rows(work / "fraud-ip-demo", "requests")]
    assert set(hosts) == {"shop.example", "outlet.example"}
    assert set(re.findall(r"\S+@example\.com", out)) == set(TAKEN)
    assert "top-offenders" in out and "<svg" in (work / "fraud-ip-report.html").read_text()
    keys = flags({"output.path": work / "fraud-ip-demo", "serve.port": 0})
    console = Spawned([venv / "bin/fraud-ip", "serve", *keys], tmp_path / "serve.log", env)
    with contextlib.ExitStack() as stack:
        stack.callback(console.kill)
        assert f"{len(hosts):,}" in stack.enter_context(Visitor(address_in(console))).text("/")
        assert console.end(signal.SIGINT) == 0
    marked = [
        p
        for p in psutil.process_iter(["environ"])
        if (p.info["environ"] or {}).get("DEMO_UNDER_TEST") == str(work)
    ]
    assert marked == []
