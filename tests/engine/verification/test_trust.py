"""The cache of verified rules: it saves the work, and never lets a change through."""

import functools
import json
import subprocess
import sys

import numpy as np
import pytest

import congrue
from congrue.engine import cache
from congrue.engine.language.helpers import user_helpers
from congrue.engine.verification import Status, Verdict, rule_verification, trust

RIGHT = "rule r: arith.ori(x, const(c)) => x  if c == 0"
GUARDED = "rule r: arith.ori(x, const(c)) => x  if is_tiny(c)"


@pytest.fixture
def verified(tmp_path, monkeypatch):
    """Verifies a text, and says whether that took any work. The verifier itself is tested elsewhere."""
    monkeypatch.setenv("CONGRUE_CACHE", str(tmp_path / "cache"))
    calls = []
    passed = Verdict(Status.TESTED, "", "r", np.int64(5))
    monkeypatch.setattr(rule_verification, "verify_family", lambda family, effort: calls.append(family) or passed)

    def verify(text=RIGHT):
        calls.clear()
        trust.ensure_verified(congrue.Rules(text))
        return bool(calls)

    return verify


def entries(tmp_path):
    return list((tmp_path / "cache" / "verified").iterdir())


def define_helper(monkeypatch, source):
    namespace = {"__name__": "mine", "np": np, "functools": functools}
    exec(source, namespace)
    monkeypatch.setitem(user_helpers(), "is_tiny", namespace["is_tiny"])


def test_a_rule_is_verified_once_wherever_it_stands_in_its_file(verified):
    assert verified() and not verified() and not verified(f"# moved\n\n{RIGHT}")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (RIGHT, RIGHT.replace("0", "1")),
        (f"def is_tiny(c) = c == 0\n{GUARDED}", f"def is_tiny(c) = c == 1\n{GUARDED}"),
        (f"def is_tiny(c) = c in [0, # 1,\n 0]\n{GUARDED}", f"def is_tiny(c) = c in [0, #\n 1, 0]\n{GUARDED}"),
    ],
)
def test_a_changed_text_is_verified_again(verified, before, after):
    assert verified(before) and verified(after)


@pytest.mark.parametrize(
    "source",
    [
        "is_tiny = lambda c: c == $",
        "LIMIT = $\ndef within(c): return abs(c) <= LIMIT\nis_tiny = lambda c: within(c)",
        "is_tiny = (lambda limit: lambda c: c == limit)($)",
        "def is_tiny(c, *, limit=$): return c == limit",
        "TABLE = {'allowed': np.array([$])}\nis_tiny = lambda c: c in TABLE['allowed']",
        "import math\n@functools.cache\ndef is_tiny(c): return math.fabs(c) <= $",
        "import statistics\n@functools.wraps(statistics.mean)\ndef is_tiny(c): return c == $",
        "import operator\nis_tiny = functools.partial(operator.eq, $)",
    ],
)
def test_a_changed_helper_is_verified_again(verified, monkeypatch, source):
    for number, is_new in (("0", True), ("0", False), ("1", True)):
        define_helper(monkeypatch, source.replace("$", number))
        assert verified(GUARDED) == is_new


@pytest.mark.parametrize(
    "source",
    [
        "import os\nis_tiny = lambda c: os.path.exists(str(c))",
        "from os.path import exists\nis_tiny = lambda c: exists(str(c))",
        "is_tiny = lambda c: c in np.load('table.npy')",
        "from numpy import loadtxt as table\nis_tiny = lambda c: c in table('table.txt')",
        "is_tiny = lambda c: str(c) in open('table').read()",
        "def is_tiny(c):\n import settings\n return c == settings.LIMIT",
        "class Limit(int):\n def has(self, c): return c == self\nLIMIT = Limit(0)\nis_tiny = lambda c: LIMIT.has(c)",
    ],
)
def test_a_helper_that_cannot_be_pinned_down_is_verified_every_time(verified, monkeypatch, source):
    define_helper(monkeypatch, source)
    assert verified(GUARDED) and verified(GUARDED)


@pytest.mark.parametrize("name", ["mine.twice", "arith.twice"])
def test_a_changed_meaning_is_verified_again(verified, name):
    for factor, is_new in ((2, True), (2, False), (3, True)):
        congrue.define(name, 1, meaning=lambda machine, head, x, factor=factor: x * factor)
        assert verified(f"rule r: {name}(x) == arith.addi(x, x)") == is_new


def test_an_upgrade_verifies_again(verified, monkeypatch):
    verified()
    monkeypatch.setattr(cache, "installation_stamp", lambda: "newer")
    assert verified()


def test_a_refutation_is_never_remembered_as_a_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("CONGRUE_CACHE", str(tmp_path))
    for _ in range(2):
        with pytest.raises(trust.Unverified):
            trust.ensure_verified(congrue.Rules(RIGHT.replace("0", "1")))


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-3], lambda data: data.replace(b"tested", b"proved"), lambda _: b"\xff"],
)
def test_a_damaged_entry_is_replaced(verified, tmp_path, damage):
    verified()
    (entry,) = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert verified() and not verified()


def test_an_entry_is_json_and_counts_only_under_its_own_name(verified, tmp_path):
    other = RIGHT.replace("ori", "addi")
    verified()
    (first,) = entries(tmp_path)
    verified(other)
    (second,) = set(entries(tmp_path)) - {first}
    second.write_bytes(first.read_bytes())
    assert json.loads(first.read_text().partition("\n")[2]) == ["tested", "", 5]
    assert verified(other)


def test_a_home_that_cannot_be_written_only_costs_time(verified, tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file, since permissions do not stop root")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CONGRUE_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert verified() and verified()


def test_readers_see_whole_entries_while_others_write_and_are_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("CONGRUE_CACHE", str(tmp_path))
    script = (
        "import sys; from congrue.engine import cache\n"
        "store = lambda: cache.store('verified', 'key', sys.argv[1] * 200_000)\n"
        "store(); print(flush=True)\n"
        "while True: store()"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, each], stdout=subprocess.PIPE) for each in "ab"]
    try:
        assert all(writer.stdout.readline() for writer in writers)
        seen = {cache.load("verified", "key") for _ in range(200)}
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert seen | {cache.load("verified", "key")} <= {"a" * 200_000, "b" * 200_000}
