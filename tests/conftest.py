import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from congrue.engine.language.helpers import user_helpers
from congrue.engine.ops import registry

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# JAX fixes its number of devices when it is first imported.
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=8")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Idle BLAS threads spin, on cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# With JAX and SymPy loaded, a collection has much to walk.
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for all of xdist's workers, whose folders lie side by side."""
    own = tmp_path_factory.getbasetemp()
    os.environ["CONGRUE_CACHE"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture(autouse=True)
def no_definition_outlives_its_test():
    """Users' ops and helpers travel to every worker, which could not import a test's module."""
    yield
    for op in registry.user_ops():
        del registry._by_users[op.name], registry._defined[op.name]
    user_helpers().clear()


@pytest.fixture
def brief_verification(monkeypatch):
    """For tests that have rules verified on their way to something else, in this process or another."""
    monkeypatch.setenv("CONGRUE_RULE_EFFORT", "0.15")


@pytest.fixture
def cluster():
    """Not shared between tests: an idle cluster takes a fifth of a core."""
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as made:
        yield made
