import gc
import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from congrue.engine.language.helpers import user_helpers
from congrue.engine.ops import registry
from congrue.mlir.converter import Converter
from support.conversions import start_once

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# JAX fixes its number of devices when it is first imported. Splitting a small module for LLVM only adds work.
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=8 --xla_cpu_parallel_codegen_split_count=1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Idle BLAS threads spin, on cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
# With JAX and SymPy loaded, a collection has much to walk.
gc.set_threshold(100_000)
STARTUP = os.path.join(os.path.dirname(__file__), "support", "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), STARTUP]))


def pytest_collection_finish():
    """The modules and the tests live to the end, so no collection needs to look at them."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for all of xdist's workers, whose folders lie side by side."""
    own = tmp_path_factory.getbasetemp()
    os.environ["CONGRUE_CACHE"] = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache")


@pytest.fixture(scope="session", autouse=True)
def each_text_converted_once():
    with mock.patch.object(Converter, "start", start_once):
        yield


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
    monkeypatch.setenv("CONGRUE_RULE_EFFORT", "0.05")


@pytest.fixture
def cluster(request):
    """Of one worker, or as many as the test's parameter says. Not shared: an idle cluster takes a fifth of a core."""
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    workers = {"n_workers": getattr(request, "param", 1), "threads_per_worker": 1}
    with distributed.LocalCluster(**workers, host="127.0.0.1", dashboard_address=None) as made:
        yield made
