"""A user's own lookup, from the example in the docs onwards."""

import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.lookup import Verdict, Verdicts
from fraud_ip.lookup.custom import CustomLookup
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import load_settings

CLIENTS = pa.array(["192.0.2.1", "192.0.2.2"])
DOCS = Path(__file__).resolve().parents[2] / "docs" / "python.md"


class Answering:
    def __init__(self, answer):
        self.answer = answer

    def match(self, clients):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def wrapped(answer):
    return CustomLookup(Answering(answer), "own:make", [])


def test_the_example_in_the_docs_runs_here_and_in_a_fresh_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    blocks = dict(re.findall(r"```(python|properties)\n(.*?)```", DOCS.read_text(), re.S)[-2:])
    (tmp_path / "suffixes.py").write_text(blocks["python"])
    (tmp_path / "own.properties").write_text(blocks["properties"])
    lookup = open_lookup(load_settings(tmp_path / "own.properties"))
    assert lookup.match(pa.array(["a.proxy.example", "192.0.2.1"])).to_list() == [
        Verdict.blocked("suffixes", ".proxy.example"),
        Verdict.unlisted(),
    ]
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer).is_fraud('A.proxy.example'))"
    output = subprocess.check_output([sys.executable, "-c", worker], input=pickle.dumps(lookup))
    assert output == b"True\n"


@pytest.mark.parametrize(
    "answer",
    [
        [Verdict.blocked("own:make", "192.0.2.1"), Verdict.unlisted()],
        Verdicts.of([Verdict.blocked("own:make", "192.0.2.1"), Verdict.unlisted()]),
        [("blocked", "own:make", "192.0.2.1"), None],
        ("block", "unlisted"),
        [True, False],
        np.array([True, False]),
        pa.array([True, False]),
    ],
)
def test_each_form_of_answer_means_the_same(answer):
    assert wrapped(answer).match(CLIENTS).to_list() == [
        Verdict.blocked("own:make", "192.0.2.1"),
        Verdict.unlisted(),
    ]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([True], "1 verdicts for 2 clients"),
        (np.zeros(3, bool), "3 verdicts for 2 clients"),
        (Verdicts.of([]), "0 verdicts for 2 clients"),
        (None, "NoneType"),
        ({"192.0.2.1": True, "192.0.2.2": False}, "dict"),
        ([0.9, 0.1], "0.9, which is no Verdict"),
        (["fraud", None], "'fraud', which is no Verdict"),
    ],
)
def test_a_wrong_answer_is_an_error(answer, cause):
    with pytest.raises(FraudIpError, match=f"own:make: match returned {cause}"):
        wrapped(answer).match(CLIENTS)


def test_a_lost_connection_is_a_transient_error():
    with pytest.raises(UnavailableError, match="ConnectionResetError"):
        wrapped(ConnectionResetError()).match(CLIENTS)


def test_an_object_with_only_match_gets_the_rest():
    lookup = wrapped([])
    assert (lookup.refresh(), lookup.version(), lookup.lists()) == (lookup, "unversioned", [])
    lookup.close()


def test_an_unpicklable_lookup_is_refused_with_the_remedy():
    with pytest.raises(UsageError, match="connect in match"):
        pickle.dumps(wrapped(threading.Lock()))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no_such_module:make", "No module named"),
        ("json:no_such_factory", "no attribute"),
        ("math:pi", "not a function"),
        ("builtins:id", "no match method"),
    ],
)
def test_a_bad_factory_is_refused(name, cause):
    with pytest.raises(UsageError, match=cause):
        open_lookup(load_settings(None, {"lookup": name}))
