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


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CONGRUE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_definition_outlives_its_test():
    """Users' ops and helpers travel to every worker, which could not import a test's module."""
    yield
    for op in registry.user_ops():
        del registry._by_users[op.name], registry._defined[op.name]
    user_helpers().clear()


@pytest.fixture(scope="session")
def cluster():
    distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as made:
        yield made
