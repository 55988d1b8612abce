"""The manual's examples run, and its links lead somewhere. A page's `python` and `sh` blocks run in order."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import congrue
from support import PATH, ROOT
from support import congrue as command

PAGES = [ROOT / "README.md", ROOT / "rules/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w+)\n(.*?)^```$", re.M | re.S)


def pages_with(*languages):
    found = [page for page in PAGES if any(kind in languages for kind, _ in FENCE.findall(page.read_text()))]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python", "sh")
@pytest.mark.usefixtures("brief_verification")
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
            verdict = congrue.verify(code, effort=0.1)
            assert verdict, str(verdict)


def test_the_rule_reference_is_current():
    def without_verdicts(page):
        return re.sub(r"\| \w* \|$", "|", page, flags=re.M)

    generated = command("rules", "--format", "markdown", "--no-verify").stdout
    stored = (ROOT / "docs/rules.md").read_text()
    assert without_verdicts(stored) == without_verdicts(generated), "congrue rules --format markdown > docs/rules.md"


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
        for path, anchor in re.findall(r"(?<!\\)\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
