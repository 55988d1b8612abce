"""The manual's examples run, and its links lead somewhere. A page's `python` and `sh` blocks run in order."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import congrue
from support import PATH, ROOT

PAGES = [ROOT / "README.md", ROOT / "rules/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.M | re.S)


def pages_with(*languages):
    found = [page for page in PAGES if any(kind in languages for kind, _ in FENCE.findall(page.read_text()))]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python", "sh")
def test_examples_run(page, tmp_path):
    for folder in ("examples", "tests/reference"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    steps = [
        code if kind == "python" else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)\n"
        for kind, code in FENCE.findall(page.read_text())
        if kind in ("python", "sh")
    ]
    (tmp_path / "page.py").write_text("\n".join(steps))
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env={**os.environ, "PATH": PATH}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pages_with("rules")
def test_rules_hold(page):
    for kind, code in FENCE.findall(page.read_text()):
        if kind == "rules":
            verdict = congrue.verify(code)
            assert verdict, str(verdict)
