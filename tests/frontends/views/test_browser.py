"""The report, and a notebook in JupyterLab, in headless Chromium. Set CONGRUE_SCREENSHOTS to a folder to see them."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import congrue
from programs import integer_dag
from support import tool
from support.views import HOSTILE, PROGRAM, RULES, explored

sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = sync_api.expect
WRONG = "rule wrong: stablehlo.transpose(x, permutation=[1, 0]) => x"
PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        expect.set_options(timeout=PATIENCE)
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-gpu"])


@contextmanager
def visiting(browser, address, inside, name, height=1000, **options):
    """A page that must log no error, and ask for no address but those that start with `inside`."""
    problems = []

    def refuse(route):
        problems.append(f"request for {route.request.url}")
        route.abort()

    with browser.new_context(viewport={"width": 1300, "height": height}, **options) as context:
        context.set_default_timeout(PATIENCE)
        context.route(lambda url: not url.startswith(inside), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: line.type == "error" and problems.append(f"{line.text} at {line.location}"))
        page.goto(address)
        try:
            yield page
        finally:
            if folder := os.environ.get("CONGRUE_SCREENSHOTS"):
                page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
        assert not problems


def report_of(result, browser, folder, name, **options):
    result.save_report(path := folder / "report.html")
    return visiting(browser, path.as_uri(), path.as_uri(), name, **options)


def drawn(explorer, selector):
    return explorer.evaluate(
        "(explorer, selector) => explorer.cy.$(selector).map(each => each.data('label'))", selector
    )


def ink(explorer):
    """The brightness of a node's text."""
    return explorer.evaluate("explorer => explorer.cy.$('.term')[0].numericStyle('color')[0]")


def step_and_focus(page):
    explorer = page.locator("congrue-explorer")
    position, panel = explorer.locator(".cg-position"), explorer.locator(".cg-panel")
    expect(position).to_contain_text("iteration")
    final = drawn(explorer, ".term")
    assert sorted(drawn(explorer, ".term.extracted")) == ["%arg1", "%arg2", "muli", "xori"]

    explorer.get_by_label("Iteration", exact=True).press("Home")
    expect(position).to_have_text("as read")
    assert len(drawn(explorer, ".term")) == 7 < len(final) and not drawn(explorer, ".rule")
    explorer.get_by_label("Next iteration").click()
    expect(position).to_contain_text("iteration 1 of")
    assert len(drawn(explorer, ".fresh")) == len(drawn(explorer, ".term")) - 7 > 0
    assert set(drawn(explorer, ".rule")) == {"associate", "congruence"}

    canvas = explorer.locator(".cg-canvas")
    canvas.click(position=explorer.evaluate("explorer => explorer.cy.$('.fresh')[0].renderedPosition()"))
    expect(panel).to_contain_text("made by associate in iteration 1")
    expect(panel).to_contain_text(HOSTILE)
    assert len(drawn(explorer, ".focus")) == 1
    explorer.get_by_label("Find").fill("%arg2")
    explorer.get_by_label("Find").press("Enter")
    expect(panel).to_contain_text("Value #2")

    def view():
        return explorer.evaluate("explorer => [explorer.cy.zoom(), explorer.cy.pan().x]")

    zoom, _ = view()
    explorer.get_by_label("Zoom out").click()
    smaller, left = view()
    canvas.drag_to(canvas, source_position={"x": 5, "y": 5}, target_position={"x": 65, "y": 5}, steps=4)
    assert smaller < zoom and view()[1] > left
    assert page.evaluate("window.injected") is None
    return explorer


def test_the_report_steps_focuses_and_follows_the_theme(browser, tmp_path):
    with report_of(explored(), browser, tmp_path, "report", color_scheme="dark") as page:
        explorer = step_and_focus(page)
        expect(page.locator(".cg-diff")).to_contain_text(HOSTILE)
        assert ink(explorer) > 200
        page.emulate_media(color_scheme="light")
        page.wait_for_function(
            "() => document.querySelector('congrue-explorer').cy.$('.term')[0].numericStyle('color')[0] < 60"
        )


def test_without_scripts_there_is_a_picture(browser, tmp_path):
    with report_of(explored(), browser, tmp_path, "static", java_script_enabled=False) as page:
        assert page.locator(".cg-picture img").bounding_box()["height"] > 200
        assert page.locator(".cg-plot:visible").count() == 4 and not page.locator("button").count()


def test_a_large_graph_shows_a_neighbourhood(browser, tmp_path):
    with report_of(congrue.optimize(integer_dag(3000, 0), explain=True), browser, tmp_path, "large") as page:
        explorer = page.locator("congrue-explorer")
        expect(explorer.locator(".cg-status")).to_contain_text(" of ")
        assert 10 < len(drawn(explorer, ".term")) <= 20
        explorer.get_by_label("Neighbourhood").select_option("up to 200 nodes")
        assert 40 < len(drawn(explorer, ".term")) <= 200


@pytest.fixture
def lab(tmp_path, brief_verification):
    """The address and token of a JupyterLab on loopback that serves one notebook."""
    pytest.importorskip("jupyterlab", reason="the notebook extra is not installed")
    nbformat = pytest.importorskip("nbformat")
    sources = [
        "%load_ext congrue",
        f"%%rules{RULES}{WRONG}",
        f"%%mlir --no-default-rules --explain --explore\n{PROGRAM}",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "test.ipynb")
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    token = secrets.token_hex()
    environment = {**os.environ, "JUPYTER_TOKEN": token, **dict.fromkeys(homes, str(tmp_path / "home"))}
    settings = tmp_path / "home/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    # JupyterLab's own news, update check and extension list would go out to the internet.
    flags = [
        "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser",
        "--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly", "--LanguageServerManager.autodetect=False",
    ]  # fmt: skip
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *flags], cwd=tmp_path, env=environment) as server:
        try:
            while not (found := [each for each in tmp_path.glob("home/jpserver-*.json") if each.stat().st_size]):
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{json.loads(found[0].read_text())['port']}/", token
        finally:
            server.terminate()


def test_a_notebook_in_jupyterlab(browser, lab):
    address, token = lab
    with visiting(browser, f"{address}doc/tree/test.ipynb?token={token}", address, "lab", height=2300) as page:
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"() => {kernel}?.status === 'idle'")
        page.evaluate("() => void jupyterapp.commands.execute('notebook:run-all-cells')")
        page.locator("congrue-explorer").scroll_into_view_if_needed()
        explorer = step_and_focus(page)
        expect(page.locator(".cg-diff")).to_contain_text(HOSTILE)
        assert page.locator(".cg-verdict .cg-good").count() == 2 and page.locator(".cg-heat").count() == 3
        assert ink(explorer) < 60
        page.evaluate("() => void jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
        page.wait_for_selector("body[data-jp-theme-light=false]", state="attached")
        page.wait_for_selector("#jupyterlab-splash", state="detached")
        assert ink(explorer) > 200
