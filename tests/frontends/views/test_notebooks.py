"""Every notebook runs from top to bottom. Each asserts what its text claims."""

import pytest

from support import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.usefixtures("brief_verification")
def test_a_notebook_runs(path, tmp_path):
    nbformat, nbclient = (pytest.importorskip(name) for name in ("nbformat", "nbclient"))
    if "jax" in path.stem:
        pytest.importorskip("jax", reason="the jax extra is not installed")
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum('<div class="cg ' in output.get("data", {}).get("text/html", "") for output in outputs) >= 3
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
