import pytest

from congrue.engine.compilation import compiler, kernels


@pytest.fixture
def runs(monkeypatch):
    """Every loop is hot. The list gains an entry for each run of a kernel."""
    seen, run = [], kernels.Kernel.run
    monkeypatch.setattr(compiler, "HOT", 0)
    monkeypatch.setattr(kernels.Kernel, "run", lambda *given: seen.append(done := run(*given)) or done)
    return seen
